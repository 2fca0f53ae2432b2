//! Flags, strict groups, topic rules and the switch.

use serde::{Deserialize, Serialize};

use super::{Cluster, ClusterTask, Error, Kind, Result, Task};
use crate::core::Broker;
use crate::gateway::Gateway;
use crate::gray::{ClientPattern, Flag, Policy, PolicyError, TopicRule};
use crate::model::{GroupName, Lane, Timestamp, TopicName};

pub(crate) struct ShowPolicy;

impl Task for ShowPolicy {
    type Output = Policy;

    async fn on_broker(self, broker: &Broker) -> Result<Policy> {
        Ok(Policy::clone(&broker.policy.current()))
    }
}

impl ClusterTask for ShowPolicy {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        Ok(gateway.operations.policy())
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<Policy> {
        Ok(cluster.policy().await.policy.clone())
    }
}

/// Answers with the whole policy.
pub(crate) enum ChangePolicy {
    Flag(Flag),
    Unflag { clients: ClientPattern, group: Option<GroupName>, exact: bool },
    Strict { group: GroupName, lane: Lane, on: bool },
    Rule { topic: TopicName, lane: Lane, rule: Option<TopicRule> },
    Switch { on: bool },
}

impl ChangePolicy {
    pub(super) fn apply(&self, policy: &mut Policy) -> std::result::Result<(), PolicyError> {
        match self {
            ChangePolicy::Flag(flag) => policy.set_flag(flag.clone()),
            ChangePolicy::Unflag { clients, group, exact } => {
                let removed = if *exact {
                    policy.remove_exact_flag(clients, group.as_ref())
                } else {
                    policy.remove_flags(clients, group.as_ref())
                };
                match removed {
                    0 => Err(PolicyError::NoSuchFlag(clients.to_string())),
                    _ => Ok(()),
                }
            }
            ChangePolicy::Strict { group, lane, on } => policy.set_strict(group, lane, *on),
            ChangePolicy::Rule { topic, lane, rule } => policy.set_rule(topic, lane, rule.clone()),
            ChangePolicy::Switch { on } => {
                policy.switch(*on, Timestamp::by_system_clock());
                Ok(())
            }
        }
    }

    /// The check that a new rule's topic must pass.
    fn check(&self) -> Option<CheckMarkable> {
        match self {
            ChangePolicy::Rule { topic, rule: Some(_), .. } => Some(CheckMarkable(topic.clone())),
            _ => None,
        }
    }
}

impl Task for ChangePolicy {
    type Output = Policy;

    async fn on_broker(self, broker: &Broker) -> Result<Policy> {
        if let Some(check) = self.check() {
            check.on_broker(broker).await?;
        }
        Ok(broker.policy.change(|policy| self.apply(policy).map(|()| policy.clone()))?)
    }
}

impl ClusterTask for ChangePolicy {
    async fn on_gateway(self, gateway: &Gateway) -> Result<Self::Output> {
        super::gateway::change_policy(gateway, self).await
    }

    async fn on_cluster(self, cluster: &Cluster) -> Result<Policy> {
        if let Some(check) = self.check() {
            cluster.ask_all(&check).await.require_no_refusal()?;
        }
        Ok(cluster.change_policy(|policy| self.apply(policy)).await?.policy.clone())
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct CheckMarkable(pub TopicName);

impl CheckMarkable {
    pub fn refusal(&self) -> Error {
        let cause = format_args!(
            "a rule cannot mark the messages of {}, which is the broker's own",
            self.0
        );
        Error::new(Kind::Invalid, cause)
    }
}

impl Task for CheckMarkable {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        let CheckMarkable(topic) = &self;
        if topic.is_retry()
            || broker.topics.get(topic.as_str()).is_some_and(|topic| !topic.takes_marks())
        {
            return Err(self.refusal());
        }
        Ok(())
    }
}
