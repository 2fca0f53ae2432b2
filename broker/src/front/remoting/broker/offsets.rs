//! A group's offsets, and a queue's own.

use graymq_commitlog::Queue;
use graymq_remoting::messages::{
    BoundaryType, CommitOffsetRequest, OffsetReply, QueryOffsetRequest, QueueRequest,
    SearchOffsetRequest, TimestampReply,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::context::RequestContext;
use super::lite_topics::refuse_lite_topic;
use crate::admission::Operation;
use crate::core::{Boundary, GroupQueue};
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::front::remoting::{audit, decode};
use crate::group::Committer;
use crate::model::{QueueOffset, Timestamp};

pub(super) fn query_offset(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let QueryOffsetRequest { consumer_group, topic, queue_id, set_zero_if_not_found } =
        request.header()?;
    let at = GroupQueue { group: consumer_group, topic, queue: queue_id.cast_unsigned() };
    let stored = cx.broker.consumers.stored_offset(&cx.requester(request)?, at)?;
    // As on Apache 4.9, a new group starts at the beginning of a queue that has lost no message,
    // whatever the consumer would have chosen. If an empty queue got no answer, the consumer would
    // ask for the queue's end next, and skip what had arrived in between.
    let for_new_group = || match set_zero_if_not_found {
        Some(false) => None,
        _ => cx.broker.consumers.first_offset(topic, at.queue),
    };
    answer.when_confirmed(stored.map(|stored| stored.or_else(for_new_group)), |offset, answer| {
        match offset {
            Some(offset) => send_offset(offset, answer),
            None => Err(Failure::new(
                ResponseCode::QUERY_NOT_FOUND,
                "the group has no offset on this queue",
            )),
        }
    })
}

pub(super) fn commit_offset(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let CommitOffsetRequest { consumer_group, topic, queue_id, commit_offset } =
        request.header()?;
    let at = GroupQueue { group: consumer_group, topic, queue: unsigned("queueId", queue_id)? };
    let offset = QueueOffset(unsigned("commitOffset", commit_offset)?);
    let committer = decode::committer(request, cx.session(), &cx.connection.has_read);
    let committed = cx.broker.consumers.commit(&cx.requester(request)?, committer, at, offset)?;
    let handled = answer.done_when_confirmed(committed);
    if committer == Committer::Tool {
        audit::log_change(cx.session().info.address, request, &handled);
    }
    handled
}

/// The queue that a request names. As on Apache, an unknown one is answered like an empty one.
fn find_queue(cx: &RequestContext<'_>, topic: &str, id: i32) -> Result<Option<Queue>, Failure> {
    cx.admission.check(Operation::Inspect { topic })?;
    Ok(cx.broker.topics.queue(topic, id.cast_unsigned()))
}

pub(super) fn max_offset(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let QueueRequest { topic, queue_id } = request.header()?;
    send_offset(
        find_queue(cx, topic, queue_id)?.map(|queue| queue.bounds().end).unwrap_or_default(),
        answer,
    )
}

pub(super) fn min_offset(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let QueueRequest { topic, queue_id } = request.header()?;
    send_offset(
        find_queue(cx, topic, queue_id)?.map(|queue| queue.bounds().start).unwrap_or_default(),
        answer,
    )
}

pub(super) fn earliest_store_time(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let QueueRequest { topic, queue_id } = request.header()?;
    let first = find_queue(cx, topic, queue_id)?
        .and_then(|queue| cx.broker.messages.read_offset(&queue, queue.bounds().start));
    let timestamp = first.map_or(-1, |record| record.store_time());
    answer.send(Reply::success().fields(TimestampReply { timestamp }))
}

pub(super) fn search_offset(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    refuse_lite_topic(request)?;
    let SearchOffsetRequest { topic, queue_id, timestamp, boundary_type } = request.header()?;
    let boundary = match boundary_type {
        BoundaryType::Lower => Boundary::FirstAtOrAfter,
        BoundaryType::Upper => Boundary::LastAtOrBefore,
    };
    let offset = match find_queue(cx, topic, queue_id)? {
        Some(queue) => cx.broker.messages.offset_at_time(&queue, Timestamp(timestamp), boundary)?,
        None => QueueOffset(0),
    };
    send_offset(offset, answer)
}

fn send_offset(offset: QueueOffset, answer: &mut Answer<'_>) -> Handled {
    answer.send(Reply::success().fields(OffsetReply { offset: offset.0.cast_signed() }))
}
