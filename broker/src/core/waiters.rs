//! The held pulls and pops of one queue. A new message wakes only those that would be delivered it.

use std::collections::BTreeMap;
use std::sync::Arc;

use graymq_commitlog::Entry;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::group::{Content, LaneFilter};

struct Waiter {
    filter: LaneFilter,
    wake: Arc<Notify>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WaiterId(u64);

#[derive(Default)]
struct Table {
    last_id: WaiterId,
    waiters: BTreeMap<WaiterId, Waiter>,
}

#[derive(Default)]
pub(super) struct Waiters(Mutex<Table>);

impl Waiters {
    /// Notifies `wake` once, when a message for `filter` arrives.
    pub fn add(&self, filter: LaneFilter, wake: Arc<Notify>) -> WaiterId {
        let mut table = self.0.lock();
        table.last_id.0 += 1;
        let id = table.last_id;
        table.waiters.insert(id, Waiter { filter, wake });
        id
    }

    pub fn remove(&self, id: WaiterId) {
        self.0.lock().waiters.remove(&id);
    }

    /// Wakes those who want a message that has just become readable.
    pub fn wake_for(&self, entry: &Entry, content: Content<'_>) {
        let waiters = &mut self.0.lock().waiters;
        if waiters.is_empty() {
            return;
        }
        for (_, waiter) in
            waiters.extract_if(.., |_, waiter| waiter.filter.wants_arrival(entry, content))
        {
            waiter.wake.notify_one();
        }
    }
}
