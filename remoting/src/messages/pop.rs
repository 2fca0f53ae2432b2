//! POP, in which the broker shares out messages and hides each until it is acknowledged or its time is up.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{MessageModel, MessageQueue, ParseError, header, wire_enum};

/// The `revive_qid` that marks an ordered pop.
pub const ORDERED_REVIVE_QID: i32 = 999;

header! {
    /// Takes messages. The reply is a [`PopReply`], or code 210 if none came within `poll_time_millis`.
    struct PopRequest<'a> for POP_MESSAGE {
        consumer_group: &'a str = "consumerGroup",
        topic: &'a str = "topic",
        /// -1 for all queues.
        queue_id: i32 = "queueId" or 0,
        max_msg_nums: i32 = "maxMsgNums" or 0,
        invisible_time_millis: i64 = "invisibleTime" or 0,
        poll_time_millis: i64 = "pollTime" or 0,
        /// When the client made the request, by its own clock; 0 if it does not say.
        born_time: i64 = "bornTime" or 0,
        /// Where a new group starts: 0 at the first message, 1 at the end.
        init_mode: i32 = "initMode" or 0,
        expression_type: Option<&'a str> = "expType",
        expression: Option<&'a str> = "exp",
        order: bool = "order" or false,
        attempt_id: Option<&'a str> = "attemptId",
    }

    /// The reply to a [`PopRequest`]. The body is [`records`](super::records).
    struct PopReply<'a> {
        pop_time: i64 = "popTime" or 0,
        invisible_time_millis: i64 = "invisibleTime" or 0,
        revive_qid: i32 = "reviveQid" or 0,
        /// How many messages are left.
        rest_num: i64 = "restNum" or 0,
        start_offset_info: Option<&'a str> = "startOffsetInfo",
        msg_offset_info: Option<&'a str> = "msgOffsetInfo",
        order_count_info: Option<&'a str> = "orderCountInfo",
    }

    /// Acknowledges one popped message.
    struct AckRequest<'a> for ACK_MESSAGE {
        consumer_group: &'a str = "consumerGroup",
        /// The retry topic, if the message came from there.
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        offset: i64 = "offset",
        /// A [`Receipt`].
        receipt: &'a str = "extraInfo",
    }

    /// Hides a popped message for a new length of time, which is also how a failure is reported.
    struct ChangeInvisibleRequest<'a> for CHANGE_MESSAGE_INVISIBLETIME {
        consumer_group: &'a str = "consumerGroup",
        /// The retry topic, if the message came from there.
        topic: &'a str = "topic",
        queue_id: i32 = "queueId",
        offset: i64 = "offset",
        /// A [`Receipt`].
        receipt: &'a str = "extraInfo",
        invisible_time_millis: i64 = "invisibleTime",
    }

    /// The reply to a [`ChangeInvisibleRequest`], from which the client makes its next receipt.
    struct ChangeInvisibleReply {
        pop_time: i64 = "popTime" or 0,
        invisible_time_millis: i64 = "invisibleTime" or 0,
        revive_qid: i32 = "reviveQid" or 0,
    }
}

wire_enum! {
    /// How a group reads a topic.
    RequestMode {
        #[default]
        Pull = "PULL" / 0,
        Pop = "POP" / 1,
    }
}

/// The body of `QUERY_ASSIGNMENT` (400), by which a consumer asks the broker for its queues.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct QueryAssignment {
    /// The topic.
    pub topic: String,
    /// The group.
    pub consumer_group: String,
    /// The member that asks.
    pub client_id: String,
    /// Whether members share the queues.
    #[serde(default)]
    pub message_model: MessageModel,
    /// `AVG` or `AVG_BY_CIRCLE`.
    #[serde(default)]
    pub strategy_name: String,
}

/// The body of the reply to `QUERY_ASSIGNMENT` (400).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Assignments {
    /// `None` keeps the member's present queues, and an empty list takes them away.
    #[serde(rename = "messageQueueAssignments", skip_serializing_if = "Option::is_none")]
    pub assignments: Option<Vec<Assignment>>,
}

/// One of a member's queues.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Assignment {
    /// The queue; for POP, id -1 stands for all of a broker's.
    pub message_queue: MessageQueue,
    /// How to read it.
    #[serde(default)]
    pub mode: RequestMode,
}

/// The body of `SET_MESSAGE_REQUEST_MODE` (401).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SetRequestMode {
    /// The topic.
    pub topic: String,
    /// The group.
    pub consumer_group: String,
    /// How the group is to read the topic.
    #[serde(default)]
    pub mode: RequestMode,
    /// How many other members' queues each member also pops; 0 or less for all.
    #[serde(default)]
    pub pop_share_queue_num: i32,
}

/// The body of the reply to `GET_ALL_MESSAGE_REQUEST_MODE` (402).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RequestModes {
    /// Every mode that has been set, by topic and then by group.
    #[serde(rename = "messageRequestModeMap")]
    pub by_topic: BTreeMap<String, BTreeMap<String, SetRequestMode>>,
}

/// The body of `BATCH_ACK_MESSAGE` (200151).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BatchAck {
    /// The broker that was popped.
    pub broker_name: String,
    /// One entry for each queue of each pop.
    pub acks: Vec<AckSet>,
}

/// Acknowledged messages from one queue of one pop. The fields that it shares with a [`Receipt`] mean the same.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct AckSet {
    /// The group.
    #[serde(rename = "c", alias = "consumerGroup")]
    pub consumer_group: String,
    /// The topic that was popped, even for a retry.
    #[serde(rename = "t", alias = "topic")]
    pub topic: String,
    /// Which topic the messages came from.
    #[serde(rename = "r", alias = "retry")]
    pub retry: u8,
    /// The offset of the lowest bit.
    #[serde(default, rename = "so", alias = "startOffset")]
    pub start_offset: i64,
    /// The queue.
    #[serde(default, rename = "q", alias = "queueId")]
    pub queue_id: i32,
    /// As in the pop's reply.
    #[serde(default, rename = "rq", alias = "reviveQueueId")]
    pub revive_qid: i32,
    /// As in the pop's reply.
    #[serde(default, rename = "pt", alias = "popTime")]
    pub pop_time: i64,
    /// As in the pop's reply.
    #[serde(default, rename = "it", alias = "invisibleTime")]
    pub invisible_time_millis: i64,
    /// A bit for each offset, lowest first.
    #[serde(
        rename = "b",
        alias = "bitSet",
        serialize_with = "write_base64",
        deserialize_with = "read_base64"
    )]
    pub bits: Vec<u8>,
}

impl AckSet {
    /// The acknowledged offsets, rising.
    pub fn offsets(&self) -> impl Iterator<Item = i64> {
        let set = (0..self.bits.len() * 8).filter(|bit| self.bits[bit / 8] >> (bit % 8) & 1 == 1);
        set.map_while(|bit| self.start_offset.checked_add(bit as i64))
    }
}

fn write_base64<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&STANDARD.encode(bytes))
}

fn read_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u8>, D::Error> {
    STANDARD.decode(String::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

/// Proof of a pop: the `POP_CK` property of a message and the `extraInfo` of its acknowledgement.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Receipt<'a> {
    /// The first offset that the pop took from this queue.
    pub start_offset: i64,
    /// As in the pop's reply.
    pub pop_time: i64,
    /// As in the pop's reply.
    pub invisible_time_millis: i64,
    /// As in the pop's reply.
    pub revive_qid: i32,
    /// 0 for the topic itself, 1 for `%RETRY%<group>_<topic>`, 2 for `%RETRY%<group>+<topic>`.
    pub retry: u8,
    /// The broker that was popped.
    pub broker_name: &'a str,
    /// The queue.
    pub queue_id: i32,
    /// The message's own offset, which the short form of a receipt leaves out.
    pub offset: Option<i64>,
}

impl<'a> Receipt<'a> {
    /// Reads a receipt.
    pub fn parse(text: &'a str) -> Result<Self, ParseError> {
        let mut words = text.split(' ');
        let mut parse = || {
            Some(Self {
                start_offset: words.next()?.parse().ok()?,
                pop_time: words.next()?.parse().ok()?,
                invisible_time_millis: words.next()?.parse().ok()?,
                revive_qid: words.next()?.parse().ok()?,
                retry: words.next()?.parse().ok()?,
                broker_name: words.next()?,
                queue_id: words.next()?.parse().ok()?,
                offset: words.next().map(str::parse).transpose().ok()?,
            })
        };
        parse().ok_or_else(|| ParseError::new(text, "a POP receipt"))
    }
}

impl fmt::Display for Receipt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            start_offset,
            pop_time,
            invisible_time_millis,
            revive_qid,
            retry,
            broker_name,
            queue_id,
            ..
        } = self;
        write!(
            f,
            "{start_offset} {pop_time} {invisible_time_millis} {revive_qid} {retry} {broker_name} {queue_id}"
        )?;
        self.offset.map_or(Ok(()), |offset| write!(f, " {offset}"))
    }
}

/// Builds the lists of a [`PopReply`]. `retry` is as in a [`Receipt`].
#[doc(hidden)]
#[derive(Debug, Clone, Default)]
pub struct PopOffsets {
    starts: String,
    offsets: String,
    order_counts: String,
}

impl PopOffsets {
    /// Lists the messages taken from one queue. Java throws if a queue is listed twice, or has messages and is not listed.
    pub fn add_queue(
        &mut self,
        retry: u8,
        queue_id: i32,
        start_offset: i64,
        offsets: impl IntoIterator<Item = i64>,
    ) {
        add_entry(&mut self.starts, format_args!("{retry} {queue_id} {start_offset}"));
        let offsets: Vec<_> = offsets.into_iter().map(|offset| offset.to_string()).collect();
        add_entry(&mut self.offsets, format_args!("{retry} {queue_id} {}", offsets.join(",")));
    }

    /// Says how often a message of an ordered pop has been delivered before.
    pub fn add_order_count(&mut self, retry: u8, queue_id: i32, offset: i64, retries: i32) {
        add_entry(&mut self.order_counts, format_args!("{retry} qo{queue_id}%{offset} {retries}"));
    }

    /// A reply that holds the lists, for the caller to complete.
    pub fn reply(&self) -> PopReply<'_> {
        let [start_offset_info, msg_offset_info, order_count_info] =
            [&self.starts, &self.offsets, &self.order_counts]
                .map(|list| (!list.is_empty()).then_some(list.as_str()));
        PopReply { start_offset_info, msg_offset_info, order_count_info, ..PopReply::default() }
    }
}

fn add_entry(list: &mut String, entry: fmt::Arguments<'_>) {
    let separator = if list.is_empty() { "" } else { ";" };
    // Writing numbers to a string cannot fail.
    _ = write!(list, "{separator}{entry}");
}
