//! A group's offsets as Apache's tools see and move them: one for each queue, however many lanes
//! the group has.

use super::members::subscriptions;
use crate::core::{Boundary, Broker};
use crate::error::Error;
use crate::group::{Committer, Context, Group};
use crate::groups::Requester;
use crate::model::{QueueId, QueueKey, QueueOffset, Timestamp, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Progress {
    pub queue: QueueKey,
    /// The first offset that some lane would still be delivered.
    pub offset: Option<QueueOffset>,
    /// How far the fastest lane has pulled. It is never less than `offset`.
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

/// The progress on each readable queue of the chosen topics. A group that does not exist has no
/// offsets, and a topic that does not exist has no queues.
pub(crate) fn progress(
    broker: &Broker,
    group: &str,
    choice: &TopicChoice,
) -> Result<Vec<Progress>, Error> {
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
            let count =
                broker.topics.get(name.as_str()).map_or(0, |topic| topic.config.read_queues);
            (0..count).map(|id| QueueKey::new(name, id))
        });
        let progress = |queue| {
            let offset = group.offset_for_tools(&queue, cx);
            let pulled = group.pulled_offset(&queue).max(offset).unwrap_or_default();
            Progress { offset, pulled, end: cx.log.bounds(&queue).end, queue }
        };
        queues.map(progress).collect()
    };
    let name = group.parse()?;
    Ok(match broker.groups.get(group) {
        Some(handle) => broker.groups.inspect(&handle, report),
        None => broker.groups.with_context(|cx| report(&Group::new(name), cx)),
    })
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum ResetTo {
    End,
    /// The first message that was stored at this time or later.
    Time(Timestamp),
    Offset(QueueOffset),
}

/// Moves every lane of a group on one queue of `topic`, or on all, and returns where to. Running
/// members learn of it from their next pull.
pub(crate) fn reset(
    broker: &Broker,
    group: &str,
    topic: &str,
    queue: Option<QueueId>,
    to: ResetTo,
) -> Result<Vec<(QueueKey, QueueOffset)>, Error> {
    let topic = broker.topics.require(topic)?;
    let ids = match queue {
        Some(id) => vec![topic.check_queue(id, topic.queue_count())?],
        None => (0..topic.config.read_queues).collect(),
    };
    let mut targets = Vec::new();
    for id in ids {
        let key = QueueKey::new(&topic.name, id);
        let queue = &topic.queue(id).queue;
        let bounds = queue.bounds();
        let offset = match to {
            ResetTo::End => bounds.end,
            ResetTo::Time(time) => {
                broker.messages.offset_at_time(queue, time, Boundary::FirstAtOrAfter)?
            }
            ResetTo::Offset(offset) if (bounds.start..=bounds.end).contains(&offset) => offset,
            ResetTo::Offset(offset) => {
                let cause = format!(
                    "offset {offset} is outside {key}; use {} to {}",
                    bounds.start, bounds.end
                );
                return Err(Error::Invalid(cause));
            }
        };
        targets.push((key, offset));
    }
    broker.groups.update_and_save(&broker.groups.require(group)?, |group, _| {
        targets.iter().for_each(|(queue, offset)| group.reset(queue, *offset));
        Ok(())
    })?;
    Ok(targets)
}

/// Gives the group `target` the offsets that `source` has on the chosen topics.
pub(crate) fn copy(
    broker: &Broker,
    from: &Requester<'_>,
    source: &str,
    target: &str,
    choice: &TopicChoice,
) -> Result<(), Error> {
    broker.groups.require(source)?;
    let progress = progress(broker, source, choice)?;
    let handle = broker.groups.for_client(target)?;
    let caller = from.caller(&handle.name);
    broker.groups.update_and_save(&handle, |group, cx| {
        for Progress { queue, offset, .. } in &progress {
            if let Some(offset) = offset {
                group.commit(&caller, Committer::Tool, queue, *offset, cx);
            }
        }
        Ok(())
    })
}
