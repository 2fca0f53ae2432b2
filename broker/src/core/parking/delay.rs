//! Delay levels, timers, and recalling a timed message.

use std::time::Duration;

use graymq_commitlog::Placed;

use super::Bay;
use crate::core::Broker;
use crate::core::produce::Letter;
use crate::core::topics::{Topic, built_in};
use crate::error::Error;
use crate::model::{LogPosition, QueueId, Timestamp, excerpt, property};

/// A client that retries a send stores the message again under the same id. A recall takes back
/// up to this many of those.
const MAX_RECALLED_TWINS: usize = 64;

impl Broker {
    /// Parks a letter for a delay level, counted from 1. One past the last counts as the last.
    pub(in crate::core) fn park_delayed(
        &self,
        topic: &Topic,
        queue: QueueId,
        letter: Letter<'_>,
        level: u32,
    ) -> Result<Placed, Error> {
        let settings = self.settings();
        let index = (level as usize).clamp(1, settings.message_delay_level.len()) - 1;
        let due = self.now().movable + settings.message_delay_level[index];
        self.park(
            topic,
            queue,
            letter,
            Bay { topic: built_in::DELAYED, queue: index as QueueId, due },
        )
    }

    /// When the letter's timer is due, in wall time; `None` if it is to be delivered now.
    pub(in crate::core) fn timer_due(
        &self,
        letter: &Letter<'_>,
    ) -> Result<Option<Timestamp>, Error> {
        if letter.get(property::TIMER_DUE).is_some() {
            return Ok(None);
        }
        let number = |name| {
            let not_a_number = |text| {
                Error::IllegalMessage(format!(
                    "{name} must be a whole number, not {}",
                    excerpt(text)
                ))
            };
            letter
                .get(name)
                .map(|text| text.parse::<i64>().map_err(|_| not_a_number(text)))
                .transpose()
        };
        let now = self.now().wall;
        let due = Timestamp(if let Some(seconds) = number(property::TIMER_DELAY_SECONDS)? {
            now.0.saturating_add(seconds.saturating_mul(1000))
        } else if let Some(millis) = number(property::TIMER_DELAY_MILLIS)? {
            now.0.saturating_add(millis)
        } else {
            number(property::TIMER_DELIVER_AT)?.unwrap_or(now.0)
        });
        let (wait, limit) = (due.since(now), self.settings().timer_max_delay);
        if wait > limit {
            let (wait, limit) = (wait.as_secs(), limit.as_secs());
            return Err(Error::IllegalMessage(format!(
                "the timer is {wait} s ahead; timerMaxDelaySec is {limit}"
            )));
        }
        Ok((wait > Duration::ZERO).then_some(due))
    }

    /// Parks a letter until `due` in wall time.
    pub(in crate::core) fn park_timed(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut letter: Letter<'_>,
        due: Timestamp,
    ) -> Result<Placed, Error> {
        letter.add(property::TIMER_DUE, &tick_before(due));
        let now = self.now();
        self.park(
            topic,
            queue,
            letter,
            Bay { topic: built_in::TIMERS, queue: 0, due: now.movable + due.since(now.wall) },
        )
    }

    /// Takes back a timed message that is still waiting, and returns where the log then ends.
    pub fn recall(
        &self,
        topic: &str,
        unique_key: &str,
        due: Timestamp,
    ) -> Result<LogPosition, Error> {
        if !self.settings().recall_message_enable {
            return Err(Error::Forbidden("recall is off; set recallMessageEnable=true".to_owned()));
        }
        self.topics.require(topic)?;
        if due <= self.now().wall {
            return Err(Error::Inapplicable(format!(
                "message {} is due already, so it cannot be recalled",
                excerpt(unique_key)
            )));
        }
        let is_it = |record: &graymq_commitlog::Record| {
            record.property(property::UNIQUE_KEY) == Some(unique_key)
        };
        let mut timed =
            self.log.find_by_key(built_in::TIMERS, unique_key, 0..=i64::MAX, MAX_RECALLED_TWINS)?;
        timed
            .retain(|record| is_it(record) && record.property(property::REAL_TOPIC) == Some(topic));
        // Java keeps the id when a message is sent again for another time, and that one must stay.
        timed.retain(|record| record.property(property::TIMER_DUE) == Some(&tick_before(due)));
        let mut parking = self.parking.lock();
        let known = !timed.is_empty();
        timed.retain(|record| parking.get(record.position()).is_some());
        // A client that repeats a recall whose answer it missed must hear that it worked.
        if !known
            || timed.is_empty()
                && self.log.find_by_key(topic, unique_key, 0..=i64::MAX, 1)?.iter().any(is_it)
        {
            let cause =
                if known { "has been delivered" } else { "is not a timed message of this topic" };
            return Err(Error::Inapplicable(format!(
                "message {} {cause}, so it cannot be recalled",
                excerpt(unique_key)
            )));
        }
        timed.iter().try_for_each(|record| self.discard(&mut parking, record))?;
        Ok(self.log.end())
    }
}

/// Apache's timers tick once a second, and note the tick before the due time.
fn tick_before(due: Timestamp) -> String {
    ((due.0 - 1) / 1000 * 1000).to_string()
}
