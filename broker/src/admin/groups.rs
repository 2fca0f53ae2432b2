//! How groups stand, what is wrong with them, and where a message went.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::browse::position_of;
use super::error::BrokerResult;
use super::explain::{Explanation, explain};
use super::{Cluster, ClusterTask, Partial, Result, Task, merge};
use crate::core::Broker;
use crate::gateway::{Gateway, Problem};
use crate::group::{Finding, Group, GroupStatus, Lag};
use crate::groups::GroupHandle;
use crate::model::GroupName;
use crate::sys::blocking;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Groups {
    pub groups: Vec<GroupStatus>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Findings {
    pub findings: Vec<Finding>,
    /// The clients that a gateway has refused, and its own work that fails.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gateway: Vec<Problem>,
}

impl Findings {
    pub(super) fn of_broker(findings: Vec<Finding>) -> Findings {
        Findings { findings, gateway: Vec::new() }
    }
}

/// A message, and each of its retries.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Explanations {
    pub records: Vec<Explanation>,
}

/// A group's lanes, with their members and their lag. It takes time in proportion to the lag.
pub(crate) fn status(broker: &Broker, handle: &GroupHandle) -> GroupStatus {
    let retries = blocking(|| broker.pending.waiting_retries(&handle.name));
    broker.groups.inspect(handle, |group, cx| {
        let mut status = group.status(cx);
        for (route, count) in retries {
            let lane = group.lane_of_retry(&route.mark, &route.first_topic);
            if let Some(status) = status.lanes.iter_mut().find(|status| status.lane == lane) {
                status.waiting_retries += count;
            }
        }
        status
    })
}

/// The same, for the group of this name.
pub(crate) fn status_of(broker: &Broker, group: &GroupName) -> BrokerResult<GroupStatus> {
    Ok(status(broker, &*broker.groups.require(group.as_str())?))
}

/// What is wrong with any group, in the order of their names.
pub(crate) fn diagnose(broker: &Broker) -> Vec<Finding> {
    diagnose_among(broker, |_| true)
}

fn diagnose_among(broker: &Broker, is_chosen: impl Fn(&GroupName) -> bool) -> Vec<Finding> {
    let mut active = broker.groups.all();
    active.retain(|handle| is_chosen(&handle.name) && handle.peek(Group::is_active));
    let mut findings: Vec<Finding> = blocking(|| {
        active.iter().flat_map(|handle| broker.groups.inspect(handle, Group::diagnose)).collect()
    });
    let losses = broker.retention.losses.findings(broker.clock.now().steady).into_iter();
    let losses = losses.filter(|loss| is_chosen(&loss.group));
    findings.extend(losses.filter(|loss| broker.groups.require(loss.group.as_str()).is_ok()));
    findings.sort_by(|a, b| a.group.cmp(&b.group));
    findings
}

/// Each lane's lag on each topic, and how long its oldest message has been stored.
pub(crate) fn lags(groups: &crate::groups::Groups, handle: &GroupHandle) -> Vec<(Lag, Duration)> {
    let with_age = |lag: Lag| {
        let age = lag.oldest.map(|position| groups.age_of(position));
        (lag, age.unwrap_or_default())
    };
    groups.inspect(handle, Group::lags).into_iter().map(with_age).collect()
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListGroups;

impl Task for ListGroups {
    type Output = Partial<Groups>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let groups = blocking(|| {
            broker.groups.listed().iter().map(|handle| status(broker, handle)).collect()
        });
        Ok(Groups { groups }.into())
    }
}

impl ClusterTask for ListGroups {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        super::gateway::list(gateway).await
    }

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
        Ok(status_of(broker, &self.0)?.into())
    }
}

impl ClusterTask for ShowGroup {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        Ok(gateway.reports.status(&self.0).await?.into())
    }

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
        Ok(Findings::of_broker(diagnose(broker)).into())
    }
}

impl ClusterTask for Diagnose {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        super::gateway::diagnose(gateway, None).await
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(merge_findings)
    }
}

/// A group that does not exist is an error, so that a mistyped name cannot pass a pipeline.
#[derive(Serialize, Deserialize)]
pub(crate) struct DiagnoseGroup(pub GroupName);

impl Task for DiagnoseGroup {
    type Output = Partial<Findings>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        broker.groups.require(self.0.as_str())?;
        Ok(Findings::of_broker(diagnose_among(broker, |group| *group == self.0)).into())
    }
}

impl ClusterTask for DiagnoseGroup {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        super::gateway::diagnose(gateway, Some(&self.0)).await
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(merge_findings)
    }
}

fn merge_findings(parts: Vec<(String, Partial<Findings>)>) -> Findings {
    let parts = parts.into_iter().map(|(broker, part)| (broker, part.report.findings));
    Findings::of_broker(merge::findings(parts))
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
        let records =
            explain(broker, &self.group, &self.id, position_of(&broker.messages, &self.id))?;
        Ok(Explanations { records }.into())
    }
}

impl ClusterTask for Explain {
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
