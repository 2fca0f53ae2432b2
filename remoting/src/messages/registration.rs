//! What brokers and admin tools tell a name server.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{BrokerData, TopicTable, header};

header! {
    /// Announces a broker and its topics, and is also its heartbeat. The body is a [`Registration`].
    struct RegisterBrokerRequest<'a> for REGISTER_BROKER {
        cluster_name: &'a str = "clusterName",
        broker_name: &'a str = "brokerName",
        broker_addr: &'a str = "brokerAddr",
        broker_id: i64 = "brokerId",
        ha_server_addr: &'a str = "haServerAddr" or "",
        /// Whether the body has a deflated form, which brokers do not use unless told to.
        compressed: bool = "compressed" or false,
        /// The [`body_crc32`] of the body, or 0 for no check.
        body_crc32: i32 = "bodyCrc32" or 0,
        heartbeat_timeout_millis: Option<i64> = "heartbeatTimeoutMillis",
        enable_acting_master: Option<bool> = "enableActingMaster",
    }

    /// The reply to a registration, which tells a replica where its master is.
    struct RegisterBrokerReply<'a> {
        master_addr: Option<&'a str> = "masterAddr",
        ha_server_addr: Option<&'a str> = "haServerAddr",
    }

    /// Names one broker process: to unregister it (104), to ask whether its [`DataVersion`](super::DataVersion) is the
    /// one registered (322), or as a light heartbeat (904).
    struct BrokerRequest<'a> {
        cluster_name: &'a str = "clusterName",
        broker_name: &'a str = "brokerName",
        broker_addr: &'a str = "brokerAddr",
        /// Only BROKER_HEARTBEAT (904) may leave it out.
        broker_id: Option<i64> = "brokerId",
    }

    /// The reply to `QUERY_DATA_VERSION` (322).
    struct DataVersionReply {
        changed: bool = "changed",
    }

    /// Asks for a broker's master and replicas; the reply's body is a [`MemberGroup`].
    struct MemberGroupRequest<'a> for GET_BROKER_MEMBER_GROUP {
        cluster_name: &'a str = "clusterName" or "",
        broker_name: &'a str = "brokerName",
    }

    /// Clears (205) or restores (327) the write permission of all of a broker's topics.
    struct WritePermRequest<'a> {
        broker_name: &'a str = "brokerName",
    }

    /// The reply to `WIPE_WRITE_PERM_OF_BROKER` (205).
    struct WipeWritePermReply {
        topic_count: i32 = "wipeTopicCount",
    }

    /// The reply to `ADD_WRITE_PERM_OF_BROKER` (327).
    struct AddWritePermReply {
        topic_count: i32 = "addTopicCount",
    }

    /// Asks for a cluster's topics; the reply's body is a [`TopicList`](super::TopicList).
    struct ClusterTopicsRequest<'a> for GET_TOPICS_BY_CLUSTER {
        cluster: &'a str = "cluster",
    }

    /// Stores a setting in a name server.
    struct PutKvRequest<'a> for PUT_KV_CONFIG {
        namespace: &'a str = "namespace",
        key: &'a str = "key",
        value: &'a str = "value",
    }

    /// Names a setting, to get (101) or delete (102) it.
    struct KvRequest<'a> {
        namespace: &'a str = "namespace",
        key: &'a str = "key",
    }

    /// The reply to `GET_KV_CONFIG` (101).
    struct KvReply<'a> {
        value: &'a str = "value",
    }

    /// Asks for all the settings of a namespace; the reply's body is a [`KvTable`].
    struct KvListRequest<'a> for GET_KVLIST_BY_NAMESPACE {
        namespace: &'a str = "namespace",
    }
}

/// The checksum of a registration's or a record's body: CRC-32 with the top bit cleared.
pub fn body_crc32(body: &[u8]) -> i32 {
    crc32fast::hash(body).cast_signed() & i32::MAX
}

/// The body of a [`RegisterBrokerRequest`].
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Registration {
    /// Filter servers, which are long retired.
    pub filter_server_list: Vec<String>,
    /// Topics to add or update. Those left out stay as they are.
    #[serde(rename = "topicConfigSerializeWrapper")]
    pub topics: TopicTable,
}

/// The body of the reply to `GET_BROKER_MEMBER_GROUP` (901).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct MemberGroup {
    /// The broker and its addresses.
    pub broker_member_group: BrokerData,
}

/// Names and values: the body of the replies to `GET_KVLIST_BY_NAMESPACE` (219) and
/// `GET_BROKER_RUNTIME_INFO` (28), and of that to a registration if it has one.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct KvTable {
    /// The values by name.
    pub table: BTreeMap<String, String>,
}
