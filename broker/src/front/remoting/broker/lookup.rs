//! Messages by key and by offset id.

use graymq_commitlog::Record;
use graymq_remoting::frame::Slices;
use graymq_remoting::messages::{QueryMessageReply, QueryMessageRequest, ViewMessageRequest};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::Link;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::unsigned;
use crate::model::{LogPosition, excerpt};

/// How many messages a query by unique key may find, whatever it asks for, as on Apache.
const UNIQUE_KEY_MATCHES: usize = 32;

impl Link<'_> {
    pub(super) fn query_message(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let header: QueryMessageRequest = request.header()?;
        if header.index_type == Some("T") {
            return Err(Error::invalid("messages are indexed by key and by id, not by tag").into());
        }
        let by_id = header.unique_key || header.index_type == Some("U");
        let limit = if by_id { UNIQUE_KEY_MATCHES } else { unsigned("maxNum", header.max_num)? };
        let store_times = header.begin_timestamp..=header.end_timestamp;
        let records = self.broker.records_by_key(header.topic, header.key, store_times, limit)?;
        // A message is indexed as it is stored, so the index is always up to date.
        let index = QueryMessageReply {
            index_last_update_timestamp: self.broker.now().wall.0,
            index_last_update_position: self.broker.log_end().0.cast_signed(),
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

    pub(super) fn view_message(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let header: ViewMessageRequest = request.header()?;
        let record = self
            .broker
            .record_by_position(LogPosition(unsigned("offset", header.log_position)?))?;
        answer.send(Reply::success().body(record.bytes()))
    }
}
