//! Pops, acknowledgements and changes of invisibility.
//!
//! Of a receipt, only the time of the pop and the mark of an ordered one mean anything here.

use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use graymq_commitlog::{Record, properties};
use graymq_remoting::frame::Slices;
use graymq_remoting::messages::{
    AckRequest, BatchAck, ChangeInvisibleReply, ChangeInvisibleRequest, ORDERED_REVIVE_QID,
    PopOffsets, PopReply, PopRequest as Header, Receipt,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::context::RequestContext;
use super::lite_topics::refuse_lite_topic;
use crate::core::{
    self, GroupQueue, Polled, PopBatch, PopRequest, PoppedFrom, PoppedQueue, ReadLimits,
};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::group::{ConsumeFrom, LeaseId, Renewal};
use crate::groups::Unconfirmed;
use crate::model::{GroupName, QueueKey, QueueOffset, Timestamp, property};

/// How long after its own deadline a pop is still served. Later, its client has probably given up
/// on it, and what it took would stay hidden for nothing.
const MAX_LATENESS_MILLIS: i64 = 500;
/// The most messages in one pop, as on Apache.
const MAX_MESSAGES: usize = 32;
/// The most bytes in all the bit sets of one batch, which stand for eight offsets each.
const MAX_BATCH_BIT_BYTES: usize = 1024 * 1024;

/// What a pop's reply repeats of its request.
struct ReplyFields {
    invisible_time_millis: i64,
    revive_qid: i32,
    broker_name: String,
}

pub(super) fn pop(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: Header = request.header()?;
    let fields = ReplyFields {
        invisible_time_millis: header.invisible_time_millis,
        revive_qid: if header.order { ORDERED_REVIVE_QID } else { 0 },
        broker_name: cx.broker.settings.get().broker_name.clone(),
    };
    let deadline = header.born_time.saturating_add(header.poll_time_millis);
    let late_millis = cx.broker.clock.wall().0.saturating_sub(deadline);
    if header.born_time != 0 && late_millis > MAX_LATENESS_MILLIS {
        let remark = format!(
            "the pop came {late_millis} ms after its own deadline; is the client's clock behind?"
        );
        let reply = Reply::error(ResponseCode::POLLING_TIMEOUT, remark);
        return answer.send(reply.fields(PopReply::default()));
    }
    let filter = match header.expression.filter(|expression| !expression.is_empty()) {
        Some(text) => {
            cx.broker.settings.parse_filter(header.expression_type.unwrap_or_default(), text)?
        }
        None => Default::default(),
    };
    let messages = unsigned("maxMsgNums", header.max_msg_nums)?;
    Error::check_limit("messages in one pop", messages, MAX_MESSAGES)?;
    let pop = PopRequest {
        group: header.consumer_group,
        topic: header.topic,
        queue: header.queue_id.try_into().ok(),
        limits: ReadLimits { messages, bytes: cx.broker.settings.get().max_transfer_bytes },
        filter,
        from: if header.init_mode == 0 { ConsumeFrom::First } else { ConsumeFrom::Last },
        orderly: header.order,
        attempt: header.attempt_id,
        invisible: invisible(header.invisible_time_millis)?,
        auto_renew: false,
        long_poll: cx.long_poll(header.poll_time_millis),
    };
    cx.connection.has_read.store(true, Ordering::Relaxed);
    conclude(core::pop(&cx.broker.reader, &cx.requester(request)?, pop)?, fields, answer)
}

pub(super) fn acknowledge(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    refuse_lite_topic(request)?;
    let AckRequest { consumer_group, topic, queue_id, offset, receipt } = request.header()?;
    let from = popped_queue(cx, consumer_group, topic, queue_id)?;
    let receipt = Receipt::parse(receipt).map_err(Error::invalid)?;
    let lease = find_lease(cx, &from.queue, offset, &receipt)?;
    answer.done_when_confirmed(cx.broker.consumers.acknowledge(&from, [lease])?)
}

/// One set that is refused does not keep the others from counting.
pub(super) fn acknowledge_batch(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let BatchAck { acks, .. } = request.json()?;
    if acks.is_empty() {
        return Err(Failure::new(ResponseCode::NO_MESSAGE, "the batch acknowledges nothing"));
    }
    if acks.iter().map(|set| set.bits.len()).sum::<usize>() > MAX_BATCH_BIT_BYTES {
        let what = "bytes of bit sets in one batch";
        return Err(Error::Limit { what, limit: MAX_BATCH_BIT_BYTES }.into());
    }
    let outcomes: Vec<_> = acks
        .iter()
        .map(|set| {
            let mut topic = set.topic.parse()?;
            if set.retry != 0 {
                topic = set.consumer_group.parse::<GroupName>()?.pop_retry_topic(&topic)?;
            }
            let at = GroupQueue {
                group: &set.consumer_group,
                topic: topic.as_str(),
                queue: unsigned("queueId", set.queue_id)?,
            };
            let from = cx.broker.consumers.popped_queue(cx.admission, at)?;
            let offsets = set.offsets().filter_map(|offset| offset.try_into().ok());
            let since = Timestamp(set.pop_time);
            cx.broker.consumers.acknowledge(
                &from,
                offsets.map(|offset| LeaseId { offset: QueueOffset(offset), since }),
            )
        })
        .collect();
    answer
        .done_when_confirmed(Unconfirmed::all(outcomes.into_iter().collect::<Result<_, Error>>()?))
}

pub(super) fn change_invisible_time(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    refuse_lite_topic(request)?;
    let header: ChangeInvisibleRequest = request.header()?;
    let ChangeInvisibleRequest { consumer_group, topic, queue_id, offset, .. } = header;
    let from = popped_queue(cx, consumer_group, topic, queue_id)?;
    let receipt = Receipt::parse(header.receipt).map_err(Error::invalid)?;
    let lease = find_lease(cx, &from.queue, offset, &receipt)?;
    let now = cx.broker.clock.wall();
    let hidden = invisible(header.invisible_time_millis)?;
    // As on Apache, the receipts of an ordered pop keep its time.
    let since = if receipt.revive_qid == ORDERED_REVIVE_QID { lease.since } else { now };
    let suspend = request.fields.get("suspend").is_some_and(|it| it.eq_ignore_ascii_case("true"));
    let renewal = Renewal { since, invisible: hidden, put_back: suspend };
    let renewed = cx.broker.consumers.renew_lease(&from, lease, renewal)?;
    let fields = ChangeInvisibleReply {
        pop_time: since.0,
        invisible_time_millis: (now + hidden).0.saturating_sub(since.0),
        revive_qid: receipt.revive_qid,
    };
    answer.when_confirmed(renewed, move |(), answer| answer.send(Reply::success().fields(fields)))
}

fn popped_queue(
    cx: &RequestContext<'_>,
    group: &str,
    topic: &str,
    queue: i32,
) -> Result<PoppedFrom, Failure> {
    let illegal = |error| Failure::new(ResponseCode::MESSAGE_ILLEGAL, error);
    let at = GroupQueue { group, topic, queue: unsigned("queueId", queue).map_err(illegal)? };
    cx.broker.consumers.popped_queue(cx.admission, at).map_err(|error| match error {
        Error::NoSuchQueue { .. } => illegal(error),
        other => other.into(),
    })
}

/// The lease that a request names, if its message exists.
fn find_lease(
    cx: &RequestContext<'_>,
    queue: &QueueKey,
    offset: i64,
    receipt: &Receipt<'_>,
) -> Result<LeaseId, Failure> {
    match u64::try_from(offset).map(QueueOffset) {
        Ok(offset) if cx.broker.topics.bounds(queue.topic.as_str(), queue.id).contains(&offset) => {
            Ok(LeaseId { offset, since: Timestamp(receipt.pop_time) })
        }
        _ => Err(Failure::new(
            ResponseCode::NO_MESSAGE,
            format_args!("{queue} has no message at offset {offset}"),
        )),
    }
}

fn invisible(millis: i64) -> Result<Duration, Failure> {
    Ok(Duration::from_millis(unsigned("invisibleTime", millis)?))
}

fn conclude(popped: Polled<PopBatch>, fields: ReplyFields, answer: &mut Answer<'_>) -> Handled {
    match popped {
        Polled::Ready(batch) => {
            answer.when_confirmed(batch, |batch, answer| reply(batch, fields, answer))
        }
        Polled::Held(held) => {
            answer.after(held.woken(), |run_again, answer| conclude(run_again?()?, fields, answer))
        }
    }
}

fn reply(
    PopBatch { topic, queues, unread }: PopBatch,
    fields: ReplyFields,
    answer: &mut Answer<'_>,
) -> Handled {
    let ReplyFields { invisible_time_millis, revive_qid, broker_name } = &fields;
    let mut lists = PopOffsets::default();
    let mut body = Vec::new();
    let mut pop_time = 0;
    for PoppedQueue { queue, messages } in &queues {
        let retry = u8::from(queue.topic != topic);
        let queue_id = queue.id.cast_signed();
        let offset_of = |record: &Record| record.queue_offset().0.cast_signed();
        let start_offset = offset_of(&messages[0].0);
        let offsets = messages.iter().map(|(record, _)| offset_of(record));
        lists.add_queue(retry, queue_id, start_offset, offsets);
        for (record, lease) in messages {
            pop_time = lease.since.0;
            if lease.repeats > 0 {
                let repeats = lease.repeats.try_into().unwrap_or(i32::MAX);
                lists.add_order_count(retry, queue_id, offset_of(record), repeats);
            }
            let receipt = Receipt {
                start_offset,
                pop_time,
                invisible_time_millis: *invisible_time_millis,
                revive_qid: *revive_qid,
                retry,
                broker_name,
                queue_id,
                offset: Some(offset_of(record)),
            };
            body.push(as_delivered(record, topic.as_str(), &receipt));
        }
    }
    let lists = lists.reply();
    let header = PopReply {
        pop_time,
        invisible_time_millis: *invisible_time_millis,
        revive_qid: *revive_qid,
        rest_num: unread.cast_signed(),
        start_offset_info: lists.start_offset_info.or(Some("")),
        msg_offset_info: lists.msg_offset_info.or(Some("")),
        ..lists
    };
    let reply = if body.is_empty() {
        Reply::error(ResponseCode::POLLING_TIMEOUT, "NO_MESSAGE_IN_QUEUE")
    } else {
        Reply::success().remark("FOUND")
    };
    answer.send(reply.fields(header).body(Slices(body.iter())))
}

/// A retry goes under the name of the popped `topic`, so it must bring its receipt along.
fn as_delivered(record: &Record, topic: &str, receipt: &Receipt<'_>) -> Bytes {
    if receipt.retry != 0 {
        let mut text = record.properties().to_owned();
        properties::push(&mut text, property::POP_RECEIPT, &receipt.to_string());
        // If its properties are full it keeps its own topic, from which clients make the receipt.
        if let Ok(renamed) = record.readdressed(topic, record.queue_id(), &text) {
            return renamed;
        }
    }
    record.bytes().clone()
}
