//! Creating, describing and deleting topics.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{header, wire_enum};

/// The topic whose route a producer borrows for one that does not exist yet.
pub const AUTO_CREATE_TEMPLATE: &str = "TBW102";

/// The bits of a topic's permissions.
pub mod perm {
    /// Other topics may be created from this one.
    pub const INHERIT: i32 = 1;
    /// Producers may send to it.
    pub const WRITE: i32 = 2;
    /// Consumers may read it.
    pub const READ: i32 = 4;
}

header! {
    /// Creates a topic or replaces its settings.
    struct CreateTopicRequest<'a> for UPDATE_AND_CREATE_TOPIC {
        topic: &'a str = "topic",
        default_topic: &'a str = "defaultTopic" or AUTO_CREATE_TEMPLATE,
        read_queue_nums: i32 = "readQueueNums",
        write_queue_nums: i32 = "writeQueueNums",
        /// Bits of [`perm`].
        perm: i32 = "perm",
        topic_filter_type: TopicFilterType = "topicFilterType" or TopicFilterType::SingleTag,
        topic_sys_flag: i32 = "topicSysFlag" or 0,
        order: bool = "order" or false,
        /// Changes, as in `+key=value,-key`.
        attributes: Option<&'a str> = "attributes",
    }

    /// Names a topic, to get its [`TopicConfig`] (351), its statistics (202) or its groups (300), or to delete it from
    /// a broker (215).
    struct TopicRequest<'a> {
        topic: &'a str = "topic",
    }

    /// Removes a topic from a name server.
    struct DeleteRouteRequest<'a> for DELETE_TOPIC_IN_NAMESRV {
        topic: &'a str = "topic",
        /// Only from this cluster's brokers.
        cluster_name: Option<&'a str> = "clusterName",
    }
}

wire_enum! {
    /// A setting that brokers store and do not act on. C++ sends no valid name.
    TopicFilterType {
        #[default]
        SingleTag = "SINGLE_TAG" / 0,
        MultiTag = "MULTI_TAG" / 1,
    }
}

/// A topic's settings on one broker.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicConfig {
    /// Further settings, such as `message.type`.
    pub attributes: BTreeMap<String, String>,
    /// Whether it is marked as ordered.
    pub order: bool,
    /// Bits of [`perm`].
    pub perm: i32,
    /// How many queues consumers read.
    pub read_queue_nums: i32,
    /// Stored and not acted on.
    pub topic_filter_type: TopicFilterType,
    /// The topic.
    pub topic_name: String,
    /// Flags of the unit mode.
    pub topic_sys_flag: i32,
    /// How many queues producers write.
    pub write_queue_nums: i32,
}

/// Topics with their settings: the body of the reply to `GET_ALL_TOPIC_CONFIG` (21), and part of a
/// registration.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct TopicTable {
    /// Changes whenever a topic does.
    pub data_version: DataVersion,
    /// Settings by topic.
    pub topic_config_table: BTreeMap<String, TopicConfig>,
}

/// The version of a broker's table of topics or groups; also the body of `QUERY_DATA_VERSION` (322)
/// and of its reply.
#[doc(hidden)]
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct DataVersion {
    /// How many changes there have been. Go reads only 32 bits.
    pub counter: i64,
    /// The epoch of a failover controller; otherwise 0.
    pub state_version: i64,
    /// When the last change was.
    pub timestamp: i64,
}

/// The body of `UPDATE_AND_CREATE_TOPIC_LIST` (18), which creates or changes several topics.
#[doc(hidden)]
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TopicConfigList {
    /// Their settings. The attributes are changes, with names such as `+key` and `-key`.
    pub topic_config_list: Vec<TopicConfig>,
}
