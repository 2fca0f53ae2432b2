//! Waiting for a group to reach a state, so that a test need not sleep.

use std::ops::ControlFlow;
use std::slice;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::groups::ShowGroup;
use super::polling::poll;
use super::{Cluster, ClusterTask, GroupHost, GroupTask, Result, Task};
use crate::core::Broker;
use crate::gateway::Gateway;
use crate::group::Goal;
use crate::model::{GroupName, Lane};

/// A goal for `lane`, or else for the whole group. Neither needs to exist yet.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Awaited {
    pub group: GroupName,
    pub lane: Option<Lane>,
    pub goal: Goal,
}

impl Awaited {
    /// Calls `check` until it finds nothing that keeps the group from the goal. `noun` is the word for a group.
    async fn poll<F>(&self, timeout: Duration, noun: &str, check: impl Fn() -> F) -> Result<()>
    where
        F: Future<Output = Result<Option<String>>>,
    {
        let Awaited { group, lane, goal } = self;
        let lane = lane.as_ref().map(|lane| format!("lane {lane} of ")).unwrap_or_default();
        let goal = match goal {
            Goal::Members(1) => "have 1 member".to_owned(),
            Goal::Members(members) => format!("have {members} members"),
            Goal::Drained => "drain".to_owned(),
        };
        let checked = || {
            let distance = check();
            async { Ok(distance.await?.map_or(ControlFlow::Break(()), ControlFlow::Continue)) }
        };
        poll(timeout, &format!("{lane}{noun} {group} to {goal}"), checked).await
    }
}

/// What still keeps a group from its goal on this broker.
fn distance_from_goal(
    host: GroupHost<'_>,
    Awaited { group, lane, goal }: &Awaited,
) -> Option<String> {
    match host.groups.get(group.as_str()) {
        Some(handle) => {
            host.groups.inspect(&handle, |group, cx| group.distance_from(*goal, lane.as_ref(), cx))
        }
        None if *goal == Goal::Members(0) => None,
        None => Some("no client has named that group".to_owned()),
    }
}

pub(crate) struct Wait {
    pub awaited: Awaited,
    pub timeout: Duration,
}

impl Task for Wait {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        self.awaited
            .poll(self.timeout, "group", || async {
                Ok(distance_from_goal(broker.into(), &self.awaited))
            })
            .await
    }
}

impl ClusterTask for Wait {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        let Awaited { group, lane, goal } = &self.awaited;
        let check = || async { Ok(gateway.reports.distance(group, lane.as_ref(), *goal).await) };
        self.awaited.poll(self.timeout, &gateway.about.group_word, check).await
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<()> {
        self.awaited.poll(self.timeout, "group", || cluster_distance(cluster, &self.awaited)).await
    }
}

/// What keeps a group from its goal on some broker that it reads from.
async fn cluster_distance(cluster: &Cluster, awaited: &Awaited) -> Result<Option<String>> {
    let mut distances = match cluster.ask_all(&FindDistance(awaited.clone())).await.require_found()
    {
        Ok(distances) => distances,
        // The broker may be back in time.
        Err(error) => return Ok(Some(error.cause)),
    };
    let short = distances.iter().filter(|(_, distance)| distance.is_some()).count();
    if (1..distances.len()).contains(&short) {
        let parts = cluster.ask_all(&ShowGroup(awaited.group.clone())).await.found;
        let lanes = parts.into_iter().flat_map(|(_, status)| status.report.lanes);
        let lanes =
            lanes.filter(|status| awaited.lane.as_ref().is_none_or(|lane| *lane == status.lane));
        // A client that only sends to a broker may still give it a retry topic.
        let topics: Vec<_> = (lanes.flat_map(|status| status.topics).map(|status| status.topic))
            .filter(|topic| awaited.goal == Goal::Drained || !topic.is_retry())
            .collect();
        if !topics.is_empty() {
            distances
                .retain(|(broker, _)| topics.iter().any(|topic| cluster.has_queues(broker, topic)));
        }
    }
    Ok(distances
        .into_iter()
        .find_map(|(broker, distance)| Some(format!("on broker {broker}, {}", distance?))))
}

#[derive(Serialize, Deserialize)]
pub(super) struct FindDistance(Awaited);

impl GroupTask for FindDistance {
    type Output = Option<String>;

    fn groups_read(&self) -> &[GroupName] {
        slice::from_ref(&self.0.group)
    }

    fn on_groups(self, host: GroupHost<'_>) -> Result<Self::Output> {
        Ok(distance_from_goal(host, &self.0))
    }
}
