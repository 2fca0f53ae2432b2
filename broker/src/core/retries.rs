//! Failed messages: back through the group's retry topic after a delay, or to its dead letter queue.

use std::sync::Arc;

use graymq_commitlog::Placed;

use super::dispatch::Dispatcher;
use super::messages::{Message, Messages, destination_of, offset_id};
use super::schedule::Schedule;
use super::topics::{TopicConfig, Topics};
use crate::admission::{Admission, Operation};
use crate::error::Error;
use crate::groups::{GroupHandle, Groups, Requester, Unconfirmed};
use crate::model::{LogPosition, QueueId, property};
use crate::route::Permission;

/// The delay level of a first retry, unless the consumer names one.
const FIRST_RETRY_LEVEL: u32 = 3;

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
        if config.retry_queues == 0 || self.messages.was_cleared(request.position) {
            return Ok(Unconfirmed::ready(()));
        }
        let record = self.messages.read_at(request.position)?;
        // Any record could be named, and it is copied into a topic that the group can read.
        admission.check(Operation::Read { topic: destination_of(&record).0 })?;
        let topic = self.topics.get_or_create(&handle.name.retry_topic(), || {
            TopicConfig::plain(config.retry_queues)
        })?;
        if !topic.config.permission.allows(Permission::WRITE) {
            return Err(Error::Forbidden(format!("topic {} is not writable", topic.name)));
        }

        let attempts = record.reconsume_times();
        let mut message =
            Message { reconsume_times: attempts.saturating_add(1), ..Message::from(&record) };
        message.set(property::WAIT, "false");
        message.set_if_absent(property::RETRY_TOPIC, record.topic());
        message.set_if_absent(property::ORIGIN_MESSAGE_ID, &offset_id(&record).to_string());
        let level = match request.next_attempt {
            _ if attempts >= request.max_reconsume_times.unwrap_or(config.max_retries) => None,
            NextAttempt::WithBackOff => {
                Some(FIRST_RETRY_LEVEL.saturating_add_signed(attempts).max(1))
            }
            NextAttempt::AfterLevel(level) => Some(level),
            NextAttempt::Never => None,
        };
        let placed = match level {
            Some(level) => {
                message.set(property::DELAY_LEVEL, itoa::Buffer::new().format(level));
                let queue = request.position.0 % u64::from(topic.config.write_queues.max(1));
                self.schedule.add_delayed(&topic, queue as QueueId, message, level)?
            }
            None => self.send_to_dlq(&handle, message)?,
        };
        Ok(self.messages.once_stored(placed.end, ()))
    }

    /// The group, if a message that is sent straight to its retry topic must become a dead letter.
    /// Consumers make such a send when a send-back fails, and orderly ones when they give up.
    pub(super) fn group_that_gives_up(
        &self,
        group: &str,
        from: Option<&Requester<'_>>,
        reconsume_times: i32,
        max_reconsume_times: Option<i32>,
    ) -> Result<Option<Arc<GroupHandle>>, Error> {
        let handle = self.groups.for_client(group)?;
        let mut gives_up =
            reconsume_times > max_reconsume_times.unwrap_or(handle.config().max_retries);
        // As on Apache, a sender whose lane holds queue locks is taken to be an orderly consumer.
        if let Some(caller) = from.map(|from| from.caller(&handle.name)) {
            self.groups.tell(&handle, |group, cx| gives_up |= group.is_orderly(&caller, cx));
        }
        Ok(gives_up.then_some(handle))
    }

    /// Appends to the group's dead letter queue, which all its lanes share.
    pub(super) fn send_to_dlq(
        &self,
        handle: &GroupHandle,
        mut message: Message<'_>,
    ) -> Result<Placed, Error> {
        let topic = self
            .topics
            .get_or_create(&handle.name.dead_letter_topic(), || TopicConfig::plain(1))?;
        message.set(property::DELAY_LEVEL, "0");
        self.dispatcher.deliver(&topic, 0, message, None)
    }
}
