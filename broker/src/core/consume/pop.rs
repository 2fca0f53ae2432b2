//! Pops: the broker keeps the offsets, and hides each delivered message until it is acknowledged.

use std::sync::Arc;
use std::time::Duration;

use graymq_commitlog::Record;

use super::long_poll::{Held, LongPoll, OpenRequest, Polled};
use super::reader::{ReadLimits, Reader};
use crate::core::messages::Messages;
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{ConsumeFrom, Group, Lease, Pass, Pop, PopMode, TakenMessages};
use crate::groups::Requester;
use crate::model::{QueueId, QueueKey, TopicName};

pub(crate) struct PopRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    /// All of the topic's, if absent.
    pub queue: Option<QueueId>,
    pub limits: ReadLimits,
    pub filter: Filter,
    pub from: ConsumeFrom,
    pub orderly: bool,
    /// The id that an orderly pop gives itself, so that it can be repeated.
    pub attempt: Option<&'a str>,
    pub invisible: Duration,
    /// The messages stay invisible for as long as the session is open. `invisible` then counts only
    /// after a restart of the broker.
    pub auto_renew: bool,
    pub long_poll: LongPoll<'a>,
}

/// The messages of one queue, which may be the retry topic's. There is at least one.
pub(crate) struct PoppedQueue {
    pub queue: QueueKey,
    pub messages: Vec<(Record, Lease)>,
}

pub(crate) struct PopBatch {
    pub topic: TopicName,
    pub queues: Vec<PoppedQueue>,
    /// How many offsets no pop has looked at yet.
    pub unread: u64,
}

pub(crate) fn pop(
    reader: &Arc<Reader>,
    from: &Requester<'_>,
    request: PopRequest<'_>,
) -> Result<Polled<PopBatch>, Error> {
    let (handle, topic) = reader.admit(from, request.group, request.topic)?;
    if request.limits.messages == 0 {
        return Err(Error::invalid("a pop must ask for at least one message"));
    }
    refuse_retry_topic(&topic.name)?;
    if handle.peek(Group::is_broadcasting) {
        return Err(Error::Forbidden(format!(
            "group {} broadcasts, so it cannot pop",
            handle.name
        )));
    }
    let queues = match request.queue {
        Some(queue) => vec![topic.check_queue(queue, topic.config.read_queues)?],
        None => (0..topic.config.read_queues).collect(),
    };
    let order = if request.orderly {
        PopMode::Orderly { attempt: request.attempt.map(str::to_owned) }
    } else {
        PopMode::Concurrent { retry_topic: handle.name.pop_retry_topic(&topic.name)? }
    };
    let queue_count = queues.len();
    let filter_bytes = request.filter.text_bytes();
    let pop = Pop {
        topic: topic.name.clone(),
        queues,
        filter: request.filter,
        from: request.from,
        order,
        invisible: request.invisible,
        holder: request.auto_renew.then_some(from.session.info.id),
        max_messages: request.limits.messages,
        max_bytes: request.limits.bytes,
    };
    let LongPoll { timeout, budget } = request.long_poll;
    let attempt = request.attempt.unwrap_or_default();
    run(OpenRequest::new(reader, handle, from, timeout), pop, Pass::First)?
        .reserve(|| budget.reserve(queue_count, filter_bytes, attempt))
}

pub(super) fn refuse_retry_topic(topic: &TopicName) -> Result<(), Error> {
    if topic.is_retry() {
        return Err(Error::Forbidden(format!(
            "{topic} is a retry topic, which can only be pulled; a topic's pops bring its retries"
        )));
    }
    Ok(())
}

/// A held pop has no lease yet, so dropping it hides no message.
fn run(mut open: OpenRequest, pop: Pop, pass: Pass) -> Result<Polled<PopBatch>, Error> {
    let (reader, handle, caller, mut holding) = open.parts();
    reader.topics.require(pop.topic.as_str())?;
    let decided = reader.groups.update(handle, |group, cx| {
        let result = group.pop(caller, &pop, pass, cx)?;
        if !result.taken.is_empty() || !holding.has_time_left() {
            return Ok((result, None));
        }
        holding.use_claim(group, &result.lane, &pop.topic);
        Ok((result, Some(handle.next_change())))
    })?;
    let ((result, group_changed), saved) = decided.split();

    let Some(group_changed) = group_changed else {
        let queues: Vec<_> =
            result.taken.into_iter().filter_map(|taken| read(&reader.messages, taken)).collect();
        let records = queues.iter().flat_map(|queue| &queue.messages).map(|(record, _)| record);
        reader.note_delivered(handle, &pop.topic, &result.lane, caller, records);
        return Ok(Polled::Ready(saved.map(|()| PopBatch {
            topic: pop.topic,
            queues,
            unread: result.unread,
        })));
    };
    let topics = Arc::clone(&reader.topics);
    let mut held =
        Held::new(open, pop.topic.clone(), group_changed, |open| run(open, pop, Pass::AfterHold));
    if result.scan_limit_reached {
        held.wake();
    }
    for (queue, filter, from) in result.awaited {
        if let Some(topic) = topics.get(queue.topic.as_str()) {
            held.watch(topic.queue(queue.id), filter, from);
        }
    }
    Ok(Polled::Held(held))
}

/// A message that can no longer be read is left out, and its lease simply expires.
fn read(
    stored: &Messages,
    TakenMessages { queue, messages, .. }: TakenMessages,
) -> Option<PoppedQueue> {
    let readable =
        messages.into_iter().filter_map(|(entry, lease)| Some((stored.read(&entry)?, lease)));
    let messages: Vec<_> = readable.collect();
    (!messages.is_empty()).then_some(PoppedQueue { queue, messages })
}
