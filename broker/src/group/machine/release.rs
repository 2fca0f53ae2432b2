//! The two ends of a release: promoting a lane's members, and rolling the lane back.

use serde::{Deserialize, Serialize};

use super::{Group, count};
use crate::filter::Filter;
use crate::gray::side_lane;
use crate::group::audience::OPEN_END;
use crate::group::report::{Filters, differences};
use crate::group::{Context, Difference, GroupError, LogError};
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, TopicName};

/// A promotion that may go ahead once the lane has drained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Promotion {
    pub lane: Lane,
    pub clients: Vec<ClientId>,
    /// How the lane's subscriptions differ from normal's, which they are about to replace.
    pub differences: Vec<Difference>,
    /// Each claimed queue's end when the promotion was asked for. Later messages do not delay it.
    ends: Vec<(QueueKey, QueueOffset)>,
}

/// Messages of a rolled-back lane that normal does not subscribe to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub topic: TopicName,
    pub messages: u64,
    /// Normal's filter; absent if normal does not read the topic at all.
    pub normal_filter: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RollbackReport {
    /// How many messages the lane was still owed.
    pub handed_over: u64,
    /// The part of them that normal will not consume.
    pub skipped: Vec<Skipped>,
}

impl Group {
    fn check_known(&self, lane: &Lane) -> Result<(), GroupError> {
        if self.ledger.recent_lanes.contains(side_lane(lane)?) || self.live_lanes().contains(lane) {
            return Ok(());
        }
        Err(GroupError::UnknownLane { group: self.name.clone(), lane: lane.clone() })
    }

    fn claimed_queues<'a>(&'a self, lane: &'a Lane) -> impl Iterator<Item = QueueKey> {
        self.ledger
            .claims_of(lane)
            .flat_map(|(topic, claim)| (0..claim.queues).map(|id| QueueKey::new(topic, id)))
    }

    /// Checks that `client`, or else every present member of `lane`, can become normal.
    pub fn plan_promotion(
        &self,
        lane: &Lane,
        client: Option<&ClientId>,
        force: bool,
        cx: &Context<'_>,
    ) -> Result<Promotion, GroupError> {
        self.check_known(lane)?;
        let chosen = || {
            self.roster
                .members_of(lane)
                .filter(|member| client.is_none_or(|client| member.client == *client))
        };
        let mut clients: Vec<ClientId> = chosen().map(|member| member.client.clone()).collect();
        clients.sort();
        clients.dedup();
        if let (Some(client), true) = (client, clients.is_empty()) {
            return Err(GroupError::NotAMember { client: client.clone(), lane: lane.clone() });
        }
        let mut joining: Vec<Filters> = chosen().map(Filters::of_member).collect();
        if joining.is_empty() && self.ledger.claims_of(lane).next().is_some() {
            joining.push(self.filters_of(lane));
        }
        for normal in self.roster.members_of(&Lane::NORMAL).filter(|_| !force) {
            if clients.contains(&normal.client) {
                return Err(GroupError::SameId(normal.client.clone()));
            }
            let present = Filters::of_member(normal);
            if let Some(differences) =
                joining.iter().map(|new| differences(&present, new)).find(|found| !found.is_empty())
            {
                return Err(GroupError::SubscriptionsDiffer {
                    client: normal.client.clone(),
                    lane: lane.clone(),
                    differences,
                });
            }
        }
        let ends = self
            .claimed_queues(lane)
            .map(|queue| (cx.log.bounds(&queue).end, queue))
            .map(|(end, queue)| (queue, end));
        Ok(Promotion {
            lane: lane.clone(),
            clients,
            differences: self.differences_from_normal(lane),
            ends: ends.collect(),
        })
    }

    /// How many of the messages that the lane was owed at the plan it is still owed.
    pub fn left_to_drain(&self, promotion: &Promotion, cx: &Context<'_>) -> Result<u64, LogError> {
        promotion
            .ends
            .iter()
            .map(|(queue, end)| count(self.owed(&promotion.lane, queue, *end, cx)))
            .sum()
    }

    /// Ends the lane if the policy has moved its last member out. Tells whether it did.
    pub fn finish_promotion(&mut self, promotion: &Promotion, cx: &Context<'_>) -> bool {
        let ends = !self.roster.has_members(&promotion.lane)
            && !cx.policy.is_strict(&self.name, &promotion.lane);
        if ends {
            self.end_claims(|lane| *lane == promotion.lane);
        }
        ends
    }

    /// Ends the lane's claims now, which hands its backlog to normal.
    pub fn rollback(
        &mut self,
        lane: &Lane,
        cx: &Context<'_>,
    ) -> Result<RollbackReport, GroupError> {
        self.check_known(lane)?;
        let clients: Vec<ClientId> =
            self.roster.members_of(lane).map(|member| member.client.clone()).collect();
        if !clients.is_empty() {
            return Err(GroupError::HasMembers { lane: lane.clone(), clients });
        }
        if cx.policy.is_strict(&self.name, lane) {
            return Err(GroupError::Strict { group: self.name.clone(), lane: lane.clone() });
        }
        let mut report = RollbackReport::default();
        for (topic, claim) in self.ledger.claims_of(lane) {
            let normal =
                (!self.normal_ignores(topic)).then(|| self.filter_of(&Lane::NORMAL, topic));
            let mut skipped = 0;
            for entry in (0..claim.queues)
                .flat_map(|id| self.owed(lane, &QueueKey::new(topic, id), OPEN_END, cx))
            {
                let entry = entry?;
                report.handed_over += 1;
                let taken = match &normal {
                    Some(filter) => {
                        *filter == Filter::default() || cx.log.matches(&entry, filter)?
                    }
                    None => false,
                };
                skipped += u64::from(!taken);
            }
            if skipped > 0 {
                let normal_filter = normal.as_ref().map(Filter::to_string);
                report.skipped.push(Skipped {
                    topic: topic.clone(),
                    messages: skipped,
                    normal_filter,
                });
            }
        }
        self.remove_unused_pins(lane, report.handed_over);
        self.end_claims(|ended| ended == lane);
        Ok(report)
    }

    /// Forgets a topic that no lane reads any more, and counts the messages that normal was owed.
    pub fn abandon(&mut self, topic: &TopicName, cx: &Context<'_>) -> Result<u64, GroupError> {
        let subscribers = self.roster.members().filter(|member| member.filter(topic).is_some());
        let holders = self.ledger.topics.get(topic).into_iter().flat_map(|ledger| {
            ledger.claims.keys().chain(ledger.tracks.values().flat_map(|track| track.open.keys()))
        });
        if let Some(lane) = subscribers.map(|member| &member.lane).chain(holders).next() {
            let (group, lane, topic) = (self.name.clone(), lane.clone(), topic.clone());
            return Err(GroupError::StillRead { group, lane, topic });
        }
        if !self.topics_with_offsets().any(|read| read == topic) {
            return Ok(0);
        }
        let queues = (0..cx.log.queue_count(topic)).map(|id| QueueKey::new(topic, id));
        let owed = count(queues.flat_map(|queue| self.owed(&Lane::NORMAL, &queue, OPEN_END, cx)))?;
        self.ledger.topics.remove(topic);
        self.effects.redivide();
        Ok(owed)
    }

    /// A topic that only the rolled-back build read should not show as a growing backlog for ever.
    /// But a normal member that has yet to start needs the pin, or it might start past the copies.
    fn remove_unused_pins(&mut self, lane: &Lane, handed_over: u64) {
        let nobody_needs_pins = handed_over == 0 && !self.roster.has_members(&Lane::NORMAL);
        let unused = |topic: &TopicName| {
            self.ledger.topics[topic].claims.len() == 1
                && (nobody_needs_pins || self.normal_ignores(topic))
        };
        let queues: Vec<QueueKey> =
            self.claimed_queues(lane).filter(|queue| unused(&queue.topic)).collect();
        queues.iter().for_each(|queue| self.ledger.track_mut(queue).unpin());
    }
}
