//! How far a group has got on each queue.

use super::members::subscriptions;
use crate::core::Broker;
use crate::error::Error;
use crate::group::{Context, Group};
use crate::model::{QueueKey, QueueOffset, TopicName};
use crate::sys::blocking;

#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub queue: QueueKey,
    /// The first offset that some lane would still be served.
    pub offset: Option<QueueOffset>,
    /// How far the foremost lane has been served, and never less than `offset`.
    pub pulled: QueueOffset,
    pub end: QueueOffset,
}

/// The topics to report.
#[derive(Clone, Debug, Default)]
pub(crate) struct TopicChoice {
    /// If there are none, those on which the group has offsets.
    pub topics: Vec<TopicName>,
    /// While the group has members, leave out what none of them subscribes to.
    pub subscribed_only: bool,
}

impl Broker {
    /// The progress on each readable queue of the chosen topics. A group that does not exist has
    /// no offsets, and a topic that does not exist no queues.
    pub fn progress(&self, group: &str, choice: &TopicChoice) -> Result<Vec<Progress>, Error> {
        let report = |group: &Group, cx: &Context<'_>| {
            let mut topics: Vec<_> = choice.topics.iter().collect();
            if topics.is_empty() {
                topics.extend(group.topics_with_offsets());
            }
            topics.sort();
            topics.dedup();
            let subscribed = subscriptions(group);
            if choice.subscribed_only && !subscribed.is_empty() {
                topics.retain(|topic| subscribed.contains_key(*topic));
            }
            let queues = topics.into_iter().flat_map(|name| {
                let queues =
                    self.topics.get(name.as_str()).map_or(0, |topic| topic.config.read_queues);
                (0..queues).map(|id| QueueKey::new(name, id))
            });
            let progress = |queue| {
                let offset = group.offset_for_tools(&queue, cx)?;
                let pulled = group.pulled_offset(&queue).max(offset).unwrap_or_default();
                Ok(Progress { offset, pulled, end: cx.log.bounds(&queue).end, queue })
            };
            queues.map(progress).collect()
        };
        let name = group.parse()?;
        blocking(|| match self.groups.get(group) {
            Some(cell) => self.inspect_group(&cell, report),
            None => self.with_context(|cx| report(&Group::new(name), cx)),
        })
    }

    /// The topics on which some lane of a group has an offset.
    pub fn topics_of_group(&self, group: &str) -> Vec<TopicName> {
        let topics = |group: &Group| group.topics_with_offsets().cloned().collect();
        self.groups.get(group).map(|cell| cell.peek(topics)).unwrap_or_default()
    }
}
