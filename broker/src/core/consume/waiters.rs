//! The held pulls of one queue. An arrival wakes only those that would be served it.

use std::collections::BTreeMap;
use std::sync::Arc;

use graymq_commitlog::Entry;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::core::topics::Slot;
use crate::group::LaneFilter;
use crate::model::QueueOffset;

struct Waiter {
    audience: LaneFilter,
    wake: Arc<Notify>,
}

#[derive(Default)]
struct Waiting {
    last_ticket: u64,
    by_ticket: BTreeMap<u64, Waiter>,
}

#[derive(Default)]
pub(in crate::core) struct Waiters(Mutex<Waiting>);

impl Waiters {
    /// Wakes those who want a message that has just become readable.
    pub fn wake_for(&self, entry: &Entry, properties: &str) {
        let mut waiting = self.0.lock();
        if !waiting.by_ticket.is_empty() {
            let woken = waiting
                .by_ticket
                .extract_if(.., |_, waiter| waiter.audience.wants_arrival(entry, properties));
            woken.for_each(|(_, waiter)| waiter.wake.notify_one());
        }
    }
}

/// A place among a queue's waiters, which is given up when this is dropped.
pub(in crate::core) struct Watch {
    slot: Arc<Slot>,
    ticket: u64,
}

impl Watch {
    /// Notifies `wake` once the queue has a message for `audience` at or after `from`.
    pub fn new(
        slot: &Arc<Slot>,
        audience: LaneFilter,
        from: QueueOffset,
        wake: &Arc<Notify>,
    ) -> Watch {
        let mut waiting = slot.waiters.0.lock();
        // An append that came before this lock was taken has already looked for its waiters.
        let mut missed = slot.queue.entries(from..slot.queue.bounds().end);
        waiting.last_ticket += 1;
        let ticket = waiting.last_ticket;
        if missed.any(|entry| entry.map_or(true, |entry| audience.may_want(&entry))) {
            wake.notify_one();
        } else {
            waiting.by_ticket.insert(ticket, Waiter { audience, wake: Arc::clone(wake) });
        }
        Watch { slot: Arc::clone(slot), ticket }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.slot.waiters.0.lock().by_ticket.remove(&self.ticket);
    }
}
