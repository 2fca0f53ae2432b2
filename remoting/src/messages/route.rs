//! What a name server knows: where a topic's queues are, and which brokers there are.

use std::collections::{BTreeMap, BTreeSet};

use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};

use super::header;

/// The id of a master in [`BrokerData::broker_addrs`].
pub const MASTER_ID: i64 = 0;

/// A queue. Its fields are in fastjson's order, which is also how queues sort here.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MessageQueue {
    /// The broker that holds it.
    #[serde(default)]
    pub broker_name: String,
    /// Its number within the topic on that broker.
    #[serde(default)]
    pub queue_id: i32,
    /// Its topic.
    pub topic: String,
}

header! {
    /// Asks for a topic's route; the reply's body is a [`TopicRoute`].
    struct RouteRequest<'a> for GET_ROUTEINFO_BY_TOPIC {
        topic: &'a str = "topic",
        accept_standard_json_only: Option<bool> = "acceptStandardJsonOnly",
    }
}

impl RouteRequest<'_> {
    /// Whether a client of this `version` is answered in [`StandardJson`](crate::fastjson::StandardJson). Releases
    /// before 4.9.4 have only ever been given bare keys.
    pub fn wants_standard_json(&self, version: i32) -> bool {
        const V4_9_4: i32 = 401;
        version >= V4_9_4 || self.accept_standard_json_only == Some(true)
    }
}

/// Where a topic's queues are.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicRoute {
    /// The brokers that have the topic.
    pub broker_datas: Vec<BrokerData>,
    /// Filter servers by broker address. They are long retired, but Java expects the table.
    pub filter_server_table: BTreeMap<String, Vec<String>>,
    /// `broker:count;...`, which replaces a producer's list of queues when it is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub order_topic_conf: Option<String>,
    /// The queues on each of those brokers.
    pub queue_datas: Vec<QueueData>,
}

/// A broker and its addresses. It is written with `enableActingMaster` false, as some clients need that key.
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct BrokerData {
    /// `host:port` by broker id.
    pub broker_addrs: BTreeMap<i64, String>,
    /// The name that its master and replicas share.
    pub broker_name: String,
    /// Its cluster.
    pub cluster: String,
}

impl Serialize for BrokerData {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut broker = serializer.serialize_struct("BrokerData", 4)?;
        broker.serialize_field("brokerAddrs", &self.broker_addrs)?;
        broker.serialize_field("brokerName", &self.broker_name)?;
        broker.serialize_field("cluster", &self.cluster)?;
        broker.serialize_field("enableActingMaster", &false)?;
        broker.end()
    }
}

/// A topic's queues on one broker.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueData {
    /// The broker.
    pub broker_name: String,
    /// Bits of [`perm`](super::perm).
    pub perm: i32,
    /// How many queues consumers read.
    pub read_queue_nums: i32,
    /// How many queues producers write.
    pub write_queue_nums: i32,
    /// Flags of the unit mode.
    pub topic_sys_flag: i32,
}

/// The body of the reply to `GET_BROKER_CLUSTER_INFO` (106).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ClusterInfo {
    /// Brokers by name.
    pub broker_addr_table: BTreeMap<String, BrokerData>,
    /// Broker names by cluster.
    pub cluster_addr_table: BTreeMap<String, BTreeSet<String>>,
}

/// The body of the replies that list topics: `GET_ALL_TOPIC_LIST_FROM_NAMESERVER` (206),
/// `GET_TOPICS_BY_CLUSTER` (224),
/// `GET_SYSTEM_TOPIC_LIST_FROM_NS` (304) and `GET_SYSTEM_TOPIC_LIST_FROM_BROKER` (305).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicList {
    /// In the reply to `GET_SYSTEM_TOPIC_LIST_FROM_NS` (304), a broker to ask for its own system
    /// topics.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker_addr: Option<String>,
    /// The topics.
    pub topic_list: Vec<String>,
}
