//! How one set of subscriptions differs from another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::group::{Group, Member, SubscriptionTable};
use crate::model::{Lane, TopicName};

/// The filter for each topic. Retry topics are left out, as clients add them by themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(in crate::group) struct Filters(BTreeMap<TopicName, Filter>);

impl Filters {
    pub fn of_member(member: &Member) -> Filters {
        Filters::of_table(&member.consumer.subscriptions)
    }

    fn of_table(table: &SubscriptionTable) -> Filters {
        table.iter().map(|(topic, subscription)| (topic, &subscription.filter)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<(&'a TopicName, &'a Filter)> for Filters {
    fn from_iter<I: IntoIterator<Item = (&'a TopicName, &'a Filter)>>(filters: I) -> Filters {
        let chosen = filters.into_iter().filter(|(topic, _)| !topic.is_retry());
        Filters(chosen.map(|(topic, filter)| (topic.clone(), filter.clone())).collect())
    }
}

/// One topic on which new code differs from old.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "change", rename_all = "snake_case")]
pub(crate) enum Difference {
    Added { topic: TopicName, filter: String },
    Dropped { topic: TopicName, filter: String },
    Changed { topic: TopicName, from: String, to: String },
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Difference::Added { topic, filter } => write!(f, "adds topic {topic} ({filter:?})"),
            Difference::Dropped { topic, filter } => write!(f, "drops topic {topic} ({filter:?})"),
            Difference::Changed { topic, from, to } => {
                write!(f, "filters topic {topic} by {to:?}, not {from:?}")
            }
        }
    }
}

pub(in crate::group) fn differences(old: &Filters, new: &Filters) -> Vec<Difference> {
    let topics: BTreeSet<&TopicName> = old.0.keys().chain(new.0.keys()).collect();
    let difference = |topic: &TopicName| {
        let topic = topic.clone();
        match (old.0.get(&topic), new.0.get(&topic)) {
            (None, Some(new)) => Some(Difference::Added { topic, filter: new.to_string() }),
            (Some(old), None) => Some(Difference::Dropped { topic, filter: old.to_string() }),
            (Some(old), Some(new)) if old != new => {
                Some(Difference::Changed { topic, from: old.to_string(), to: new.to_string() })
            }
            _ => None,
        }
    };
    topics.into_iter().filter_map(difference).collect()
}

impl Group {
    /// What a lane subscribes to, or did when it last had members.
    pub(in crate::group) fn filters_of(&self, lane: &Lane) -> Filters {
        if let Some(table) = self.roster.table(lane).filter(|table| !table.is_empty()) {
            return Filters::of_table(table);
        }
        let topics = self.ledger.topics.iter();
        let remembered = topics.filter_map(|(topic, ledger)| {
            let filter = if lane.is_normal() {
                &ledger.normal_filter
            } else {
                &ledger.claims.get(lane)?.filter
            };
            Some((topic, filter.as_ref()?))
        });
        remembered.collect()
    }

    /// How `lane` differs from normal; not at all, until both have subscribed to something.
    pub(in crate::group) fn differences_from_normal(&self, lane: &Lane) -> Vec<Difference> {
        let (normal, new) = (self.filters_of(&Lane::NORMAL), self.filters_of(lane));
        if normal.is_empty() || new.is_empty() { Vec::new() } else { differences(&normal, &new) }
    }
}
