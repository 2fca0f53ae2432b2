//! What a build subscribes to, and how that differs from another build.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::model::TopicName;

/// The filter for each topic. Retry topics are left out, as clients add them by themselves.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Filters(BTreeMap<TopicName, Filter>);

impl Filters {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, topic: &str) -> Option<&Filter> {
        self.0.get(topic)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TopicName, &Filter)> {
        self.0.iter()
    }

    pub fn insert(&mut self, topic: &TopicName, filter: &Filter) {
        self.0.insert(topic.clone(), filter.clone());
    }

    /// Whether these filters want a message of `topic` that has these properties.
    pub fn take(&self, topic: &str, properties: &str) -> bool {
        self.get(topic).is_some_and(|filter| filter.matches(properties))
    }

    /// How `new` differs from these filters.
    pub fn differences(&self, new: &Filters) -> Vec<Difference> {
        let topics: BTreeSet<&TopicName> = self.0.keys().chain(new.0.keys()).collect();
        let difference = |topic: &TopicName| {
            let topic = topic.clone();
            match (self.0.get(&topic), new.0.get(&topic)) {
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
