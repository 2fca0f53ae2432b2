//! Running a command on one broker, on a whole cluster, or on a gateway.

use std::sync::Arc;

use super::cluster::Cluster;
use super::error::Result;
use super::task::Task;
use crate::core::Broker;
use crate::gateway::Gateway;

/// A task that a cluster can do too.
pub(crate) trait ClusterTask: Task + Sized {
    fn on_cluster(self, cluster: &Cluster) -> impl Future<Output = Result<Self::Output>> + Send;

    /// A gateway refuses every task that does not say how it is done there.
    fn on_gateway(self, gateway: &Gateway) -> impl Future<Output = Result<Self::Output>> + Send {
        std::future::ready(Err(super::gateway::refusal(&gateway.about)))
    }
}

/// What a server runs its commands on.
#[derive(Clone)]
pub(crate) enum AdminTarget {
    Broker(Arc<Broker>),
    Cluster(Arc<Cluster>),
    Gateway(Arc<Gateway>),
}

impl AdminTarget {
    /// It waits for no broker and no flag store.
    pub fn has_open_release(&self) -> bool {
        match self {
            AdminTarget::Broker(broker) => broker.policy.current().releases().any_is_open(),
            AdminTarget::Cluster(cluster) => cluster.known_policy().policy.releases().any_is_open(),
            AdminTarget::Gateway(_) => false,
        }
    }

    pub async fn run<O: ClusterTask>(&self, task: O) -> Result<O::Output> {
        match self {
            AdminTarget::Broker(broker) => task.on_broker(broker).await,
            AdminTarget::Cluster(cluster) => task.on_cluster(cluster).await,
            AdminTarget::Gateway(gateway) => task.on_gateway(gateway).await,
        }
    }
}
