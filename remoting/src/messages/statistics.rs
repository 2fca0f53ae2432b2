//! What admin tools are told of a broker's traffic and of what its queues hold.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MessageQueue, Subscription, header};
use crate::fastjson;

header! {
    /// Asks for one counter; the reply's body is a [`BrokerStats`].
    struct BrokerStatsRequest<'a> for VIEW_BROKER_STATS_DATA {
        /// Such as `TOPIC_PUT_NUMS` or `GROUP_GET_NUMS`.
        stats_name: &'a str = "statsName",
        /// A topic, `topic@group` or the cluster's name, as the counter requires.
        stats_key: &'a str = "statsKey",
    }

    /// Asks for a stretch of a queue's index; the reply's body is a [`QueueIndex`].
    struct QueueIndexRequest<'a> for QUERY_CONSUME_QUEUE {
        topic: &'a str = "topic",
        queue_id: i32 = "queueId" or 0,
        /// The first offset.
        index: i64 = "index" or 0,
        count: i32 = "count" or 0,
        /// The group whose filter is to be tried on each entry.
        consumer_group: Option<&'a str> = "consumerGroup",
    }

    /// The fields of the reply to `GET_BROKER_CONFIG` (26), whose body is `key=value` lines.
    struct BrokerConfigReply<'a> {
        /// A [`DataVersion`](super::DataVersion) as JSON.
        version: &'a str = "version",
    }
}

/// The body of the reply to `VIEW_BROKER_STATS_DATA` (315).
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BrokerStats {
    /// The last day.
    pub stats_day: StatsItem,
    /// The last hour.
    pub stats_hour: StatsItem,
    /// The last minute.
    pub stats_minute: StatsItem,
}

/// How much a counter rose in some time.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StatsItem {
    /// For each request.
    pub avgpt: f64,
    /// In all.
    pub sum: i64,
    /// For each second.
    pub tps: f64,
}

/// The body of the reply to `GET_TOPIC_STATS_INFO` (202).
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicStats {
    /// What each queue holds.
    #[serde(serialize_with = "fastjson::object_keys")]
    pub offset_table: BTreeMap<MessageQueue, QueueStats>,
    /// Messages stored per second.
    pub topic_put_tps: f64,
}

/// What one queue holds.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueStats {
    /// The store time of its last message, or 0.
    pub last_update_timestamp: i64,
    /// The offset that its next message gets.
    pub max_offset: i64,
    /// The offset of its oldest message.
    pub min_offset: i64,
}

/// The body of the reply to `QUERY_CONSUME_QUEUE` (321).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueIndex {
    /// The offset that the queue's next message gets.
    pub max_queue_index: i64,
    /// The offset of its oldest message.
    pub min_queue_index: i64,
    /// The entries asked for.
    pub queue_data: Vec<IndexEntry>,
    /// The subscription of the group that was named, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription_data: Option<Subscription>,
}

/// An entry of a [`QueueIndex`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct IndexEntry {
    /// Whether the subscription's filter admits the tag's hash.
    pub eval: bool,
    /// The record's position in the log.
    pub physic_offset: i64,
    /// The record's size.
    pub physic_size: i32,
    /// The hash of its tag.
    pub tags_code: i64,
}
