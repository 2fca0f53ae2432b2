//! The commands with which a name server gives its policy to a broker.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admin::{Result, Task};
use crate::core::Broker;
use crate::storage::VersionedPolicy;

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct AdoptPolicy(pub Arc<VersionedPolicy>);

impl Task for AdoptPolicy {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        Ok(broker.policy.adopt(Arc::unwrap_or_clone(self.0))?)
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct FindLaterPolicy {
    pub than: u64,
}

impl Task for FindLaterPolicy {
    type Output = Option<VersionedPolicy>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(broker.policy.later_than(self.than))
    }
}

/// Answers with a policy later than `base` if the broker has one, and otherwise adopts `new`.
#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct ProposePolicy {
    pub base: u64,
    pub new: VersionedPolicy,
}

impl Task for ProposePolicy {
    type Output = Option<VersionedPolicy>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        Ok(broker.policy.adopt_if_based_on(self.base, self.new)?)
    }
}
