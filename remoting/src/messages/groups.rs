//! Configuring and deleting consumer groups, which Apache calls subscription groups.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{DataVersion, header};

header! {
    /// Names a group, to get its [`GroupConfig`] (352) or the topics on which it has offsets (343).
    struct GroupRequest<'a> {
        group: &'a str = "group",
    }

    /// Deletes a group.
    struct DeleteGroupRequest<'a> for DELETE_SUBSCRIPTIONGROUP {
        group_name: &'a str = "groupName",
        /// Whether its offsets go too. The second name is 4.9's.
        clean_offset: bool = "cleanOffset" | "removeOffset" or false,
    }
}

/// A group's settings on one broker: the body of `UPDATE_AND_CREATE_SUBSCRIPTIONGROUP` (200), and
/// of the reply to `GET_SUBSCRIPTIONGROUP_CONFIG` (352).
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupConfig {
    /// The group.
    pub group_name: String,
    /// Whether its members are served.
    pub consume_enable: bool,
    /// Whether they may broadcast.
    pub consume_broadcast_enable: bool,
    /// How many queues its retry topic has.
    pub retry_queue_nums: i32,
    /// How often a message is retried.
    pub retry_max_times: i32,
    /// Further settings. In a request they are changes, with names such as `+key` and `-key`.
    pub attributes: BTreeMap<String, String>,
    /// The replica to read from.
    pub broker_id: i64,
    /// The replica to read a backlog from.
    pub which_broker_when_consume_slowly: i64,
    /// A setting that no broker acts on.
    pub consume_from_min_enable: bool,
    /// Whether gRPC clients consume in order.
    pub consume_message_orderly: bool,
    /// How long gRPC clients may take over a message.
    pub consume_timeout_minute: i32,
    /// How retries are spaced for gRPC clients.
    pub group_retry_policy: RetryPolicy,
    /// Flags of the unit mode.
    pub group_sys_flag: i32,
    /// Whether members are told of changes among them.
    pub notify_consumer_ids_changed_enable: bool,
}

impl Default for GroupConfig {
    fn default() -> Self {
        Self {
            group_name: String::new(),
            consume_enable: true,
            consume_broadcast_enable: true,
            retry_queue_nums: 1,
            retry_max_times: 16,
            attributes: BTreeMap::new(),
            broker_id: 0,
            which_broker_when_consume_slowly: 1,
            consume_from_min_enable: true,
            consume_message_orderly: false,
            consume_timeout_minute: 15,
            group_retry_policy: RetryPolicy::default(),
            group_sys_flag: 0,
            notify_consumer_ids_changed_enable: true,
        }
    }
}

/// How Apache's proxy spaces a group's retries.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RetryPolicy {
    /// `CUSTOMIZED`, which is the default, or `EXPONENTIAL`.
    #[serde(rename = "type", skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The delays in milliseconds, under the name `next`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub customized_retry_policy: Option<BTreeMap<String, Vec<i64>>>,
    /// `initial`, `max` and `multiplier`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exponential_retry_policy: Option<BTreeMap<String, i64>>,
}

/// The body of `UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST` (225), which configures several groups.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupConfigList {
    /// Their settings.
    pub group_config_list: Vec<GroupConfig>,
}

/// The body of the reply to `GET_ALL_SUBSCRIPTIONGROUP_CONFIG` (201).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupTable {
    /// Changes whenever a group does.
    pub data_version: DataVersion,
    /// Settings by group.
    pub subscription_group_table: BTreeMap<String, GroupConfig>,
}

/// The body of the reply to `QUERY_TOPIC_CONSUME_BY_WHO` (300).
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct GroupList {
    /// The groups that subscribe to the topic or have offsets on it.
    pub group_list: Vec<String>,
}
