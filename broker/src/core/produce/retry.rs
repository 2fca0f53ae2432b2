//! Failed messages: back through the group's retry topic after a delay, or to its dead letters.

use graymq_commitlog::Placed;

use super::Letter;
use crate::core::groups::GroupCell;
use crate::core::topics::Topic;
use crate::core::{Broker, Requester, TopicConfig};
use crate::error::Error;
use crate::model::{LogPosition, QueueId, property};
use crate::route::Permission;

/// The delay level of a first retry, unless the consumer names one.
const FIRST_RETRY_LEVEL: u32 = 3;

/// A consumer's report that it could not consume a message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SendBack<'a> {
    pub group: &'a str,
    pub position: LogPosition,
    /// Negative to give up, and 0 to let the number of attempts decide.
    pub delay_level: i32,
    pub max_reconsume_times: Option<i32>,
}

impl Broker {
    /// Stores a message's retry, and returns where it ends. `offset_id` writes the id that a
    /// protocol gives a record.
    pub fn send_back(
        &self,
        request: &SendBack<'_>,
        offset_id: impl FnOnce(&graymq_commitlog::Record) -> String,
    ) -> Result<LogPosition, Error> {
        let cell = self.group_for_client(request.group)?;
        let config = cell.config();
        // Refused, Java would send the message again itself, and so bring it back past the reset.
        if config.retry_queues == 0 || self.was_reset(request.position) {
            return Ok(LogPosition::default());
        }
        let topic = self
            .ensure_topic(&cell.name.retry_topic(), || TopicConfig::plain(config.retry_queues))?;
        if !topic.config.permission.allows(Permission::WRITE) {
            return Err(Error::Forbidden(format!("topic {} is not writable", topic.name)));
        }
        let record = self.log.read_at(request.position)?;
        let attempts = record.reconsume_times();
        let mut letter =
            Letter { reconsume_times: attempts.saturating_add(1), ..Letter::from(&record) };
        letter.set(property::WAIT, "false");
        letter.set_if_absent(property::RETRY_TOPIC, record.topic());
        letter.set_if_absent(property::ORIGIN_MESSAGE_ID, &offset_id(&record));

        let out_of_retries = attempts >= request.max_reconsume_times.unwrap_or(config.max_retries);
        let placed = match u32::try_from(request.delay_level) {
            Ok(level) if !out_of_retries => {
                let level = if level == 0 {
                    FIRST_RETRY_LEVEL.saturating_add_signed(attempts).max(1)
                } else {
                    level
                };
                letter.set(property::DELAY_LEVEL, itoa::Buffer::new().format(level));
                let queue =
                    (request.position.0 % u64::from(topic.config.write_queues.max(1))) as QueueId;
                self.park_delayed(&topic, queue, letter, level)?
            }
            _ => self.bury(&cell, letter)?,
        };
        Ok(placed.end)
    }

    /// Takes a send to a retry topic. Java makes one when a send-back fails, and when an orderly
    /// consumer gives up.
    pub(super) fn accept_retry(
        &self,
        from: &Requester<'_>,
        topic: &Topic,
        queue: QueueId,
        letter: Letter<'_>,
        delay_level: Option<u32>,
        max_reconsume_times: Option<i32>,
    ) -> Result<Placed, Error> {
        let cell = self.group_for_client(topic.name.retry_suffix().unwrap_or_default())?;
        let caller = from.caller(&cell.name);
        // Java 4.9's orderly consumer reports one attempt too few, so only its locks give it away.
        let orderly = self.with_group(&cell, |group, cx| Ok(group.is_orderly(&caller, cx)))?;
        if orderly
            || letter.reconsume_times > max_reconsume_times.unwrap_or(cell.config().max_retries)
        {
            return self.bury(&cell, letter);
        }
        match delay_level {
            Some(level) => self.park_delayed(topic, queue, letter, level),
            None => match self.timer_due(&letter)? {
                Some(due) => self.park_timed(topic, queue, letter, due),
                None => self.deliver(topic, queue, letter, None),
            },
        }
    }

    /// Appends to the group's dead letters, which all its lanes share.
    fn bury(&self, cell: &GroupCell, mut letter: Letter<'_>) -> Result<Placed, Error> {
        let topic = self.ensure_topic(&cell.name.dead_letter_topic(), || TopicConfig::plain(1))?;
        letter.set(property::DELAY_LEVEL, "0");
        self.deliver(&topic, 0, letter, None)
    }

    /// Whether a marked retry must go to normal. A canary that has dropped the message's topic
    /// still reads the retry topic, and would be handed a message that it has no code for.
    pub(super) fn retry_leaves_its_lane(&self, topic: &Topic, letter: &Letter<'_>) -> bool {
        let Some(group) = topic.name.retry_suffix().filter(|_| !letter.mark.is_normal()) else {
            return false;
        };
        let (Some(cell), Some(first_topic)) =
            (self.groups.get(group), letter.get(property::RETRY_TOPIC))
        else {
            return false;
        };
        !cell.peek(|group| group.claims(&letter.mark, first_topic))
    }
}
