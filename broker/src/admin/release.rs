//! The two ends of a release. In a cluster, neither begins unless every broker answers.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::groups::ShowGroup;
use super::{Cluster, Error, Kind, Operation, Result, Task, merge};
use crate::core::{Broker, PromoteOptions, PromotionReport};
use crate::group::{GroupError, MemberStatus, Promotion, RollbackReport};
use crate::model::{GroupName, Lane, TopicName};

pub(crate) struct Promote {
    pub group: GroupName,
    pub options: PromoteOptions,
}

impl Task for Promote {
    type Output = PromotionReport;

    async fn on_broker(self, broker: &Broker) -> Result<PromotionReport> {
        Ok(broker.promote(&self.group, &self.options).await?)
    }
}

impl Operation for Promote {
    /// The flags are one change for all brokers, made once each has drained.
    async fn on_cluster(self, cluster: &Cluster) -> Result<PromotionReport> {
        let Promote { group, options } = self;
        let plan = PlanPromotion { group: group.clone(), options: options.clone() };
        let mut counts = Vec::new();
        for (broker, promotion) in cluster.ask_all(&plan).await.require_found()? {
            counts.push((broker, CountUndrained { group: group.clone(), promotion }));
        }
        let owed = || async {
            let owed = cluster.ask_each(&counts).await.require_found()?;
            Ok::<_, Error>(owed.into_iter().map(|(_, owed)| owed).sum())
        };
        let undrained = options.drain(&group, owed).await?;

        // Members may have come and gone during the wait.
        let (mut clients, mut differences, mut finishes) =
            (BTreeSet::new(), Vec::new(), Vec::new());
        for (broker, promotion) in cluster.ask_all(&plan).await.require_found()? {
            clients.extend(promotion.clients.clone());
            merge::extend_unique(&mut differences, promotion.differences.clone());
            finishes.push((broker, FinishPromotion { group: group.clone(), promotion }));
        }
        let promoted = Vec::from_iter(clients);
        cluster.change_policy(|policy| policy.promote(&group, &promoted)).await?;
        let ended = cluster.ask_each(&finishes).await.require_found()?;
        let lane_ended = ended.iter().all(|&(_, ended)| ended);
        Ok(PromotionReport { promoted, lane_ended, differences, undrained })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct PlanPromotion {
    group: GroupName,
    options: PromoteOptions,
}

impl Task for PlanPromotion {
    type Output = Promotion;

    async fn on_broker(self, broker: &Broker) -> Result<Promotion> {
        broker.plan_promotion(&self.group, &self.options).map_err(|error| match error {
            // It may read from other brokers only.
            crate::error::Error::Group(GroupError::NotAMember { .. }) => {
                Error::new(Kind::NotFound, error)
            }
            error => error.into(),
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct CountUndrained {
    group: GroupName,
    promotion: Promotion,
}

impl Task for CountUndrained {
    type Output = u64;

    async fn on_broker(self, broker: &Broker) -> Result<u64> {
        Ok(broker.left_to_drain(&self.group, &self.promotion)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct FinishPromotion {
    group: GroupName,
    promotion: Promotion,
}

impl Task for FinishPromotion {
    type Output = bool;

    async fn on_broker(self, broker: &Broker) -> Result<bool> {
        Ok(broker.finish_promotion(&self.group, &self.promotion)?)
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Rollback {
    pub group: GroupName,
    pub lane: Lane,
}

impl Task for Rollback {
    type Output = RollbackReport;

    async fn on_broker(self, broker: &Broker) -> Result<RollbackReport> {
        Ok(broker.rollback(&self.group, &self.lane)?)
    }
}

impl Operation for Rollback {
    async fn on_cluster(self, cluster: &Cluster) -> Result<RollbackReport> {
        // A broker that has just restarted knows no members yet, and would go ahead alone.
        let statuses = cluster.ask_all(&ShowGroup(self.group.clone())).await.require_found()?;
        let lanes = statuses.into_iter().flat_map(|(_, status)| status.report.lanes);
        let members =
            lanes.filter(|status| status.lane == self.lane).flat_map(|status| status.members);
        let clients: BTreeSet<_> = members.map(|member| member.client_id).collect();
        if !clients.is_empty() && !self.lane.is_normal() {
            let refusal =
                GroupError::HasMembers { lane: self.lane, clients: Vec::from_iter(clients) };
            return Err(crate::error::Error::Group(refusal).into());
        }
        Ok(merge::rollback(cluster.ask_all(&self).await.require_found()?))
    }
}

/// Drops a group's offsets on a topic that a release has stopped reading.
#[derive(Serialize, Deserialize)]
pub(crate) struct AbandonTopic {
    pub group: GroupName,
    pub topic: TopicName,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Abandoned {
    /// How many messages the group was still owed.
    pub skipped: u64,
}

impl Task for AbandonTopic {
    type Output = Abandoned;

    async fn on_broker(self, broker: &Broker) -> Result<Abandoned> {
        Ok(Abandoned { skipped: broker.abandon(&self.group, &self.topic)? })
    }
}

impl Operation for AbandonTopic {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Abandoned> {
        // As with a rollback, a broker that knows no members yet must not go ahead alone.
        let statuses = cluster.ask_all(&ShowGroup(self.group.clone())).await.require_found()?;
        let mut lanes = statuses.into_iter().flat_map(|(_, status)| status.report.lanes);
        let subscribes = |member: &MemberStatus| member.subscriptions.contains_key(&self.topic);
        if let Some(status) = lanes.find(|status| status.members.iter().any(subscribes)) {
            let AbandonTopic { group, topic } = self;
            let refusal = GroupError::StillRead { group, lane: status.lane, topic };
            return Err(crate::error::Error::Group(refusal).into());
        }
        let parts = cluster.ask_all(&self).await.require_found()?;
        Ok(Abandoned { skipped: parts.into_iter().map(|(_, part)| part.skipped).sum() })
    }
}
