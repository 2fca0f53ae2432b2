//! The messages that wait for their time.

use serde::{Deserialize, Serialize};

use super::{Cluster, Operation, Partial, Result, Task};
use crate::core::{Broker, Timers};

#[derive(Serialize, Deserialize)]
pub(crate) struct ListTimers;

impl Task for ListTimers {
    type Output = Partial<Timers>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(broker.timers()?.into())
    }
}

impl Operation for ListTimers {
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
