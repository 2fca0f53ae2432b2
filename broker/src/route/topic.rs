//! A topic's part of a route, and the way in which a broker publishes it.

use std::collections::BTreeMap;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};

use crate::model::TopicName;

/// What clients may do with a topic or a broker, in Apache's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Permission(pub u32);

impl Permission {
    /// Automatically created topics may take this one as their template.
    pub const INHERIT: Permission = Permission(1);
    pub const WRITE: Permission = Permission(2);
    pub const READ: Permission = Permission(4);
    pub const READ_WRITE: Permission = Permission(6);
    pub const ALL: Permission = Permission(7);

    pub fn allows(self, wanted: Permission) -> bool {
        self.0 & wanted.0 == wanted.0
    }
}

/// A topic's queues on one broker. The default has none, and stands for a deleted topic.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct TopicQueues {
    pub read: i32,
    pub write: i32,
    pub permission: i32,
    /// Apache's `topicSysFlag`, which is only passed on to clients and tools.
    pub unit_flags: i32,
}

/// A topic's queues, by broker name.
pub(crate) type QueuesByBroker = BTreeMap<String, TopicQueues>;

/// How a broker tells name servers about its topics.
pub(crate) trait RouteSink: Send + Sync {
    /// Adds or updates `topics`, and the broker's address. It does not wait for the name servers.
    fn publish(&self, topics: &[(TopicName, TopicQueues)]);

    /// Removes a topic's route. It does not wait for the name servers.
    fn withdraw(&self, topic: &TopicName);

    /// Blocks until every name server that answers has all the changes made so far.
    fn wait_until_published(&self);

    /// Brings back the routes that a tool has deleted, by the broker's next renewal at the latest.
    /// Unlike [`publish`](Self::publish), it does not restore a wiped write permission.
    fn restore(&self, topics: &[(TopicName, TopicQueues)]);

    /// Asks which brokers have `topic`. There are none while no name server answers.
    fn find_queues(&self, topic: &TopicName) -> BoxFuture<'static, QueuesByBroker>;
}
