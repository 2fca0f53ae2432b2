//! What admin tools are told of how far groups have got.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MessageQueue, header};
use crate::fastjson;

header! {
    /// Asks how far a group has got; the reply's body is a [`ConsumeStats`].
    struct ConsumeStatsRequest<'a> for GET_CONSUME_STATS {
        consumer_group: &'a str = "consumerGroup",
        /// The one topic to report.
        topic: Option<&'a str> = "topic",
        /// The topics to report, joined by `;`, whether or not the group subscribes to them.
        topic_list: Option<&'a str> = "topicList",
    }

    /// Asks how far every group has got; the reply's body is a [`BrokerConsumeStats`].
    struct BrokerConsumeStatsRequest for GET_BROKER_CONSUME_STATS {
        /// Only on topics that are marked as ordered.
        is_order: bool = "isOrder" or false,
    }

    /// Gives one group the offsets of another.
    struct CloneOffsetsRequest<'a> for CLONE_GROUP_OFFSET {
        src_group: &'a str = "srcGroup",
        dest_group: &'a str = "destGroup",
        /// The one topic to copy.
        topic: Option<&'a str> = "topic",
        /// Also topics that the source's present members do not subscribe to.
        offline: bool = "offline" or false,
    }
}

/// The body of the reply to `GET_CONSUME_STATS` (208).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumeStats {
    /// Messages served per second.
    pub consume_tps: f64,
    /// The progress on each queue.
    #[serde(serialize_with = "fastjson::object_keys")]
    pub offset_table: BTreeMap<MessageQueue, QueueProgress>,
}

/// A group's progress on one queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueProgress {
    /// The queue's end.
    pub broker_offset: i64,
    /// The group's offset, or 0.
    pub consumer_offset: i64,
    /// The store time of the message before that offset, or 0.
    pub last_timestamp: i64,
    /// How far the group has been served.
    pub pull_offset: i64,
}

/// The body of the reply to `GET_BROKER_CONSUME_STATS` (317).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BrokerConsumeStats {
    /// The broker's address.
    pub broker_addr: String,
    /// For each group, a map from its name to its progress on each topic.
    pub consume_stats_list: Vec<BTreeMap<String, Vec<ConsumeStats>>>,
    /// How many offsets all groups are behind.
    pub total_diff: i64,
    /// How many of those they have been served.
    pub total_inflight_diff: i64,
}

/// The body of the reply to `QUERY_CONSUME_TIME_SPAN` (303).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TimeSpans {
    /// One for each queue.
    pub consume_time_span_set: Vec<TimeSpan>,
}

/// A group's progress on one queue in store times, each -1 if there is no such message.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TimeSpan {
    /// Of the last consumed message, or of the first if none has been.
    pub consume_time_stamp: i64,
    /// The age of the next message to consume, or 0.
    pub delay_time: i64,
    /// Of the last message.
    pub max_time_stamp: i64,
    /// The queue.
    pub message_queue: MessageQueue,
    /// Of the first message.
    pub min_time_stamp: i64,
}

/// The body of the reply to `GET_ALL_CONSUMER_OFFSET` (43).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct AllOffsets {
    /// Offsets by `topic@group` and queue.
    pub offset_table: BTreeMap<String, BTreeMap<i32, i64>>,
}

/// The body of the reply to `GET_ALL_DELAY_OFFSET` (45).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DelayOffsets {
    /// For each delay level, the offset of its next message to deliver.
    pub offset_table: BTreeMap<i32, i64>,
}
