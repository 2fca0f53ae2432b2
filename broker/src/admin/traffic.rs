//! Running totals, from two readings of which a caller gets live rates.

use serde::{Deserialize, Serialize};

use super::{Cluster, Operation, Partial, Result, Task, merge};
use crate::core::{Broker, Tally};
use crate::model::{GroupName, Lane, TopicName};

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

#[derive(Serialize, Deserialize)]
pub(crate) struct CountTraffic;

impl Task for CountTraffic {
    type Output = Partial<Traffic>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let total = |group, Tally { topic, lane, count }| Total {
            group,
            topic,
            lane,
            messages: count.messages,
            bytes: count.bytes,
        };
        let delivered = broker.group_names().into_iter().flat_map(|group| {
            let tallies = broker.served_tallies(&group).into_iter();
            tallies.map(move |tally| total(Some(group.clone()), tally))
        });
        let traffic = Traffic {
            uptime_millis: broker.uptime().as_millis() as u64,
            stored: broker.stored_tallies().into_iter().map(|tally| total(None, tally)).collect(),
            delivered: delivered.collect(),
        };
        Ok(traffic.into())
    }
}

impl Operation for CountTraffic {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            parts
                .into_iter()
                .map(|(_, part)| part.report)
                .reduce(merge::traffic)
                .unwrap_or_default()
        })
    }
}
