//! Counting the retries that wait for their delay.
//!
//! Only a pending record itself says whether it is a retry. Each is read once, when somebody first
//! asks, so that neither a send nor a start pays for the count.

use std::collections::BTreeMap;

use graymq_commitlog::Record;

use crate::core::messages::destination_of;
use crate::gray::Mark;
use crate::model::{GroupName, Lane, LogPosition, RETRY_PREFIX, property};

/// What decides which lane of its group a retry goes to.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RetryRoute {
    pub mark: Lane,
    /// The topic that the message was first sent to.
    pub first_topic: String,
}

#[derive(Clone)]
pub(super) struct Retry {
    group: GroupName,
    route: RetryRoute,
}

impl Retry {
    pub fn of(record: &Record) -> Option<Retry> {
        let (topic, _) = destination_of(record);
        Some(Retry {
            group: topic.strip_prefix(RETRY_PREFIX)?.parse().ok()?,
            route: RetryRoute {
                mark: Mark::read(record.properties()).map(|mark| mark.lane).unwrap_or_default(),
                first_topic: record.property(property::RETRY_TOPIC).unwrap_or(topic).to_owned(),
            },
        })
    }
}

/// The retries among the pending records below `read_until`.
#[derive(Default)]
pub(super) struct WaitingRetries {
    pub read_until: LogPosition,
    by_position: BTreeMap<LogPosition, Retry>,
    counts: BTreeMap<GroupName, BTreeMap<RetryRoute, u64>>,
}

impl WaitingRetries {
    pub fn insert(&mut self, position: LogPosition, retry: Retry) {
        // Two callers may have read the same record.
        if self.by_position.insert(position, retry.clone()).is_none() {
            *self.counts.entry(retry.group).or_default().entry(retry.route).or_default() += 1;
        }
    }

    pub fn remove(&mut self, position: LogPosition) {
        let Some(Retry { group, route }) = self.by_position.remove(&position) else { return };
        let Some(counts) = self.counts.get_mut(&group) else { return };
        match counts.get_mut(&route) {
            Some(count) if *count > 1 => *count -= 1,
            _ => _ = counts.remove(&route),
        }
        if counts.is_empty() {
            self.counts.remove(&group);
        }
    }

    pub fn positions_of(&self, group: &GroupName) -> impl Iterator<Item = LogPosition> {
        let of_group = self.by_position.iter().filter(move |(_, retry)| retry.group == *group);
        of_group.map(|(&position, _)| position)
    }

    pub fn of_group(&self, group: &GroupName) -> BTreeMap<RetryRoute, u64> {
        self.counts.get(group).cloned().unwrap_or_default()
    }
}
