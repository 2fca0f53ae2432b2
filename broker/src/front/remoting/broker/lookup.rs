//! Messages by key and by offset id.

use graymq_commitlog::Record;
use graymq_remoting::frame::Slices;
use graymq_remoting::messages::{QueryMessageReply, QueryMessageRequest, ViewMessageRequest};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::context::RequestContext;
use crate::admission::Operation;
use crate::core::destination_of;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::unsigned;
use crate::model::{LogPosition, excerpt};

/// How many messages a query by unique key may find, whatever it asks for, as on Apache.
const UNIQUE_KEY_MATCHES: usize = 32;
/// The most messages that any key query returns, as on Apache.
const MAX_KEY_MATCHES: usize = 64;
/// The most bytes that it returns, so that the answer fits one frame.
const MAX_KEY_MATCH_BYTES: usize = 15 * 1024 * 1024;

pub(super) fn query_message(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: QueryMessageRequest = request.header()?;
    cx.admission.check(Operation::Read { topic: header.topic })?;
    if header.index_type == Some("T") {
        return Err(Error::invalid("messages are indexed by key and by id, not by tag").into());
    }
    let by_id = header.unique_key || header.index_type == Some("U");
    let limit = if by_id { UNIQUE_KEY_MATCHES } else { unsigned("maxNum", header.max_num)? };
    let store_times = header.begin_timestamp..=header.end_timestamp;
    let newest = cx.broker.messages.find_by_key(
        header.topic,
        header.key,
        store_times,
        limit.min(MAX_KEY_MATCHES),
    )?;
    let mut records = fitting_one_frame(newest);
    // As on Apache, the oldest of them comes first.
    records.reverse();
    // A message is indexed as it is stored, so the index is always up to date.
    let index = QueryMessageReply {
        index_last_update_timestamp: cx.broker.clock.wall().0,
        index_last_update_position: cx.broker.messages.end().0.cast_signed(),
    };
    if records.is_empty() {
        let cause = format_args!(
            "topic {} has no message with key {} in that time",
            excerpt(header.topic),
            excerpt(header.key)
        );
        return answer.send(Reply::error(ResponseCode::QUERY_NOT_FOUND, cause).fields(index));
    }
    answer.send(Reply::success().fields(index).body(Slices(records.iter().map(Record::bytes))))
}

pub(super) fn view_message(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: ViewMessageRequest = request.header()?;
    let record =
        cx.broker.messages.read_at(LogPosition(unsigned("offset", header.log_position)?))?;
    cx.admission.check(Operation::Read { topic: destination_of(&record).0 })?;
    answer.send(Reply::success().body(record.bytes()))
}

/// The first record, and those after it for which there is room.
fn fitting_one_frame(mut records: Vec<Record>) -> Vec<Record> {
    let mut bytes = 0;
    let fitting = records.iter().take_while(|record| {
        bytes += record.bytes().len();
        bytes <= MAX_KEY_MATCH_BYTES
    });
    records.truncate(fitting.count().max(1));
    records
}
