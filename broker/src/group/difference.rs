//! How one set of subscriptions differs from another.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::members::{Member, SubscriptionTable};
use crate::filter::Filter;
use crate::model::TopicName;

/// The filter for each topic. Retry topics are left out, as clients add them by themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Filters(BTreeMap<TopicName, Filter>);

impl Filters {
    pub fn of_member(member: &Member) -> Filters {
        Filters::of_table(&member.consumer.subscriptions)
    }

    pub fn of_table(table: &SubscriptionTable) -> Filters {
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

pub(super) fn between(old: &Filters, new: &Filters) -> Vec<Difference> {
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
