//! Sending a message, sending one back for a retry, and recalling one that waits on a timer.

use std::fmt;
use std::str::FromStr;

use base64::Engine;
use base64::engine::general_purpose::{URL_SAFE, URL_SAFE_NO_PAD};

use super::{AUTO_CREATE_TEMPLATE, ParseError, header};
use crate::RequestCode;
use crate::frame::{FieldWriter, RequestHeader, ToFields};

header! {
    /// A send: codes 10 and 324 with the long names, and 310, 320 and 325 with the letters. It reads both and writes
    /// the letters; [`LongSendRequest`] writes the others. The body is the message, or a [batch](super::batch).
    struct SendRequest<'a> for SEND_MESSAGE_V2 {
        producer_group: &'a str = "a" | "producerGroup" or "",
        topic: &'a str = "b" | "topic",
        /// The template to create the topic from, if it does not exist.
        default_topic: &'a str = "c" | "defaultTopic" or AUTO_CREATE_TEMPLATE,
        default_topic_queue_nums: i32 = "d" | "defaultTopicQueueNums" or 4,
        /// Negative for any queue.
        queue_id: i32 = "e" | "queueId",
        sys_flag: i32 = "f" | "sysFlag",
        born_timestamp: i64 = "g" | "bornTimestamp",
        /// The application's own flag.
        flag: i32 = "h" | "flag",
        /// See [`properties`](super::properties).
        properties: &'a str = "i" | "properties" or "",
        reconsume_times: i32 = "j" | "reconsumeTimes" or 0,
        unit_mode: bool = "k" | "unitMode" or false,
        max_reconsume_times: Option<i32> = "l" | "maxReconsumeTimes",
        /// This and not the code marks a batch: C++ sends its batches as 310.
        batch: bool = "m" | "batch" or false,
        broker_name: Option<&'a str> = "n" | "bname",
    }

    /// The reply to a send that was stored.
    struct SendReply<'a> {
        /// The [`OffsetId`](super::OffsetId), or those of a batch joined by commas.
        msg_id: &'a str = "msgId",
        queue_id: i32 = "queueId",
        /// That of the first message.
        queue_offset: i64 = "queueOffset",
        transaction_id: Option<&'a str> = "transactionId",
        /// A [`RecallHandle`], for a message with a timer.
        recall_handle: Option<&'a str> = "recallHandle",
        region: &'a str = "MSG_REGION" or "DefaultRegion",
        /// Go and C++ trace a send only if this is set.
        trace_on: bool = "TRACE_ON" or true,
    }

    /// A consumer hands a message back, to get it again later.
    struct SendBackRequest<'a> for CONSUMER_SEND_MSG_BACK {
        /// Where the record is in the log.
        log_position: i64 = "offset",
        group: &'a str = "group",
        /// 0 leaves the delay to the broker, and a negative level asks for the dead-letter topic.
        delay_level: i32 = "delayLevel",
        origin_msg_id: Option<&'a str> = "originMsgId",
        origin_topic: Option<&'a str> = "originTopic",
        max_reconsume_times: Option<i32> = "maxReconsumeTimes",
        unit_mode: bool = "unitMode" or false,
    }

    /// Withdraws a message whose timer has not run out.
    struct RecallRequest<'a> for RECALL_MESSAGE {
        producer_group: Option<&'a str> = "producerGroup",
        topic: &'a str = "topic",
        /// A [`RecallHandle`].
        recall_handle: &'a str = "recallHandle",
    }

    /// The reply to a [`RecallRequest`].
    struct RecallReply<'a> {
        /// The message's `UNIQ_KEY`.
        msg_id: &'a str = "msgId",
    }
}

/// Writes a send with the long field names, as Go does.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct LongSendRequest<'a>(pub SendRequest<'a>);

impl ToFields for LongSendRequest<'_> {
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        let send = &self.0;
        out.field("producerGroup", send.producer_group);
        out.field("topic", send.topic);
        out.field("defaultTopic", send.default_topic);
        out.field("defaultTopicQueueNums", send.default_topic_queue_nums);
        out.field("queueId", send.queue_id);
        out.field("sysFlag", send.sys_flag);
        out.field("bornTimestamp", send.born_timestamp);
        out.field("flag", send.flag);
        out.field("properties", send.properties);
        out.field("reconsumeTimes", send.reconsume_times);
        out.field("unitMode", send.unit_mode);
        out.field("maxReconsumeTimes", send.max_reconsume_times);
        out.field("batch", send.batch);
        out.field("bname", send.broker_name);
    }
}

impl RequestHeader for LongSendRequest<'_> {
    const CODE: RequestCode = RequestCode::SEND_MESSAGE;
}

/// Names a message that waits on a timer. Java decodes the text to find the broker, so its form is fixed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecallHandle {
    /// The topic that the message was sent to.
    pub topic: String,
    /// The broker that holds it.
    pub broker_name: String,
    /// When it is to be delivered.
    pub due_timestamp: i64,
    /// Its `UNIQ_KEY`.
    pub unique_key: String,
}

impl fmt::Display for RecallHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { topic, broker_name, due_timestamp, unique_key } = self;
        f.write_str(
            &URL_SAFE.encode(format!("v1 {topic} {broker_name} {due_timestamp} {unique_key}")),
        )
    }
}

impl FromStr for RecallHandle {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let parse = || {
            let plain =
                String::from_utf8(URL_SAFE_NO_PAD.decode(text.trim_end_matches('=')).ok()?).ok()?;
            let mut words = plain.strip_prefix("v1 ")?.splitn(4, ' ');
            Some(Self {
                topic: words.next()?.to_owned(),
                broker_name: words.next()?.to_owned(),
                due_timestamp: words.next()?.parse().ok()?,
                unique_key: words.next()?.to_owned(),
            })
        };
        parse().ok_or_else(|| ParseError::new(text, "a recall handle"))
    }
}
