//! What a test steers: waiting, faults, the clock and the reset.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::brokers::Ping;
use super::groups::ShowGroup;
use super::{Cluster, Operation, Result, Task, merge};
use crate::core::{Awaited, Broker, Fault, Requests};
use crate::gray::Policy;
use crate::group::Goal;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Faults {
    pub faults: Vec<Fault>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Clock {
    /// The sum of all advances.
    pub ahead_millis: i64,
}

pub(crate) struct Wait {
    pub awaited: Awaited,
    pub timeout: Duration,
}

impl Task for Wait {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        let Awaited { group, lane, goal } = &self.awaited;
        Ok(broker.wait(group, lane.as_ref(), *goal, self.timeout).await?)
    }
}

impl Operation for Wait {
    async fn on_cluster(self, cluster: &Cluster) -> Result<()> {
        self.awaited.poll(self.timeout, || shortfall(cluster, &self.awaited)).await
    }
}

/// What keeps a group from its goal on some broker that it reads from.
async fn shortfall(cluster: &Cluster, awaited: &Awaited) -> Result<Option<String>> {
    let mut shortfalls =
        match cluster.ask_all(&FindShortfall(awaited.clone())).await.require_found() {
            Ok(shortfalls) => shortfalls,
            // The broker may be back in time.
            Err(error) => return Ok(Some(error.cause)),
        };
    let short = shortfalls.iter().filter(|(_, shortfall)| shortfall.is_some()).count();
    if (1..shortfalls.len()).contains(&short) {
        let parts = cluster.ask_all(&ShowGroup(awaited.group.clone())).await.found;
        let lanes = parts.into_iter().flat_map(|(_, status)| status.report.lanes);
        let lanes =
            lanes.filter(|status| awaited.lane.as_ref().is_none_or(|lane| *lane == status.lane));
        // A client that only sends to a broker may still give it a retry topic.
        let topics: Vec<_> = (lanes.flat_map(|status| status.topics).map(|status| status.topic))
            .filter(|topic| awaited.goal == Goal::Drained || !topic.is_retry())
            .collect();
        let routes = &cluster.name_server.routes;
        if !topics.is_empty() {
            shortfalls.retain(|(broker, _)| topics.iter().any(|topic| routes.has(broker, topic)));
        }
    }
    Ok(shortfalls
        .into_iter()
        .find_map(|(broker, shortfall)| Some(format!("on broker {broker}, {}", shortfall?))))
}

#[derive(Serialize, Deserialize)]
pub(super) struct FindShortfall(Awaited);

impl Task for FindShortfall {
    type Output = Option<String>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(broker.short_of(&self.0)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListFaults;

impl Task for ListFaults {
    type Output = Faults;

    async fn on_broker(self, broker: &Broker) -> Result<Faults> {
        Ok(Faults { faults: broker.faults().list() })
    }
}

impl Operation for ListFaults {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Faults> {
        let mut faults = cluster.faults.list();
        for (_, part) in cluster.ask_all(&self).await.require_all()? {
            merge::extend_unique(&mut faults, part.faults);
        }
        Ok(Faults { faults })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AddFault(pub Fault);

impl Task for AddFault {
    type Output = Faults;

    async fn on_broker(self, broker: &Broker) -> Result<Faults> {
        broker.add_fault(self.0)?;
        ListFaults.on_broker(broker).await
    }
}

impl Operation for AddFault {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Faults> {
        // Doing it again would add it twice where it had worked.
        cluster.ask_all(&Ping).await.require_all()?;
        match self.0.requests {
            Requests::Route => cluster.faults.add(self.0)?,
            _ => _ = cluster.ask_all(&self).await.require_found()?,
        }
        ListFaults.on_cluster(cluster).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ClearFaults;

impl Task for ClearFaults {
    type Output = Faults;

    async fn on_broker(self, broker: &Broker) -> Result<Faults> {
        broker.faults().clear();
        ListFaults.on_broker(broker).await
    }
}

impl Operation for ClearFaults {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Faults> {
        cluster.faults.clear();
        cluster.ask_all(&self).await.require_all()?;
        ListFaults.on_cluster(cluster).await
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct AdvanceClock(pub Duration);

impl Task for AdvanceClock {
    type Output = Clock;

    async fn on_broker(self, broker: &Broker) -> Result<Clock> {
        broker.advance_clock(self.0)?;
        let now = broker.now();
        Ok(Clock { ahead_millis: now.movable.0 - now.wall.0 })
    }
}

impl Operation for AdvanceClock {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Clock> {
        // Doing it again would move some clocks twice.
        cluster.ask_all(&Ping).await.require_all()?;
        cluster.ask_all(&self).await.first()
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Reset;

impl Task for Reset {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        Ok(broker.reset()?)
    }
}

impl Operation for Reset {
    async fn on_cluster(self, cluster: &Cluster) -> Result<()> {
        cluster.ask_all(&Ping).await.require_all()?;
        cluster.faults.clear();
        let clear = |policy: &mut Policy| {
            *policy = Policy::default();
            Ok(())
        };
        cluster.change_policy(clear).await?;
        cluster.ask_all(&self).await.require_all().map(drop)
    }
}
