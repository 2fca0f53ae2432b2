//! Messages that are stored but not yet delivered: delays, timers and half messages.
//!
//! The log is the truth. A record in a parking topic is pending until a later record *settles* it:
//! its delivery, or a note that it was discarded. One append both delivers and settles, so no
//! crash can deliver a message twice or after its rollback.

mod admin;
mod delay;
mod retries;
mod table;
mod timers;
mod transaction;

use std::time::Duration;

use graymq_commitlog::{Error as LogError, Placed, Record};

pub(super) use table::Parking;
pub(crate) use timers::Timers;
pub(crate) use transaction::{CheckBack, Decision, HalfId};

use self::table::{Kind, Pending};
use super::lookup::unless_gone;
use super::produce::{Letter, Posting};
use super::topics::{Topic, built_in};
use super::{Broker, Error};
use crate::model::{LogPosition, QueueId, Timestamp, property};

/// How many due messages are handled at once, between other duties of the housekeeper.
const DUE_AT_ONCE: usize = 10_000;
/// How long a message that no longer fits a segment waits before the next try.
const OVERSIZE_PAUSE: Duration = Duration::from_mins(10);

/// Where a letter waits, and until when in movable time.
struct Bay {
    topic: &'static str,
    queue: QueueId,
    due: Timestamp,
}

impl Broker {
    /// Parks a letter that is meant for `queue` of `topic`.
    fn park(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut letter: Letter<'_>,
        bay: Bay,
    ) -> Result<Placed, Error> {
        letter.set(property::REAL_TOPIC, topic.name.as_str());
        letter.set(property::REAL_QUEUE, itoa::Buffer::new().format(queue));
        let parked_in = self.topics.require(bay.topic)?;
        let posting = Posting {
            label: table::label_of(bay.due),
            ..Posting::new(&parked_in, bay.queue, letter)
        };
        let mut parking = self.parking.lock();
        let placed = self.append_one(posting)?;
        if parking.add(placed.entry.position, Pending::new(bay.topic, bay.due)) {
            self.alarm.ring();
        }
        Ok(placed)
    }

    /// Delivers `letter`, made from the pending `record`, to where it was meant to go.
    fn release(
        &self,
        parking: &mut Parking,
        record: &Record,
        letter: Letter<'_>,
    ) -> Result<(), Error> {
        let Some(topic) =
            record.property(property::REAL_TOPIC).and_then(|topic| self.topics.get(topic))
        else {
            return self.discard(parking, record);
        };
        let queue =
            record.property(property::REAL_QUEUE).and_then(|queue| queue.parse().ok()).unwrap_or(0);
        let placed = self.deliver(&topic, queue, letter, Some(record.position()))?;
        parking.settle(record.position(), placed.entry.position);
        Ok(())
    }

    /// Notes that the pending `record` will never be delivered.
    fn discard(&self, parking: &mut Parking, record: &Record) -> Result<(), Error> {
        let note = record.position().to_string();
        let mut letter = Letter {
            body: note.as_bytes(),
            sys_flag: 0,
            properties: "".into(),
            ..Letter::from(record)
        };
        letter.unmark();
        self.set_aside(parking, record, built_in::DISCARDS, letter)
    }

    /// Settles the pending `record` with a letter in one of the broker's own topics.
    fn set_aside(
        &self,
        parking: &mut Parking,
        record: &Record,
        topic: &str,
        letter: Letter<'_>,
    ) -> Result<(), Error> {
        let placed =
            self.deliver(&*self.topics.require(topic)?, 0, letter, Some(record.position()))?;
        parking.settle(record.position(), placed.entry.position);
        Ok(())
    }

    /// Delivers or checks what has come due, and tells whether more has.
    pub(super) fn attend_to_parked(&self) -> Result<bool, Error> {
        for _ in 0..DUE_AT_ONCE {
            let mut parking = self.parking.lock();
            let Some((position, pending)) = parking.first_due(self.now().movable) else {
                return Ok(false);
            };
            let Some(record) = unless_gone(self.log.read_at(position))? else {
                parking.settle(position, position);
                continue;
            };
            let outcome = match pending.kind {
                Kind::Delayed => self.release(&mut parking, &record, Letter::from(&record)),
                Kind::Half { checks } => self.check_back(&mut parking, &record, checks),
            };
            // Every other failure concerns all that are due. This one must not hold them up.
            if let Err(error @ Error::Log(LogError::TooLarge { .. })) = outcome {
                tracing::error!(
                    "the waiting message at {position} is put off until mappedFileSizeCommitLog is raised: {error}"
                );
                parking
                    .add(position, Pending { due: self.now().movable + OVERSIZE_PAUSE, ..pending });
            } else {
                outcome?;
            }
        }
        Ok(true)
    }

    /// Stores what has changed in the table since the last time, as far as the log is durable.
    pub(super) fn checkpoint_parked(&self) -> Result<(), Error> {
        let Some(checkpoint) = self.parking.lock().checkpoint(&self.log) else { return Ok(()) };
        self.metadata.save(&checkpoint.changes)?;
        self.parking.lock().checkpoint_saved(&checkpoint);
        Ok(())
    }

    /// Where retention must stop: at the oldest pending record, or where the next could be parked.
    pub(super) fn oldest_parked(&self) -> LogPosition {
        let parking = self.parking.lock();
        parking.oldest().unwrap_or_else(|| self.log.end())
    }
}
