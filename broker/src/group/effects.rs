//! What a group asks its owner to do after a call.

use std::collections::BTreeSet;

use crate::model::{SessionId, Timestamp};

/// How soon a group's changes must be stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Save {
    /// Nothing has changed.
    #[default]
    No,
    /// Some time soon. Losing the change would only repeat messages.
    Later,
    /// Some time soon, but the log must be flushed first. The change says that messages have been
    /// copied or retried, so it must not reach the disk before they do.
    AfterFlush,
    /// After flushing the log, and before any further reply of the group is sent. Losing the
    /// change after such a reply could lose messages.
    Now,
}

/// The earliest time, on each of the broker's two clocks, at which a group needs a tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Deadline {
    pub steady: Option<Timestamp>,
    pub movable: Option<Timestamp>,
}

impl Deadline {
    /// Makes the deadline no later than `time` in steady time.
    pub(super) fn by_steady(&mut self, time: Timestamp) {
        self.steady = Some(self.steady.map_or(time, |steady| steady.min(time)));
    }

    /// Makes the deadline no later than `time` in movable time.
    pub(super) fn by_movable(&mut self, time: Timestamp) {
        self.movable = Some(self.movable.map_or(time, |movable| movable.min(time)));
    }

    /// Makes it a deadline that has already passed.
    pub(super) fn at_once(&mut self) {
        self.by_steady(Timestamp(0));
    }
}

/// What the owner of a group must do after calling it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effects {
    pub save: Save,
    /// Held pulls must choose their messages again.
    pub wake_pulls: bool,
    /// These clients must be told to rebalance.
    pub notify: BTreeSet<SessionId>,
    /// The group needs a tick by this time, which may be earlier than its last known deadline.
    pub deadline: Deadline,
    /// The members, their subscriptions or the claims have changed.
    pub members_changed: bool,
}
