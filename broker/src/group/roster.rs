//! Who is connected to a group, and what each lane subscribes to.
//!
//! Apache keeps one subscription table per group, so old and new code overwrite each other's
//! entries. Here each lane has its own, and inside a lane the table behaves as Apache's does.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::gray::Origin;
use crate::model::{ClientId, Lane, SessionId, Timestamp, TopicName};

/// Who is making a request, as far as its connection and its header tell.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub connection: SessionId,
    pub address: SocketAddr,
    /// The id in the connection's latest heartbeat.
    pub client: Option<ClientId>,
    pub origin: Origin,
    /// Whether the connection came to a VIP port, which never sees a heartbeat.
    pub vip: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Subscription {
    pub filter: Filter,
    /// Clients raise it with time; the higher one wins a table's entry.
    pub version: i64,
}

pub(crate) type SubscriptionTable = BTreeMap<TopicName, Subscription>;

/// How a consumer fetches its messages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ConsumeType {
    #[default]
    Push,
    Pull,
    Pop,
}

/// Where a consumer starts on a queue for which its group has no offset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum ConsumeFrom {
    #[default]
    Last,
    First,
    Timestamp,
}

/// What a heartbeat says about one of its client's consumers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Consumer {
    /// The `grayFlag` of this entry, which beats the one at the top of the heartbeat.
    pub gray_flag: Option<Lane>,
    pub subscriptions: SubscriptionTable,
    pub broadcasting: bool,
    pub consume_type: ConsumeType,
    pub consume_from: ConsumeFrom,
    /// The client library's language, such as `JAVA`, and its version number.
    pub language: &'static str,
    pub version: i32,
}

/// A consumer on one connection.
#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub client: ClientId,
    pub address: SocketAddr,
    pub lane: Lane,
    pub consumer: Consumer,
    pub(super) origin: Origin,
    pub(super) last_heartbeat: Timestamp,
    /// The retry topics that it reads by popping, of which its heartbeats say nothing.
    pub(super) implied: BTreeMap<TopicName, Filter>,
}

impl Member {
    pub(super) fn filter(&self, topic: &TopicName) -> Option<&Filter> {
        let subscription = self.consumer.subscriptions.get(topic);
        subscription.map(|subscription| &subscription.filter).or_else(|| self.implied.get(topic))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Roster {
    members: BTreeMap<SessionId, Member>,
    /// Normal's table.
    subscription_table: SubscriptionTable,
    /// LUBAN's graySubscriptionTable, once for each other lane that has members.
    gray_subscription_table: BTreeMap<Lane, SubscriptionTable>,
}

impl Roster {
    pub fn get(&self, connection: SessionId) -> Option<&Member> {
        self.members.get(&connection)
    }

    pub fn iter(&self) -> impl Iterator<Item = (SessionId, &Member)> {
        self.members.iter().map(|(&connection, member)| (connection, member))
    }

    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn members_of<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = &'a Member> {
        self.members().filter(move |member| member.lane == *lane)
    }

    pub fn has_members(&self, lane: &Lane) -> bool {
        self.members_of(lane).next().is_some()
    }

    pub fn find(&self, client: &ClientId) -> Option<(SessionId, &Member)> {
        self.iter().find(|(_, member)| member.client == *client)
    }

    pub fn table(&self, lane: &Lane) -> Option<&SubscriptionTable> {
        if lane.is_normal() {
            Some(&self.subscription_table)
        } else {
            self.gray_subscription_table.get(lane)
        }
    }

    /// Adds or renews a member, and tells whether its lane must rebalance.
    ///
    /// As on Apache, topics that the member does not name leave its lane's table, so members of
    /// one lane that disagree keep undoing each other.
    pub fn admit(&mut self, connection: SessionId, member: Member) -> bool {
        let table = if member.lane.is_normal() {
            &mut self.subscription_table
        } else {
            self.gray_subscription_table.entry(member.lane.clone()).or_default()
        };
        let wanted = &member.consumer.subscriptions;
        let topics_changed = !table.keys().eq(wanted.keys());
        table.retain(|topic, _| wanted.contains_key(topic));
        for (topic, subscription) in wanted {
            if table.get(topic).is_none_or(|present| subscription.version > present.version) {
                table.insert(topic.clone(), subscription.clone());
            }
        }
        self.members.insert(connection, member).is_none() || topics_changed
    }

    /// Notes that a member reads `retry_topic` by popping.
    pub fn imply(&mut self, connection: SessionId, retry_topic: &TopicName) {
        if let Some(member) = self.members.get_mut(&connection) {
            member.implied.entry(retry_topic.clone()).or_default();
        }
    }

    /// Removes a member. A lane's table goes with its last one.
    pub fn remove(&mut self, connection: SessionId) -> Option<Member> {
        let member = self.members.remove(&connection)?;
        if !self.has_members(&member.lane) {
            if member.lane.is_normal() {
                self.subscription_table.clear();
            } else {
                self.gray_subscription_table.remove(&member.lane);
            }
        }
        Some(member)
    }
}
