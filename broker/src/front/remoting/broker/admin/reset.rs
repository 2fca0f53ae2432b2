//! Moving a group's offsets.

use graymq_remoting::messages::{CloneOffsetsRequest, OffsetTable, ResetOffsetRequest};
use graymq_remoting::{Command, Reply};

use super::progress::topic_names;
use super::replies::message_queue;
use crate::admin::offsets;
use crate::admin::offsets::{ResetTo, TopicChoice};
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::unsigned;
use crate::model::{QueueOffset, Timestamp};

/// Resets on the broker, as RocketMQ 5 does. That ignores `isForce`, and works for a group
/// that is offline too.
pub(super) fn reset_offsets(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ResetOffsetRequest { topic, group, timestamp, queue_id, offset, .. } = request.header()?;
    let queue = queue_id.and_then(|queue| queue.try_into().ok());
    let to = match queue.and(offset).filter(|&offset| offset != -1) {
        Some(offset) => ResetTo::Offset(QueueOffset(unsigned("offset", offset)?)),
        None if timestamp < 0 => ResetTo::End,
        None => ResetTo::Time(Timestamp(timestamp)),
    };
    let moved = offsets::reset(cx.broker, group, topic, queue, to)?;
    let offset_table = moved
        .iter()
        .map(|(queue, offset)| (message_queue(cx, queue), offset.0.cast_signed()))
        .collect();
    answer.send(Reply::success().json(OffsetTable { offset_table }))
}

pub(super) fn clone_offsets(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let CloneOffsetsRequest { src_group, dest_group, topic, offline } = request.header()?;
    let choice = TopicChoice { topics: topic_names(topic)?, subscribed_only: !offline };
    offsets::copy(cx.broker, &cx.requester(request)?, src_group, dest_group, &choice)?;
    answer.done()
}
