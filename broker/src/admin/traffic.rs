//! Running totals, from two readings of which a caller gets live rates.

use serde::{Deserialize, Serialize};

use super::{Cluster, ClusterTask, Partial, Result, Task, merge};
use crate::core::Broker;
use crate::gateway::Gateway;
use crate::groups::GroupHandle;
use crate::model::{GroupName, Lane, TopicName};
use crate::stats::{Meter, Throughput, Window};

/// What has passed since the broker started.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Traffic {
    /// In a cluster, that of the broker which started last, so that it falls when any restarts.
    pub uptime_millis: u64,
    pub stored: Vec<Total>,
    pub delivered: Vec<Total>,
}

/// A topic or a lane that is absent stands for all that are past the limit on their number.
#[derive(Serialize, Deserialize)]
pub(crate) struct Total {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<GroupName>,
    pub topic: Option<TopicName>,
    pub lane: Option<Lane>,
    pub messages: u64,
    pub bytes: u64,
}

/// A stream of messages whose rate is known.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Source<'a> {
    Stored,
    Delivered,
    EmptyPulls,
    StoredIn { topic: &'a str },
    DeliveredTo { group: &'a str, topic: &'a str },
}

/// What has passed lately. Nothing has, for a topic or a group that does not exist.
pub(crate) fn throughput(broker: &Broker, source: Source<'_>, window: Window) -> Throughput {
    let stats = &broker.stats;
    let meter = match source {
        Source::Stored => Some(stats.stored.clone()),
        Source::Delivered => Some(stats.delivered.clone()),
        Source::EmptyPulls => Some(stats.empty_pulls.clone()),
        Source::StoredIn { topic } => broker.topics.get(topic).map(|topic| topic.stored.clone()),
        Source::DeliveredTo { group, topic } => {
            broker.groups.get(group).and_then(|handle| handle.delivered.get(topic))
        }
    };
    meter.map(|meter| stats.throughput(&meter, window)).unwrap_or_default()
}

/// What each topic has stored and each group has been delivered, by lane.
pub(crate) fn count(broker: &Broker) -> Traffic {
    let mut traffic =
        Traffic { uptime_millis: broker.stats.uptime().as_millis() as u64, ..Traffic::default() };
    for topic in broker.topics.all() {
        traffic.stored.extend(totals(None, Some(&topic.name), &topic.stored));
    }
    for handle in broker.groups.listed() {
        traffic.delivered.extend(delivered_to(&handle));
    }
    traffic
}

pub(crate) fn delivered_to(handle: &GroupHandle) -> impl Iterator<Item = Total> {
    let meters = handle.delivered.entries().into_iter();
    meters.flat_map(|(topic, meter)| {
        Vec::from_iter(totals(Some(&handle.name), topic.as_ref(), &meter))
    })
}

fn totals(
    group: Option<&GroupName>,
    topic: Option<&TopicName>,
    meter: &Meter,
) -> impl Iterator<Item = Total> {
    meter.by_lane().map(move |(lane, count)| Total {
        group: group.cloned(),
        topic: topic.cloned(),
        lane,
        messages: count.messages,
        bytes: count.bytes,
    })
}

#[derive(Serialize, Deserialize)]
pub(crate) struct CountTraffic;

impl Task for CountTraffic {
    type Output = Partial<Traffic>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(count(broker).into())
    }
}

impl ClusterTask for CountTraffic {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        Ok(super::gateway::traffic(gateway))
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            parts.into_iter().map(|(_, part)| part.report).reduce(add).unwrap_or_default()
        })
    }
}

fn add(one: Traffic, other: Traffic) -> Traffic {
    let add = |one: Vec<Total>, other| {
        let key = |total: &Total| (total.group.clone(), total.topic.clone(), total.lane.clone());
        merge::merge_by_key(one.into_iter().chain(other), key, |sum: &mut Total, part: Total| {
            sum.messages += part.messages;
            sum.bytes += part.bytes;
        })
    };
    Traffic {
        uptime_millis: one.uptime_millis.min(other.uptime_millis),
        stored: add(one.stored, other.stored),
        delivered: add(one.delivered, other.delivered),
    }
}
