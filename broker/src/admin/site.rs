//! One broker or a whole cluster, for the commands that work in the same way on both.

use super::cluster::{AdminCommand, Answers};
use super::{Cluster, ClusterTask, Result, Task};
use crate::core::Broker;
use crate::gray::{Policy, PolicyError};

/// Some brokers, and the policy that they share.
pub(crate) trait Site: Sync {
    /// Refuses if the policy is not this site's to change. It then sees only a part of each group.
    fn check_is_whole(&self) -> Result<()>;

    fn read_policy(&self) -> impl Future<Output = Policy> + Send;

    /// Stores a change, and returns the new policy when every broker has it in force.
    fn edit_policy(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError> + Send + Sync,
    ) -> impl Future<Output = Result<Policy>> + Send;

    fn ask_brokers<C: AdminCommand>(
        &self,
        command: C,
    ) -> impl Future<Output = Answers<C::Output>> + Send;
}

impl Site for Broker {
    fn check_is_whole(&self) -> Result<()> {
        Ok(self.policy.check_is_own()?)
    }

    async fn read_policy(&self) -> Policy {
        Policy::clone(&self.policy.current())
    }

    async fn edit_policy(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError> + Send + Sync,
    ) -> Result<Policy> {
        Ok(self.policy.change(|policy| edit(policy).map(|()| policy.clone()))?)
    }

    async fn ask_brokers<C: AdminCommand>(&self, command: C) -> Answers<C::Output> {
        let name = self.settings.get().broker_name.clone();
        Answers::from_iter([(name, command.on_broker(self).await)])
    }
}

impl Site for Cluster {
    fn check_is_whole(&self) -> Result<()> {
        Ok(())
    }

    async fn read_policy(&self) -> Policy {
        self.policy().await.policy.clone()
    }

    async fn edit_policy(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError> + Send + Sync,
    ) -> Result<Policy> {
        Ok(self.change_policy(edit).await?.policy.clone())
    }

    async fn ask_brokers<C: AdminCommand>(&self, command: C) -> Answers<C::Output> {
        self.ask_all(&command).await
    }
}

/// A task that is written once for any [`Site`].
pub(crate) trait SiteTask: Send + Sync {
    type Output: Send;

    fn on_site(self, site: &impl Site) -> impl Future<Output = Result<Self::Output>> + Send;
}

impl<T: SiteTask> Task for T {
    type Output = T::Output;

    fn on_broker(self, broker: &Broker) -> impl Future<Output = Result<T::Output>> + Send {
        self.on_site(broker)
    }
}

impl<T: SiteTask> ClusterTask for T {
    fn on_cluster(self, cluster: &Cluster) -> impl Future<Output = Result<T::Output>> + Send {
        self.on_site(cluster)
    }
}
