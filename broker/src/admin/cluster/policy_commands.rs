//! The commands with which a name server gives its policy to a broker.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::admin::{GroupHost, GroupTask, Result};
use crate::storage::VersionedPolicy;

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct AdoptPolicy(pub Arc<VersionedPolicy>);

impl GroupTask for AdoptPolicy {
    type Output = ();

    fn on_groups(self, host: GroupHost<'_>) -> Result<()> {
        Ok(host.policy.adopt(Arc::unwrap_or_clone(self.0))?)
    }
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct FindLaterPolicy {
    pub than: u64,
}

impl GroupTask for FindLaterPolicy {
    type Output = Option<VersionedPolicy>;

    fn on_groups(self, host: GroupHost<'_>) -> Result<Self::Output> {
        Ok(host.policy.later_than(self.than))
    }
}

/// Answers with a policy later than `base` if the broker has one, and otherwise adopts `new`.
#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct ProposePolicy {
    pub base: u64,
    pub new: VersionedPolicy,
}

impl GroupTask for ProposePolicy {
    type Output = Option<VersionedPolicy>;

    fn on_groups(self, host: GroupHost<'_>) -> Result<Self::Output> {
        Ok(host.policy.adopt_if_based_on(self.base, self.new)?)
    }
}
