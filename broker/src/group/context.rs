//! Everything outside a group that its decisions may look at.

use std::ops::Range;
use std::time::Duration;

use graymq_commitlog::Entry;

use crate::filter::Filter;
use crate::gray::Policy;
use crate::model::{Now, QueueKey, QueueOffset, TopicName};

/// Entries of one queue, in order.
pub(crate) type Entries<'a> = Box<dyn Iterator<Item = Entry> + 'a>;

/// What a message holds beyond its index entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Content<'a> {
    pub properties: &'a str,
    pub body: &'a [u8],
}

/// A read-only view of the queues. They may grow at any moment, also during a decision.
pub(crate) trait Log {
    /// How many queues the topic has ever had; 0 if there is no such topic.
    fn queue_count(&self, topic: &TopicName) -> u32;

    /// From the oldest stored offset to one past the newest; `0..0` if there is no such queue.
    fn bounds(&self, queue: &QueueKey) -> Range<QueueOffset>;

    /// Where the queue began: at 0, or where a reset of the whole broker left it. It equals the
    /// start of [`Log::bounds`] until retention drops a message.
    fn first_offset(&self, _queue: &QueueKey) -> QueueOffset {
        QueueOffset(0)
    }

    /// Whether the queues are on another broker, for which this process is a gateway. Only reports
    /// can then read messages, and the bounds are those that were seen last.
    fn is_upstream(&self) -> bool {
        false
    }

    /// Whether [`Log::entries`] has left out some entries, because an upstream broker had too many or
    /// did not answer. A count is then too low.
    fn was_cut_short(&self) -> bool {
        false
    }

    /// The stored entries among `offsets`.
    fn entries(&self, queue: &QueueKey, offsets: Range<QueueOffset>) -> Entries<'_>;

    /// Whether `test` holds for the message. It holds for none that can no longer be read.
    fn test(&self, entry: &Entry, test: &mut dyn FnMut(Content<'_>) -> bool) -> bool;

    /// Whether the message's properties pass `filter`.
    fn matches(&self, entry: &Entry, filter: &Filter) -> bool {
        self.test(entry, &mut |content| filter.matches(content.properties))
    }
}

/// The periods that a broker's settings choose.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// How long a claim lasts after its last subscriber has gone.
    pub grace: Duration,
    /// How long a client that changes lanes is suspended. Some clients repeat a failed pull even
    /// after they have dropped its queue, so this must be longer than their retry delay.
    pub lane_change: Duration,
    /// How long a member lasts after its last heartbeat.
    pub member_expiry: Duration,
    /// How long messages are kept. A client that changed lanes is remembered for as long.
    pub retention: Duration,
}

/// Everything outside a group that its decisions depend on.
#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub log: &'a dyn Log,
    pub policy: &'a Policy,
    pub timing: Timing,
    pub now: Now,
    /// False while saving fails. Replies would then wait without end for a change that must be
    /// saved first, so the group refuses or postpones such changes.
    pub can_save: bool,
}

impl Context<'_> {
    /// Every queue of `topic`.
    pub(super) fn queues(&self, topic: &TopicName) -> impl Iterator<Item = QueueKey> + use<> {
        let topic = topic.clone();
        (0..self.log.queue_count(&topic)).map(move |id| QueueKey::new(&topic, id))
    }

    /// The entry of one message, unless retention has dropped it.
    pub(super) fn entry_at(&self, queue: &QueueKey, offset: QueueOffset) -> Option<Entry> {
        self.log.entries(queue, offset..QueueOffset(offset.0 + 1)).next()
    }
}
