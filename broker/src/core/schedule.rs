//! Delay levels and timers, and taking a timed message back.

use std::sync::Arc;
use std::time::Duration;

use graymq_commitlog::{Placed, Record};

use super::messages::{Message, Messages, PutRequest, destination_of, search_entries};
use super::pending::{PendingKind, PendingMessages, PendingTarget};
use super::topics::{Topic, Topics};
use crate::admission::{Admission, Operation};
use crate::clock::Clock;
use crate::error::Error;
use crate::groups::Unconfirmed;
use crate::live_settings::LiveSettings;
use crate::model::{QueueId, QueueOffset, Timestamp, excerpt, property, system_topic};

/// A client that retries a send stores the message again under the same id. Up to this many of
/// those are taken back together.
const MAX_DUPLICATES: usize = 64;

pub(crate) struct Schedule {
    pub(super) settings: Arc<LiveSettings>,
    pub(super) clock: Arc<Clock>,
    pub(super) topics: Arc<Topics>,
    pub(super) messages: Arc<Messages>,
    pub(super) pending: Arc<PendingMessages>,
}

impl Schedule {
    /// Delays a message by a level, counted from 1. A level past the last counts as the last.
    pub(super) fn add_delayed(
        &self,
        topic: &Topic,
        queue: QueueId,
        message: Message<'_>,
        level: u32,
    ) -> Result<Placed, Error> {
        self.add_partly_delayed(topic, queue, message, level, Duration::ZERO)
    }

    /// The same, if a part of the delay has `passed` already.
    pub(super) fn add_partly_delayed(
        &self,
        topic: &Topic,
        queue: QueueId,
        message: Message<'_>,
        level: u32,
        passed: Duration,
    ) -> Result<Placed, Error> {
        let delays = &self.settings.get().message_delay_level;
        let index = (level as usize).clamp(1, delays.len()) - 1;
        let due = self.clock.now().movable + delays[index].saturating_sub(passed);
        let target = PendingTarget { topic: system_topic::DELAYED, queue: index as QueueId, due };
        self.pending.add(topic, queue, message, target)
    }

    /// Whether the wall time `due` is still to come. It refuses a time that is too far ahead.
    pub(super) fn is_ahead(&self, due: Timestamp) -> Result<bool, Error> {
        let wait = due.since(self.clock.wall());
        let limit = self.settings.get().timer_max_delay;
        if wait > limit {
            return Err(Error::IllegalMessage(format!(
                "the timer is {} s ahead; timerMaxDelaySec is {}",
                wait.as_secs(),
                limit.as_secs()
            )));
        }
        Ok(!wait.is_zero())
    }

    /// Holds a message until the wall time `due`.
    pub(super) fn add_timed(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut message: Message<'_>,
        due: Timestamp,
    ) -> Result<Placed, Error> {
        message.set(property::TIMER_DUE, &tick_before(due));
        let now = self.clock.now();
        let due = now.movable + due.since(now.wall);
        self.pending.add(
            topic,
            queue,
            message,
            PendingTarget { topic: system_topic::TIMERS, queue: 0, due },
        )
    }

    /// Discards the timed message `id`, if it is waiting. The `request` to do so is stored where no
    /// consumer gets it.
    pub(super) fn cancel(
        &self,
        topic: &Topic,
        mut request: Message<'_>,
        id: &str,
        due: Timestamp,
    ) -> Result<Placed, Error> {
        let topic = topic.name.as_str();
        // Newer clients put the topic before the id.
        let id = id.strip_prefix(topic).and_then(|rest| rest.strip_prefix('+')).unwrap_or(id);
        self.discard_pending(&self.find_timed(topic, id, due)?)?;
        request.unmark();
        let discards = self.topics.require(system_topic::DISCARDS)?;
        self.messages.append_one(PutRequest::new(&discards, 0, request))
    }

    /// Takes back a timed message that is still waiting.
    pub fn recall(
        &self,
        admission: Admission<'_>,
        topic: &str,
        id: &str,
        due: Timestamp,
    ) -> Result<Unconfirmed<()>, Error> {
        admission.check(Operation::FinishSend { topic })?;
        if !self.settings.get().recall_message_enable {
            return Err(Error::Forbidden("recall is off; set recallMessageEnable=true".to_owned()));
        }
        self.topics.require(topic)?;
        let refuse = |cause| {
            Err(Error::Inapplicable(format!(
                "message {} {cause}, so it cannot be recalled",
                excerpt(id)
            )))
        };
        if due <= self.clock.wall() {
            return refuse("is due already");
        }
        let timed = self.find_timed(topic, id, due)?;
        if timed.is_empty() {
            return refuse("is not a timed message of this topic");
        }
        // A client that repeats a recall whose answer it missed must hear that it worked.
        if !self.discard_pending(&timed)? && !self.find_by_id(topic, id, 1)?.is_empty() {
            return refuse("has been delivered");
        }
        Ok(self.messages.once_stored(self.messages.end(), ()))
    }

    /// The records of a timed message, pending or not. A client may send a message again for another
    /// time under the same id, so the time must match too.
    fn find_timed(&self, topic: &str, id: &str, due: Timestamp) -> Result<Vec<Record>, Error> {
        let tick = tick_before(due);
        let mut records = self.find_by_id(system_topic::TIMERS, id, MAX_DUPLICATES)?;
        records.retain(|record| {
            destination_of(record).0 == topic && record.property(property::TIMER_DUE) == Some(&tick)
        });
        Ok(records)
    }

    fn find_by_id(&self, topic: &str, id: &str, limit: usize) -> Result<Vec<Record>, Error> {
        let mut records = self.messages.find_by_key(topic, id, 0..=i64::MAX, limit)?;
        records.retain(|record| record.property(property::UNIQUE_KEY) == Some(id));
        Ok(records)
    }

    /// Tells whether any of `records` was still pending.
    fn discard_pending(&self, records: &[Record]) -> Result<bool, Error> {
        let mut pending = self.pending.lock();
        let mut any = false;
        for record in records {
            if pending.get(record.position()).is_some() {
                pending.discard(record)?;
                any = true;
            }
        }
        Ok(any)
    }

    /// For each delay level in turn, the offset of the next message that it will deliver.
    pub fn level_offsets(&self) -> Result<Vec<QueueOffset>, Error> {
        let levels = self.topics.require(system_topic::DELAYED)?;
        // A level delivers in the order of arrival, so a binary search finds the place.
        let next_of_level = |queue: &graymq_commitlog::Queue| {
            search_entries(queue, queue.bounds(), |entry| {
                let pending = self.pending.lock().get(entry.position);
                pending.is_some_and(|pending| pending.kind == PendingKind::Delayed)
            })
        };
        Ok(levels.queues.iter().map(|level| next_of_level(&level.queue)).collect())
    }
}

/// Apache's timers tick once a second, and note the last tick before the due time.
fn tick_before(due: Timestamp) -> String {
    (due.0.saturating_sub(1) / 1000 * 1000).to_string()
}
