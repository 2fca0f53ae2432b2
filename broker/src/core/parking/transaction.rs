//! Transactions: a half message waits for its producer's decision, and the first decision stands.

use std::time::Duration;

use bytes::Bytes;
use graymq_commitlog::{Placed, Record};

use super::table::{Kind, Pending};
use super::{Bay, Parking};
use crate::core::Broker;
use crate::core::produce::Letter;
use crate::core::topics::{Topic, built_in};
use crate::error::Error;
use crate::model::{GroupName, LogPosition, QueueId, QueueOffset, excerpt, property};

/// The bits of a record's system flag that tell of its transaction, and their value once committed.
const TRANSACTION_BITS: i32 = 0b1100;
const COMMITTED: i32 = 0b1000;

/// How a producer names a half message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HalfId {
    pub position: LogPosition,
    pub offset: QueueOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Commit,
    Rollback,
}

/// A question to a producer about an undecided transaction.
pub(crate) struct CheckBack<'a> {
    pub half: &'a Record,
    /// The half message as a record of its real topic and queue.
    pub message: Bytes,
}

impl Broker {
    pub(in crate::core) fn park_half(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut letter: Letter<'_>,
    ) -> Result<Placed, Error> {
        let settings = self.settings();
        if settings.reject_transaction_message {
            return Err(Error::Forbidden(
                "transactions are off, as rejectTransactionMessage is set".to_owned(),
            ));
        }
        let group = letter.get(property::PRODUCER_GROUP).unwrap_or_default().parse::<GroupName>();
        group.map_err(|cause| {
            Error::IllegalMessage(format!(
                "a transactional message needs the property PGROUP: {cause}"
            ))
        })?;
        let immunity =
            letter.get(property::CHECK_IMMUNITY_SECONDS).and_then(|seconds| seconds.parse().ok());
        // Retention cannot pass a half message, so none may wait for ever.
        let capped = |seconds| Duration::from_secs(seconds).min(settings.timer_max_delay);
        let due = self.now().movable + immunity.map_or(settings.transaction_time_out, capped);
        letter.sys_flag &= !TRANSACTION_BITS;
        if let Some(id) = letter.get(property::UNIQUE_KEY).map(str::to_owned) {
            letter.set(property::TRANSACTION_ID, &id);
        }
        self.park(topic, queue, letter, Bay { topic: built_in::HALF_MESSAGES, queue: 0, due })
    }

    /// Commits or rolls back a half message, and returns where the log then ends.
    pub fn end_transaction(
        &self,
        producer_group: &str,
        half: HalfId,
        decision: Decision,
    ) -> Result<LogPosition, Error> {
        let record = self.log.read_at(half.position)?;
        if record.topic() != built_in::HALF_MESSAGES || record.queue_offset() != half.offset {
            return Err(Error::Inapplicable(format!(
                "no half message has position {} and offset {}",
                half.position, half.offset
            )));
        }
        if record.property(property::PRODUCER_GROUP) != Some(producer_group) {
            return Err(Error::Inapplicable(format!(
                "the half message is not of producer group {}",
                excerpt(producer_group)
            )));
        }
        let mut parking = self.parking.lock();
        let Some(Pending { kind: Kind::Half { checks }, .. }) = parking.get(half.position) else {
            return Err(Error::Inapplicable("the transaction has been decided already".to_owned()));
        };
        match decision {
            Decision::Rollback => self.discard(&mut parking, &record)?,
            Decision::Commit => {
                let sys_flag = record.sys_flag() | COMMITTED;
                let mut letter = Letter {
                    sys_flag,
                    prepared_position: half.position.0,
                    ..Letter::from(&record)
                };
                letter.remove(&[property::REAL_TOPIC, property::REAL_QUEUE]);
                note_checks(&mut letter, checks);
                self.release(&mut parking, &record, letter)?;
            }
        }
        Ok(self.log.end())
    }

    /// Asks a producer about a half message that is due, or gives it up after the last time.
    pub(super) fn check_back(
        &self,
        parking: &mut Parking,
        half: &Record,
        checks: u32,
    ) -> Result<(), Error> {
        let settings = self.settings();
        let mut letter = Letter::from(half);
        note_checks(&mut letter, checks);
        let group = half.property(property::PRODUCER_GROUP).unwrap_or_default();
        if checks >= settings.transaction_check_max {
            tracing::warn!(
                "no producer of {group} decided a transaction in {checks} checks; its message is now in topic {}",
                built_in::UNDECIDED
            );
            return self.set_aside(parking, half, built_in::UNDECIDED, letter);
        }
        let checks = checks + 1;
        parking.add(
            half.position(),
            Pending {
                kind: Kind::Half { checks },
                due: self.now().movable + settings.transaction_check_interval,
            },
        );

        // The code that began the transaction knows best how to look it up.
        let (policy, mut producers) = (self.policy.load(), self.producers(group));
        let turn = checks as usize % producers.len().max(1);
        producers.rotate_left(turn);
        let of_same_lane = producers
            .iter()
            .find(|producer| producer.sender_lane(None, group, &policy) == letter.mark);
        let Some(producer) = of_same_lane.or(producers.first()) else { return Ok(()) };

        let topic = half.property(property::REAL_TOPIC).unwrap_or_default();
        let queue =
            half.property(property::REAL_QUEUE).and_then(|queue| queue.parse().ok()).unwrap_or(0);
        note_checks(&mut letter, checks);
        let message = half.readdressed(topic, queue, &letter.properties)?;
        producer.sink.check_back(&CheckBack { half, message });
        Ok(())
    }
}

/// Says how often the producer has been asked, if it has been and the properties have room for that.
fn note_checks(letter: &mut Letter<'_>, checks: u32) {
    let mut counted = letter.clone();
    counted.set(property::CHECK_TIMES, itoa::Buffer::new().format(checks));
    if checks > 0 && counted.properties.len() <= graymq_commitlog::properties::MAX_BYTES {
        *letter = counted;
    }
}
