//! The messages that wait for their time.

use serde::{Deserialize, Serialize};

use super::{Cluster, ClusterTask, Partial, Result, Task};
use crate::core::{Broker, PendingKind, destination_of};
use crate::gray::Mark;
use crate::model::property;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timers {
    /// How many there are in all.
    pub pending: usize,
    /// The first [`Timers::MAX_LISTED`] to be due, in that order.
    pub timers: Vec<Timer>,
}

impl Timers {
    pub const MAX_LISTED: usize = 100;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub id: Option<String>,
    /// Where it is going.
    pub topic: String,
    pub mark: Option<Mark>,
    /// It is a transaction's half message, so what is due is a check-back and not its delivery.
    pub half: bool,
    pub due_in_millis: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListTimers;

impl Task for ListTimers {
    type Output = Partial<Timers>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let counts = broker.pending.counts();
        let now = broker.clock.now().movable;
        let mut timers = Vec::new();
        for (position, pending) in broker.pending.soonest(Timers::MAX_LISTED) {
            let Ok(record) = broker.messages.read_at(position) else { continue };
            timers.push(Timer {
                id: record.property(property::UNIQUE_KEY).map(str::to_owned),
                topic: destination_of(&record).0.to_owned(),
                mark: Mark::read(record.properties()),
                half: pending.kind != PendingKind::Delayed,
                due_in_millis: pending.due.since(now).as_millis() as u64,
            });
        }
        Ok(Timers { pending: counts.delayed + counts.halves, timers }.into())
    }
}

impl ClusterTask for ListTimers {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|parts| {
            let mut all = Timers::default();
            for (_, Partial { report, .. }) in parts {
                all.pending += report.pending;
                all.timers.extend(report.timers);
            }
            all.timers.sort_by_key(|timer| timer.due_in_millis);
            all.timers.truncate(Timers::MAX_LISTED);
            all
        })
    }
}
