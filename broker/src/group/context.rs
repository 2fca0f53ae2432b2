//! What a decision may look at, and what it asks its caller to do.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use graymq_commitlog::Entry;

use crate::filter::Filter;
use crate::gray::Policy;
use crate::model::{Now, QueueKey, QueueOffset, SessionId, TopicName};

/// Why the log could not be read.
pub(crate) type LogError = graymq_commitlog::Error;

/// Entries of one queue, in order.
pub(crate) type Entries<'a> = Box<dyn Iterator<Item = Result<Entry, LogError>> + 'a>;

/// A read-only view of the queues. They may grow at any moment, also during a decision.
pub(crate) trait Log {
    /// How many queues the topic has ever had; 0 if there is no such topic.
    fn queue_count(&self, topic: &TopicName) -> u32;

    /// From the oldest stored offset to one past the newest; `0..0` if there is no such queue.
    fn bounds(&self, queue: &QueueKey) -> Range<QueueOffset>;

    /// Where the queue began: at 0, or where a reset of the whole broker left it. It is the queue's
    /// start for as long as nothing has expired since.
    fn floor(&self, _queue: &QueueKey) -> QueueOffset {
        QueueOffset(0)
    }

    /// The stored entries among `offsets`.
    fn entries(&self, queue: &QueueKey, offsets: Range<QueueOffset>) -> Entries<'_>;

    /// Whether the message's properties pass `filter`.
    fn matches(&self, entry: &Entry, filter: &Filter) -> Result<bool, LogError>;
}

/// The periods that a broker's settings choose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How long a claim outlives its last subscriber.
    pub grace: Duration,
    /// How long a client that changes lanes stays sidelined. Go repeats a failed pull after 3 s
    /// even if it has dropped the queue meanwhile, and must not own the queue again by then.
    pub sideline: Duration,
    /// How long a member outlives its last heartbeat.
    pub member_expiry: Duration,
    /// How long messages are kept, and with them the memory of a client that changed lanes.
    pub retention: Duration,
}

/// Everything outside a group that its decisions depend on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub log: &'a dyn Log,
    pub policy: &'a Policy,
    pub timing: Timing,
    pub now: Now,
}

/// How soon a group's [`StoredGroup`](super::StoredGroup) must be stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Save {
    /// It has not changed.
    #[default]
    No,
    /// Some time soon. Losing the change would only repeat messages.
    Later,
    /// After flushing the log, and before anyone learns the result or uses the group again.
    /// Losing the change could lose messages.
    Now,
}

/// What the owner of a group must do after calling it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Effects {
    pub save: Save,
    /// Held pulls must choose their messages again.
    pub wake_pulls: bool,
    /// These clients must be told to rebalance.
    pub notify: BTreeSet<SessionId>,
}

impl Effects {
    pub(super) fn save_later(&mut self) {
        self.save = self.save.max(Save::Later);
    }

    /// Records a change in who is served what, which must be durable and reach held pulls.
    pub(super) fn redivide(&mut self) {
        self.save = Save::Now;
        self.wake_pulls = true;
    }
}
