//! Writing the changed rows of all groups, many at once and outside the groups' locks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;

use super::handle::{GroupHandle, GroupState, Revision};
use super::message_log::MessageLog;
use crate::background::Wakeup;
use crate::error::Error;
use crate::group::Save;
use crate::storage::{Change, Metadata, Table};

/// The groups that have changed since their last save, in the order of their first change.
#[derive(Default)]
struct Queue {
    groups: Vec<Arc<GroupHandle>>,
    /// Whether replies are waiting for some of them.
    is_urgent: bool,
}

/// Rows on their way to the disk. They stay here until a write succeeds, and a later value of a
/// row replaces an earlier one.
#[derive(Default)]
struct Batch {
    rows: BTreeMap<(Table, String), Option<Vec<u8>>>,
    needs_flush: bool,
}

pub(super) struct Saver {
    metadata: Arc<dyn Metadata>,
    queue: Mutex<Queue>,
    /// Held for the whole of a save, so that saves happen in order.
    batch: Mutex<Batch>,
    is_failing: AtomicBool,
    pub wakeup: Arc<Wakeup>,
}

impl Saver {
    pub fn new(metadata: Arc<dyn Metadata>) -> Saver {
        Saver {
            metadata,
            queue: Mutex::default(),
            batch: Mutex::default(),
            is_failing: AtomicBool::new(false),
            wakeup: Arc::default(),
        }
    }

    /// Notes that a group has changed. The caller holds the group's lock.
    pub fn note_change(&self, handle: &Arc<GroupHandle>, state: &mut GroupState, save: Save) {
        let is_new = state.saving.note_change(save);
        if !is_new && save != Save::Now {
            return;
        }
        let mut queue = self.queue.lock();
        if queue.groups.is_empty() || save == Save::Now {
            self.wakeup.wake();
        }
        if is_new {
            queue.groups.push(Arc::clone(handle));
        }
        queue.is_urgent |= save == Save::Now;
    }

    pub fn has_work(&self) -> bool {
        self.is_failing() || !self.queue.lock().groups.is_empty()
    }

    pub fn is_urgent(&self) -> bool {
        self.queue.lock().is_urgent
    }

    /// Whether the latest save has failed.
    pub fn is_failing(&self) -> bool {
        self.is_failing.load(Ordering::Relaxed)
    }

    /// Writes all changes so far in one transaction. Then it calls `finish` for each group in it,
    /// with the revision that is now on disk or with the failure.
    pub fn save(
        &self,
        log: &dyn MessageLog,
        finish: impl Fn(&Arc<GroupHandle>, Result<Revision, &Arc<Error>>),
    ) -> Result<(), Error> {
        let mut batch = self.batch.lock();
        let groups = std::mem::take(&mut *self.queue.lock()).groups;
        let mut revisions = Vec::with_capacity(groups.len());
        for handle in &groups {
            let unsaved = handle.take_unsaved();
            let rows = unsaved.rows(&handle.name);
            batch.rows.extend(rows.map(|Change { table, key, value }| ((table, key), value)));
            batch.needs_flush |= unsaved.needs_flush;
            revisions.push(unsaved.revision);
        }
        let outcome = self.write(&mut batch, log).map_err(Arc::new);
        self.is_failing.store(outcome.is_err(), Ordering::Relaxed);
        for (handle, revision) in groups.iter().zip(revisions) {
            finish(handle, outcome.as_ref().map(|()| revision));
        }
        outcome.map_err(Error::NotSaved)
    }

    fn write(&self, batch: &mut Batch, log: &dyn MessageLog) -> Result<(), Error> {
        if batch.needs_flush {
            log.flush()?;
        }
        let change = |((table, key), value): (&(Table, String), &Option<Vec<u8>>)| Change {
            table: *table,
            key: key.clone(),
            value: value.clone(),
        };
        self.metadata.save(&batch.rows.iter().map(change).collect::<Vec<_>>())?;
        *batch = Batch::default();
        Ok(())
    }
}
