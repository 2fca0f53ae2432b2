//! What admin tools ask of a group's running consumers, by way of a broker.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{MessageQueue, header};
use crate::fastjson;

header! {
    /// Has a broker move a group's offsets; the reply's body is an [`OffsetTable`].
    struct ResetOffsetRequest<'a> for INVOKE_BROKER_TO_RESET_OFFSET {
        topic: &'a str = "topic",
        group: &'a str = "group",
        /// -1 for the end of each queue.
        timestamp: i64 = "timestamp" or 0,
        is_force: bool = "isForce" or false,
        /// The one queue to reset; -1 is the same as none.
        queue_id: Option<i32> = "queueId",
        /// The offset to move that queue to; -1 is the same as none.
        offset: Option<i64> = "offset",
    }

    /// Asks a consumer for its offsets; the reply's body is a [`ConsumerStatus`]. An admin tool sends the same header
    /// to a broker as `INVOKE_BROKER_TO_GET_CONSUMER_STATUS` (223).
    struct ConsumerStatusRequest<'a> for GET_CONSUMER_STATUS_FROM_CLIENT {
        topic: &'a str = "topic",
        group: &'a str = "group",
        /// In `INVOKE_BROKER_TO_GET_CONSUMER_STATUS` (223), the id of the one client to ask.
        client_addr: Option<&'a str> = "clientAddr",
    }

    /// Asks a consumer to describe itself. Relay the reply's body unread: Go's and C++'s are not always JSON.
    struct RunningInfoRequest<'a> for GET_CONSUMER_RUNNING_INFO {
        consumer_group: &'a str = "consumerGroup",
        client_id: &'a str = "clientId",
        jstack_enable: bool = "jstackEnable" or false,
    }

    /// Has a consumer process the record in the body at once; relay the reply's body unread.
    struct ConsumeDirectlyRequest<'a> for CONSUME_MESSAGE_DIRECTLY {
        consumer_group: &'a str = "consumerGroup",
        client_id: Option<&'a str> = "clientId",
        /// An [`OffsetId`](super::OffsetId).
        msg_id: Option<&'a str> = "msgId",
        broker_name: Option<&'a str> = "brokerName",
        topic: Option<&'a str> = "topic",
    }
}

/// Offsets by queue: the body of the reply to `INVOKE_BROKER_TO_RESET_OFFSET` (222).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OffsetTable {
    /// The offsets.
    #[serde(serialize_with = "fastjson::object_keys")]
    pub offset_table: BTreeMap<MessageQueue, i64>,
}

/// The body of the reply to `GET_CONSUMER_STATUS_FROM_CLIENT` (221).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerStatus {
    /// How far the consumer is in each of its queues.
    #[serde(serialize_with = "fastjson::object_keys")]
    pub message_queue_table: BTreeMap<MessageQueue, i64>,
}
