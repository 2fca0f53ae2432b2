//! What operators ask for, as typed values that know no protocol.
//!
//! Each [`Operation`] says how one broker does it, and how a name server does it for its whole
//! cluster. The second is made of [commands]: tasks that travel to every broker over the connection
//! that it registered with, and whose answers are merged.

pub(crate) mod brokers;
mod cluster;
mod commands;
pub(crate) mod controls;
mod error;
pub(crate) mod groups;
mod merge;
pub(crate) mod messages;
mod paging;
pub(crate) mod policy;
pub(crate) mod release;
pub(crate) mod timers;
pub(crate) mod topics;
pub(crate) mod traffic;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use self::cluster::{BrokerChannel, Cluster, Health};
pub(crate) use self::commands::execute;
pub(crate) use self::error::{Error, Kind};
use crate::core::Broker;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Something that one broker can do.
pub(crate) trait Task: Send + Sync {
    type Output: Send;

    fn on_broker(self, broker: &Broker) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// A task that a cluster can do too.
pub(crate) trait Operation: Task {
    fn on_cluster(self, cluster: &Cluster) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// What operations are done on.
#[derive(Clone)]
pub(crate) enum AdminTarget {
    Broker(Arc<Broker>),
    Cluster(Arc<Cluster>),
}

impl AdminTarget {
    pub async fn run<O: Operation>(&self, operation: O) -> Result<O::Output> {
        match self {
            AdminTarget::Broker(broker) => operation.on_broker(broker).await,
            AdminTarget::Cluster(cluster) => operation.on_cluster(cluster).await,
        }
    }
}

/// A report, and the brokers that it leaves out.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Partial<T> {
    #[serde(flatten)]
    pub report: T,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreachable: Vec<String>,
}

impl<T> From<T> for Partial<T> {
    fn from(report: T) -> Partial<T> {
        Partial { report, unreachable: Vec::new() }
    }
}
