//! What all operating commands have in common.

use serde::{Deserialize, Serialize};

use super::error::Result;
use crate::core::Broker;
use crate::groups::{Groups, PolicyStore};
use crate::model::GroupName;

/// Something that one broker can do.
pub(crate) trait Task: Send + Sync {
    type Output: Send;

    fn on_broker(self, broker: &Broker) -> impl Future<Output = Result<Self::Output>> + Send;
}

/// The owners that a broker and a gateway's upstream broker both have.
#[derive(Clone, Copy)]
pub(crate) struct GroupHost<'a> {
    pub groups: &'a Groups,
    pub policy: &'a PolicyStore,
}

impl<'a> From<&'a Broker> for GroupHost<'a> {
    fn from(broker: &'a Broker) -> GroupHost<'a> {
        GroupHost { groups: &broker.groups, policy: &broker.policy }
    }
}

/// A task that needs only those owners.
pub(crate) trait GroupTask {
    type Output;

    /// A gateway asks its upstream broker about these groups first.
    fn groups_read(&self) -> &[GroupName] {
        &[]
    }

    fn on_groups(self, host: GroupHost<'_>) -> Result<Self::Output>;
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
