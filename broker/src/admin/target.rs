//! Running a command on one broker, or on a whole cluster.

use std::sync::Arc;

use super::cluster::Cluster;
use super::error::Result;
use super::task::Task;
use crate::core::Broker;

/// A task that a cluster can do too.
pub(crate) trait ClusterTask: Task {
    fn on_cluster(self, cluster: &Cluster) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// What a server runs its commands on.
#[derive(Clone)]
pub(crate) enum AdminTarget {
    Broker(Arc<Broker>),
    Cluster(Arc<Cluster>),
}

impl AdminTarget {
    /// It waits for no broker and no flag store.
    pub fn has_open_release(&self) -> bool {
        match self {
            AdminTarget::Broker(broker) => broker.policy.current().releases().any_is_open(),
            AdminTarget::Cluster(cluster) => cluster.known_policy().policy.releases().any_is_open(),
        }
    }

    pub async fn run<O: ClusterTask>(&self, task: O) -> Result<O::Output> {
        match self {
            AdminTarget::Broker(broker) => task.on_broker(broker).await,
            AdminTarget::Cluster(cluster) => task.on_cluster(cluster).await,
        }
    }
}
