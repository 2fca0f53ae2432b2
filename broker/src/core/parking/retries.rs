//! Counting the retries that wait for their delay, by the lane that will get them.
//!
//! Only a parked record says what it is. Each is read once, when somebody first asks, so that
//! neither a send nor a start pays for the count.

use std::collections::BTreeMap;

use graymq_commitlog::Record;

use crate::core::Broker;
use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::error::Error;
use crate::gray::Mark;
use crate::model::{GroupName, Lane, LogPosition, TopicName, property};

/// How many records are read between two turns at the parking lock.
const SURVEYED_AT_ONCE: usize = 1000;

/// What decides where a retry goes.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Retry {
    group: GroupName,
    mark: Lane,
    first_topic: String,
}

impl Retry {
    fn of(record: &Record) -> Option<Retry> {
        let topic: TopicName = record.property(property::REAL_TOPIC)?.parse().ok()?;
        Some(Retry {
            group: topic.retry_suffix()?.parse().ok()?,
            mark: Mark::read(record.properties()).map(|mark| mark.lane).unwrap_or_default(),
            first_topic: record
                .property(property::RETRY_TOPIC)
                .unwrap_or(topic.as_str())
                .to_owned(),
        })
    }
}

/// The retries among the pending records below `surveyed`.
#[derive(Default)]
pub(super) struct Retries {
    surveyed: LogPosition,
    by_position: BTreeMap<LogPosition, Retry>,
    counts: BTreeMap<Retry, u64>,
}

impl Retries {
    fn insert(&mut self, position: LogPosition, retry: Retry) {
        // Two surveys may have read the same record.
        if self.by_position.insert(position, retry.clone()).is_none() {
            *self.counts.entry(retry).or_default() += 1;
        }
    }

    pub fn remove(&mut self, position: LogPosition) {
        let Some(retry) = self.by_position.remove(&position) else { return };
        match self.counts.get_mut(&retry) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = self.counts.remove(&retry),
        }
    }
}

impl Broker {
    /// How many retries wait for each lane of a group, if its claims stay as they are.
    pub(in crate::core) fn waiting_retries(
        &self,
        cell: &GroupCell,
    ) -> Result<BTreeMap<Lane, u64>, Error> {
        self.survey_retries()?;
        let counts: Vec<_> = {
            let parking = self.parking.lock();
            let own = parking.retries.counts.iter().filter(|(retry, _)| retry.group == cell.name);
            own.map(|(retry, &count)| (retry.clone(), count)).collect()
        };
        let mut by_lane = BTreeMap::new();
        for (Retry { mark, first_topic, .. }, count) in counts {
            let is_claimed = cell.peek(|group| group.claims(&mark, &first_topic));
            *by_lane.entry(if is_claimed { mark } else { Lane::NORMAL }).or_default() += count;
        }
        Ok(by_lane)
    }

    /// Reads the records that have been parked since the last time.
    fn survey_retries(&self) -> Result<(), Error> {
        let end = self.log.end();
        loop {
            let positions: Vec<_> = {
                let parking = self.parking.lock();
                let unread = parking.positions_from(parking.retries.surveyed);
                unread.take_while(|&position| position < end).take(SURVEYED_AT_ONCE).collect()
            };
            let Some(&LogPosition(last)) = positions.last() else { return Ok(()) };
            let mut found = Vec::new();
            for position in positions {
                let record = unless_gone(self.log.read_at(position))?;
                found.extend(record.as_ref().and_then(Retry::of).map(|retry| (position, retry)));
            }
            let mut parking = self.parking.lock();
            for (position, retry) in found {
                if parking.get(position).is_some() {
                    parking.retries.insert(position, retry);
                }
            }
            parking.retries.surveyed = parking.retries.surveyed.max(LogPosition(last + 1));
        }
    }
}
