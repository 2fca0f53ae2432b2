//! How groups stand, what is wrong with them, and where a message went.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::messages::position_of;
use super::{Cluster, Operation, Partial, Result, Task, merge};
use crate::core::{Broker, Explanation};
use crate::group::{Finding, GroupStatus};
use crate::model::GroupName;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub groups: Vec<GroupStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub findings: Vec<Finding>,
}

/// A message, and each of its retries.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explanations {
    pub records: Vec<Explanation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListGroups;

impl Task for ListGroups {
    type Output = Partial<Groups>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let statuses = broker.group_names().into_iter().map(|group| broker.status(&group));
        // A group may be deleted while the others are looked at.
        let present =
            statuses.filter(|status| !matches!(status, Err(crate::error::Error::NoSuchGroup(_))));
        Ok(Groups { groups: present.collect::<std::result::Result<_, _>>()? }.into())
    }
}

impl Operation for ListGroups {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|lists| {
            let mut by_group = BTreeMap::<_, Vec<_>>::new();
            for (broker, list) in lists {
                for status in list.report.groups {
                    by_group
                        .entry(status.group.clone())
                        .or_default()
                        .push((broker.clone(), status));
                }
            }
            let groups = by_group.into_iter().map(|(group, parts)| merge::status(group, parts));
            Groups { groups: groups.collect() }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ShowGroup(pub GroupName);

impl Task for ShowGroup {
    type Output = Partial<GroupStatus>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(broker.status(&self.0)?.into())
    }
}

impl Operation for ShowGroup {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            merge::status(self.0, parts.into_iter().map(|(broker, part)| (broker, part.report)))
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Diagnose;

impl Task for Diagnose {
    type Output = Partial<Findings>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(Findings { findings: broker.diagnose()? }.into())
    }
}

impl Operation for Diagnose {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            let parts = parts.into_iter().map(|(broker, part)| (broker, part.report.findings));
            Findings { findings: merge::findings(parts) }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Explain {
    pub group: GroupName,
    /// A message's id, or its offset id.
    pub id: String,
}

impl Task for Explain {
    type Output = Partial<Explanations>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let records = broker.explain(&self.group, &self.id, position_of(&self.id, broker))?;
        Ok(Explanations { records }.into())
    }
}

impl Operation for Explain {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            let records = parts.into_iter().flat_map(|(broker, part)| {
                let records = part.report.records.into_iter();
                records.map(move |record| Explanation { broker: Some(broker.clone()), ..record })
            });
            Explanations { records: records.collect() }
        })
    }
}
