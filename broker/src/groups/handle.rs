//! One group behind its lock, with the record of what has yet to be saved.

use std::sync::Arc;
use std::sync::atomic::AtomicI64;

use parking_lot::{Mutex, MutexGuard, RwLock};
use tokio::sync::futures::OwnedNotified;
use tokio::sync::{Notify, oneshot};

use super::config::GroupConfig;
use super::rows;
use super::unconfirmed::Unconfirmed;
use crate::error::Error;
use crate::group::{Deadline, Group, Save, StoredChange};
use crate::model::GroupName;
use crate::stats::MetersByTopic;
use crate::storage::Change;

pub(crate) struct GroupHandle {
    pub name: GroupName,
    pub delivered: MetersByTopic,
    /// Changed only under the lock of `state`, and read without it.
    config: RwLock<Arc<GroupConfig>>,
    state: Mutex<GroupState>,
    changed: Arc<Notify>,
    /// The sum of the clock's advances when the group last got a message, or else `i64::MAX`.
    pub(super) advanced_at_delivery: AtomicI64,
}

impl GroupHandle {
    pub(super) fn new(group: Group, config: GroupConfig) -> Arc<GroupHandle> {
        Arc::new(GroupHandle {
            name: group.name().clone(),
            delivered: MetersByTopic::default(),
            config: RwLock::new(Arc::new(config)),
            state: Mutex::new(GroupState {
                group,
                deadline: Deadline::default(),
                saving: SaveState::default(),
            }),
            changed: Arc::default(),
            advanced_at_delivery: AtomicI64::new(i64::MAX),
        })
    }

    pub fn config(&self) -> Arc<GroupConfig> {
        Arc::clone(&self.config.read())
    }

    pub fn is_deleted(&self) -> bool {
        self.config.read().deleted
    }

    /// Looks at the group under its lock, so `look` must be quick.
    pub fn peek<T>(&self, look: impl FnOnce(&Group) -> T) -> T {
        look(&self.state.lock().group)
    }

    /// Completes when the group's held pulls must run again. Call this under the group's lock, so
    /// that no later change is missed.
    pub fn next_change(&self) -> OwnedNotified {
        Arc::clone(&self.changed).notified_owned()
    }

    /// Makes the group's held pulls and pops run again.
    pub fn wake_pulls(&self) {
        self.changed.notify_waiters();
    }

    pub(super) fn lock(&self) -> MutexGuard<'_, GroupState> {
        self.state.lock()
    }

    pub(super) fn set_config(&self, state: &mut GroupState, config: GroupConfig) {
        *self.config.write() = Arc::new(config);
        state.saving.config_changed = true;
    }

    /// Takes what has changed since the last call. Making JSON of it can wait until the group is
    /// unlocked again.
    pub(super) fn take_unsaved(&self) -> Unsaved {
        let GroupState { group, saving, .. } = &mut *self.state.lock();
        let mut changes = group.take_changes();
        if saving.is_erased {
            changes.extend(group.stored().into_changes());
        }
        let has_config = std::mem::take(&mut saving.config_changed) || saving.is_erased;
        saving.is_queued = false;
        Unsaved {
            config: has_config.then(|| self.config()),
            changes,
            is_erased: saving.is_erased,
            needs_flush: std::mem::take(&mut saving.needs_flush),
            revision: saving.revision,
        }
    }
}

pub(super) struct GroupState {
    pub group: Group,
    /// The times under which the group is listed in [`Deadlines`](super::deadlines::Deadlines).
    pub deadline: Deadline,
    pub saving: SaveState,
}

/// Counts a group's changes that must be saved before any reply leaves.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Revision(u64);

type SaveOutcome = Result<(), Arc<Error>>;

#[derive(Default)]
pub(super) struct SaveState {
    revision: Revision,
    saved: Revision,
    /// The replies that wait for a revision, oldest first.
    waiting: Vec<(Revision, oneshot::Sender<SaveOutcome>)>,
    config_changed: bool,
    needs_flush: bool,
    /// Whether the saver has the group in its queue.
    is_queued: bool,
    is_erased: bool,
}

impl SaveState {
    /// Records a change, and tells whether the group must be added to the saver's queue.
    pub fn note_change(&mut self, save: Save) -> bool {
        if self.is_erased {
            return false;
        }
        if save == Save::Now {
            self.revision.0 += 1;
        }
        self.needs_flush |= save >= Save::AfterFlush;
        !std::mem::replace(&mut self.is_queued, true)
    }

    /// The next save deletes the group's rows. No later change is saved.
    pub fn erase(&mut self) {
        self.is_erased = true;
    }

    pub fn is_erased(&self) -> bool {
        self.is_erased
    }

    /// Whether every change that must be durable is on disk.
    pub fn is_durable(&self) -> bool {
        self.saved == self.revision
    }

    /// Makes `value` wait until the group's present state is durable.
    pub fn hold_back<T>(&mut self, value: T) -> Unconfirmed<T> {
        let result = Unconfirmed::ready(value);
        if self.is_durable() {
            return result;
        }
        let (sender, outcome) = oneshot::channel();
        self.waiting.push((self.revision, sender));
        result.after(async {
            let stopping = |_| Error::Inapplicable("the broker is stopping".to_owned());
            outcome.await.map_err(stopping)?.map_err(Error::NotSaved)
        })
    }

    /// Releases the replies that waited for `revision`. Tells whether that revision is new.
    pub fn saved(&mut self, revision: Revision) -> bool {
        for (_, waiter) in self.waiting.extract_if(.., |(awaited, _)| *awaited <= revision) {
            _ = waiter.send(Ok(()));
        }
        std::mem::replace(&mut self.saved, revision) != revision
    }

    /// Fails every waiting reply. If the changes were `undone`, later replies need not wait.
    pub fn failed(&mut self, cause: &Arc<Error>, undone: bool) {
        for (_, waiter) in self.waiting.drain(..) {
            _ = waiter.send(Err(Arc::clone(cause)));
        }
        if undone {
            self.saved = self.revision;
        }
    }
}

/// One group's part of a save.
pub(super) struct Unsaved {
    config: Option<Arc<GroupConfig>>,
    changes: Vec<StoredChange>,
    is_erased: bool,
    /// The changes refer to messages, which must be durable first.
    pub needs_flush: bool,
    pub revision: Revision,
}

impl Unsaved {
    pub fn rows(&self, group: &GroupName) -> impl Iterator<Item = Change> {
        let config = self.config.iter().map(|config| rows::config_row(group, config));
        let all = config.chain(self.changes.iter().map(|change| rows::state_row(group, change)));
        all.map(|row| if self.is_erased { Change { value: None, ..row } } else { row })
    }
}
