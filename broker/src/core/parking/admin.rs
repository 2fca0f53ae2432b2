//! What tools and monitoring ask about parked messages.

use super::table::{Kind, ParkedCounts};
use crate::core::Broker;
use crate::core::produce::Letter;
use crate::core::topics::built_in;
use crate::error::Error;
use crate::model::{LogPosition, QueueOffset, property};

impl Broker {
    pub fn parked_counts(&self) -> ParkedCounts {
        self.parking.lock().counts()
    }

    /// For each delay level in turn, the offset of the next message that it will deliver.
    pub fn delay_offsets(&self) -> Result<Vec<QueueOffset>, Error> {
        let levels = self.topics.require(built_in::DELAYED)?;
        let next_to_deliver = |queue: &graymq_commitlog::Queue| {
            // A level delivers in the order of arrival, so a binary search finds the place.
            let std::ops::Range { start: QueueOffset(mut low), end: QueueOffset(mut high) } =
                queue.bounds();
            while low < high {
                let middle = low.midpoint(high);
                let entry = queue
                    .entries(QueueOffset(middle)..QueueOffset(middle + 1))
                    .next()
                    .transpose()?;
                let pending = entry.and_then(|entry| self.parking.lock().get(entry.position));
                if pending.is_some_and(|pending| pending.kind == Kind::Delayed) {
                    high = middle;
                } else {
                    low = middle + 1;
                }
            }
            Ok(QueueOffset(low))
        };
        levels.slots.iter().map(|slot| next_to_deliver(&slot.queue)).collect()
    }

    /// Makes a half message again of one whose check-backs nobody answered.
    pub fn resume_checks(&self, position: LogPosition) -> Result<(), Error> {
        let record = self.log.read_at(position)?;
        if record.topic() != built_in::UNDECIDED {
            return Err(Error::Inapplicable(format!(
                "the message is in topic {}; only one in {} has been given up",
                record.topic(),
                built_in::UNDECIDED
            )));
        }
        // A second half message could be committed too, and would be delivered twice.
        let key = record.property(property::UNIQUE_KEY).unwrap_or_default();
        let newest = self.log.find_by_key(built_in::HALF_MESSAGES, key, 0..=i64::MAX, 1)?;
        if newest.iter().any(|half| half.position() > position) {
            return Err(Error::Inapplicable("the transaction has been resumed already".to_owned()));
        }
        let topic =
            self.topics.require(record.property(property::REAL_TOPIC).unwrap_or_default())?;
        let queue =
            record.property(property::REAL_QUEUE).and_then(|queue| queue.parse().ok()).unwrap_or(0);
        self.park_half(&topic, queue, Letter::from(&record)).map(drop)
    }
}
