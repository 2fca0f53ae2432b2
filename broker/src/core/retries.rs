//! Failed messages: back through the group's retry topic after a delay, or to its dead letter queue.

use std::sync::Arc;

use graymq_commitlog::{Placed, Record};

use super::dispatch::Dispatcher;
use super::messages::{Message, Messages, destination_of, entry_at, offset_id};
use super::schedule::Schedule;
use super::topics::{Topic, TopicConfig, Topics};
use crate::admission::{Admission, Operation};
use crate::error::Error;
use crate::group::{AfterFailure, Failure};
use crate::groups::{GroupHandle, Groups, Requester, Unconfirmed};
use crate::model::{LogPosition, QueueId, QueueKey, property};
use crate::route::Permission;

/// The delay level of a first retry, unless the consumer names one.
pub(crate) const FIRST_RETRY_LEVEL: u32 = 3;

/// What a consumer wants done with a message that it could not consume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum NextAttempt {
    /// After a delay that grows with the number of attempts.
    WithBackOff,
    /// After the delay of this level, counted from 1.
    AfterLevel(u32),
    Never,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct SendBack<'a> {
    pub group: &'a str,
    pub position: LogPosition,
    pub next_attempt: NextAttempt,
    /// Replaces the group's own limit.
    pub max_reconsume_times: Option<i32>,
}

pub(crate) struct Retries {
    pub(super) topics: Arc<Topics>,
    pub(super) messages: Arc<Messages>,
    pub(super) groups: Arc<Groups>,
    pub(super) dispatcher: Arc<Dispatcher>,
    pub(super) schedule: Arc<Schedule>,
}

impl Retries {
    /// Stores the retry or the dead letter of a message that a consumer has failed.
    pub fn send_back(
        &self,
        admission: Admission<'_>,
        request: &SendBack<'_>,
    ) -> Result<Unconfirmed<()>, Error> {
        admission.check(Operation::UseGroup { group: request.group })?;
        let handle = self.groups.for_client(request.group)?;
        let config = handle.config();
        // After a refusal, a client would send the message again itself, and so undo the reset.
        if self.messages.was_cleared(request.position) {
            return Ok(Unconfirmed::ready(()));
        }
        let record = self.messages.read_at(request.position)?;
        // Any record could be named, and it is copied into a topic that the group can read.
        admission.check(Operation::Read { topic: destination_of(&record).0 })?;
        let attempts = record.reconsume_times();
        let gives_up = config.retry_queues == 0
            || request.next_attempt == NextAttempt::Never
            || attempts >= request.max_reconsume_times.unwrap_or(config.max_retries);
        let after = self.report_failure(&handle, &record, gives_up);
        if config.retry_queues == 0 && after != AfterFailure::RetryForStable {
            return Ok(Unconfirmed::ready(()));
        }
        let topic = self.topics.get_or_create(&handle.name.retry_topic(), || {
            TopicConfig::plain(config.retry_queues.max(1))
        })?;
        if !topic.config.permission.allows(Permission::WRITE) {
            return Err(Error::Forbidden(format!("topic {} is not writable", topic.name)));
        }

        let mut message =
            Message { reconsume_times: attempts.saturating_add(1), ..Message::from(&record) };
        message.set(property::WAIT, "false");
        message.set_if_absent(property::RETRY_TOPIC, record.topic());
        message.set_if_absent(property::ORIGIN_MESSAGE_ID, &offset_id(&record).to_string());
        let level = match (after, request.next_attempt) {
            (AfterFailure::DeadLetter, _) => None,
            (AfterFailure::RetryForStable, _) => Some(FIRST_RETRY_LEVEL),
            (AfterFailure::Retry, NextAttempt::AfterLevel(level)) => Some(level),
            (AfterFailure::Retry, _) => {
                Some(FIRST_RETRY_LEVEL.saturating_add_signed(attempts).max(1))
            }
        };
        let placed = match level {
            Some(level) => {
                let queue = request.position.0 % u64::from(topic.config.write_queues.max(1));
                self.retry_later(&handle, &topic, queue as QueueId, message, level)?
            }
            None => self.send_to_dlq(&handle, message)?,
        };
        Ok(self.messages.once_stored(placed.end, ()))
    }

    /// Tells the group that it has failed a stored message.
    fn report_failure(
        &self,
        handle: &Arc<GroupHandle>,
        record: &Record,
        gives_up: bool,
    ) -> AfterFailure {
        let mut after = if gives_up { AfterFailure::DeadLetter } else { AfterFailure::Retry };
        if let Some(topic) = self.topics.get(record.topic())
            && let Some(stored) = topic.queues.get(record.queue_id() as usize)
            && let Some(entry) = entry_at(&stored.queue, record.queue_offset())
        {
            let queue = &QueueKey::new(&topic.name, record.queue_id());
            let failure = Failure { queue, properties: record.properties(), gives_up };
            self.groups.tell(handle, |group, cx| after = group.send_back(&entry, failure, cx));
        }
        after
    }

    /// Stores a message that is sent straight to a group's retry topic, if its sender has given up
    /// on it. Consumers make such a send when a send-back fails, and orderly ones when they give up.
    pub(super) fn store_if_given_up(
        &self,
        group: &str,
        from: Option<&Requester<'_>>,
        (topic, queue): (&Topic, QueueId),
        message: &Message<'_>,
        max_reconsume_times: Option<i32>,
    ) -> Result<Option<Placed>, Error> {
        let handle = self.groups.for_client(group)?;
        let first_topic = message.get(property::RETRY_TOPIC).and_then(|name| name.parse().ok());
        // Which attempt failed is not known. It counts as the first, like an orderly consumer's.
        let failed_in = QueueKey { topic: first_topic.unwrap_or(topic.name.clone()), id: queue };
        let limit = max_reconsume_times.unwrap_or(handle.config().max_retries);
        let gives_up = message.reconsume_times > limit;
        let failure = Failure { queue: &failed_in, properties: &message.properties, gives_up };
        let caller = from.map(|from| from.caller(&handle.name));
        let mut after = AfterFailure::Retry;
        self.groups
            .tell(&handle, |group, cx| after = group.send_again(caller.as_ref(), failure, cx));
        match after {
            AfterFailure::Retry => Ok(None),
            AfterFailure::RetryForStable => self
                .retry_later(&handle, topic, queue, message.clone(), FIRST_RETRY_LEVEL)
                .map(Some),
            AfterFailure::DeadLetter => self.send_to_dlq(&handle, message.clone()).map(Some),
        }
    }

    /// A test that sees its listener fail may advance the clock before the client has reported the
    /// failure. Such an advance counts towards the delay.
    fn retry_later(
        &self,
        handle: &GroupHandle,
        topic: &Topic,
        queue: QueueId,
        mut message: Message<'_>,
        level: u32,
    ) -> Result<Placed, Error> {
        message.set(property::DELAY_LEVEL, itoa::Buffer::new().format(level));
        let passed = self.groups.advanced_since_delivery(handle);
        self.schedule.add_partly_delayed(topic, queue, message, level, passed)
    }

    /// Appends to the group's dead letter queue, which all its lanes share.
    fn send_to_dlq(&self, handle: &GroupHandle, mut message: Message<'_>) -> Result<Placed, Error> {
        let topic = self
            .topics
            .get_or_create(&handle.name.dead_letter_topic(), || TopicConfig::plain(1))?;
        message.set(property::DELAY_LEVEL, "0");
        self.dispatcher.deliver(&topic, 0, message, None)
    }
}
