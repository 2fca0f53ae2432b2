//! Who is connected, what they subscribe to, and which queues they have locked.

use serde::{Deserialize, Serialize};

use super::{MessageQueue, header, wire_enum};

/// The body of a heartbeat (34).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    /// Names the client in member lists and locks.
    #[serde(rename = "clientID")]
    pub client_id: String,
    /// The producer groups that it belongs to.
    #[serde(default, rename = "producerDataSet")]
    pub producers: Vec<ProducerData>,
    /// The consumer groups that it belongs to.
    #[serde(default, rename = "consumerDataSet")]
    pub consumers: Vec<ConsumerData>,
    /// The consumers list no subscriptions, and mean those of their last full heartbeat.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_sub: bool,
    /// The lane that the whole client asks for. A boolean reads as `true` or `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gray_flag: Option<String>,
}

/// A producer group in a [`Heartbeat`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ProducerData {
    /// The group.
    pub group_name: String,
}

/// A consumer group in a [`Heartbeat`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ConsumerData {
    /// The group.
    pub group_name: String,
    /// How the consumer gets its messages.
    #[serde(default)]
    pub consume_type: ConsumeType,
    /// Whether members share the queues.
    #[serde(default)]
    pub message_model: MessageModel,
    /// Where it starts when the group has no offset.
    #[serde(default)]
    pub consume_from_where: ConsumeFromWhere,
    /// One entry for each topic.
    #[serde(default, rename = "subscriptionDataSet")]
    pub subscriptions: Vec<Subscription>,
    /// A routing mode that only Alibaba's cloud uses.
    #[serde(default)]
    pub unit_mode: bool,
    /// The lane that this consumer asks for. A boolean reads as `true` or `false`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gray_flag: Option<String>,
}

/// What a consumer wants from one topic.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subscription {
    /// The topic.
    pub topic: String,
    /// The expression: tags joined by `||`, or SQL92. `*` and empty text take everything.
    #[serde(default)]
    pub sub_string: String,
    /// `TAG` or `SQL92`. Go and C++ may leave it empty, which means `TAG`.
    #[serde(default)]
    pub expression_type: String,
    /// Rises with each change: milliseconds in Java and C++, nanoseconds in Go.
    #[serde(default)]
    pub sub_version: i64,
    /// The tags as the client split them.
    #[serde(default)]
    pub tags_set: Vec<String>,
    /// Their hashes, which Go and C++ get wrong and Go does not keep within 32 bits. Go by `sub_string` instead.
    #[serde(default)]
    pub code_set: Vec<i64>,
    /// Whether the filter is a Java class.
    #[serde(default)]
    pub class_filter_mode: bool,
}

wire_enum! {
    /// How a consumer gets its messages.
    ConsumeType {
        Pull = "CONSUME_ACTIVELY" | "PULL" / 0,
        #[default]
        Push = "CONSUME_PASSIVELY" / 1,
        Pop = "CONSUME_POP" | "POP" / 2,
    }

    /// Whether the members of a group share its messages or each get all of them.
    MessageModel {
        Broadcasting = "BROADCASTING" / 0,
        #[default]
        Clustering = "CLUSTERING" / 1,
    }

    /// Where a consumer starts when its group has no offset. The retired names read as the last offset, as clients
    /// treat them.
    ConsumeFromWhere {
        #[default]
        LastOffset = "CONSUME_FROM_LAST_OFFSET" / 0,
        FirstOffset = "CONSUME_FROM_FIRST_OFFSET" / 4,
        Timestamp = "CONSUME_FROM_TIMESTAMP" / 5,
    }
}

header! {
    /// A client leaves a group. Go never sends it and only disconnects.
    struct UnregisterClientRequest<'a> for UNREGISTER_CLIENT {
        client_id: &'a str = "clientID" or "",
        producer_group: Option<&'a str> = "producerGroup",
        consumer_group: Option<&'a str> = "consumerGroup",
    }

    /// Asks for a group's members; the reply's body is a [`ConsumerList`].
    struct ConsumerListRequest<'a> for GET_CONSUMER_LIST_BY_GROUP {
        consumer_group: &'a str = "consumerGroup",
    }
}

/// The members of a group, from which each works out its share of the queues.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ConsumerList {
    /// Their client ids.
    pub consumer_id_list: Vec<String>,
}

/// The body of a request to lock (41) or unlock (42) queues.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LockQueues {
    /// The group that the locks are within.
    pub consumer_group: String,
    /// Their holder.
    pub client_id: String,
    /// The queues.
    #[serde(default, rename = "mqSet")]
    pub queues: Vec<MessageQueue>,
}

/// The body of the reply to `LOCK_BATCH_MQ` (41).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LockedQueues {
    /// Those of the queues that the client now holds.
    #[serde(default, rename = "lockOKMQSet")]
    pub queues: Vec<MessageQueue>,
}

/// The body of `CHECK_CLIENT_CONFIG` (46), by which Java asks on start whether the broker can
/// filter by an expression.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckClientConfig {
    /// The client.
    #[serde(default)]
    pub client_id: String,
    /// Its group.
    #[serde(default)]
    pub group: String,
    /// The subscription to check.
    #[serde(rename = "subscriptionData")]
    pub subscription: Subscription,
}
