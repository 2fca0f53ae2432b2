//! What admin tools are told of the connected clients.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize, Serializer};

use super::{ConsumeFromWhere, ConsumeType, MessageModel, MessageQueue, Subscription, header};
use crate::{Language, fastjson};

header! {
    /// Asks for a group's members; the reply's body is a [`ConsumerConnections`].
    struct ConsumerConnectionsRequest<'a> for GET_CONSUMER_CONNECTION_LIST {
        consumer_group: &'a str = "consumerGroup",
    }

    /// Asks for a producer group's clients; the reply's body is a [`ProducerConnections`].
    struct ProducerConnectionsRequest<'a> for GET_PRODUCER_CONNECTION_LIST {
        producer_group: &'a str = "producerGroup",
    }

    /// Names a group and a topic, to get its [`GroupSubscription`] (345) or [`TimeSpans`](super::TimeSpans) (303).
    struct GroupTopicRequest<'a> {
        group: &'a str = "group",
        topic: &'a str = "topic" or "",
    }
}

/// One client's connection.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClientConnection {
    /// Its end of the connection, as `ip:port`.
    pub client_addr: String,
    /// Its id.
    pub client_id: String,
    /// Its language.
    pub language: Language,
    /// Its version, as an index into Apache's list of releases. Tools fail on a negative one.
    pub version: i32,
}

/// The body of the reply to `GET_CONSUMER_CONNECTION_LIST` (203).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerConnections {
    /// The members.
    pub connection_set: Vec<ClientConnection>,
    /// Where they start when the group has no offset.
    pub consume_from_where: ConsumeFromWhere,
    /// How they get their messages.
    pub consume_type: ConsumeType,
    /// Whether they share the queues.
    pub message_model: MessageModel,
    /// Their subscriptions by topic.
    pub subscription_table: BTreeMap<String, Subscription>,
}

/// The body of the reply to `GET_PRODUCER_CONNECTION_LIST` (204).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProducerConnections {
    /// The clients.
    pub connection_set: Vec<ClientConnection>,
}

/// The body of the reply to `GET_ALL_PRODUCER_INFO` (328).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ProducerTable {
    /// The clients of each producer group.
    pub data: BTreeMap<String, Vec<ProducerInfo>>,
}

/// A client in a [`ProducerTable`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ProducerInfo {
    /// Its id.
    pub client_id: String,
    /// Its language.
    pub language: Language,
    /// The time of its last heartbeat.
    pub last_update_timestamp: i64,
    /// Its end of the connection, as `ip:port`.
    #[serde(rename = "remoteIP")]
    pub remote_ip: String,
    /// Its version.
    pub version: i32,
}

/// The body of the reply to `QUERY_SUBSCRIPTION_BY_CONSUMER` (345).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupSubscription {
    /// The group.
    pub group: String,
    /// What its members take from the topic, if any of them subscribes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub subscription_data: Option<Subscription>,
    /// The topic.
    pub topic: String,
}

/// The body of the reply to `INVOKE_BROKER_TO_GET_CONSUMER_STATUS` (223).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberOffsets {
    /// The offsets that each member holds, by its id.
    #[serde(serialize_with = "tables_with_object_keys")]
    pub consumer_table: BTreeMap<String, BTreeMap<MessageQueue, i64>>,
}

fn tables_with_object_keys<S: Serializer>(
    tables: &BTreeMap<String, BTreeMap<MessageQueue, i64>>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    struct Table<'a>(&'a BTreeMap<MessageQueue, i64>);

    impl Serialize for Table<'_> {
        fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            fastjson::object_keys(self.0, serializer)
        }
    }

    serializer.collect_map(tables.iter().map(|(client, table)| (client, Table(table))))
}
