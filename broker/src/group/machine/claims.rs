//! How claims begin, which splits a topic's queues, and how they lapse.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Group, Hold};
use crate::filter::Filter;
use crate::gray::MAX_LANES;
use crate::group::ledger::Claim;
use crate::group::{ConsumeFrom, Context, GroupError};
use crate::model::{Lane, QueueKey, TopicName};

/// Why a claim still stands, or that it no longer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::group) enum ClaimState {
    /// A member or a held pull subscribes to it.
    InUse,
    /// Its last subscriber has gone, and may only be restarting.
    Grace {
        left: Duration,
    },
    Strict,
    /// Nobody could take the lane's messages over.
    NoNormalMember,
    /// Normal's filter would drop messages that the lane asked for.
    NormalDiffers,
    /// It is the retry topic's, which must keep the retries of the lane's other topics.
    OtherClaimsRemain,
    Lapsed,
}

impl Group {
    /// Every lane beside normal that has members, claims or unfinished merges.
    pub(in crate::group) fn live_lanes(&self) -> BTreeSet<&Lane> {
        let claiming = self.ledger.topics.values().flat_map(|topic| topic.claims.keys());
        let merging = self
            .ledger
            .topics
            .values()
            .flat_map(|topic| topic.tracks.values())
            .flat_map(|track| track.open.keys());
        let joined =
            self.roster.members().map(|member| &member.lane).filter(|lane| !lane.is_normal());
        claiming.chain(merging).chain(joined).chain(self.ledger.broadcast_lanes.keys()).collect()
    }

    pub(super) fn check_room_for(&self, lane: &Lane) -> Result<(), GroupError> {
        if lane.is_normal() || self.roster.table(lane).is_some() {
            return Ok(());
        }
        let lanes = self.live_lanes();
        if lanes.len() >= MAX_LANES && !lanes.contains(lane) {
            return Err(GroupError::Limit { what: "lanes in one group", limit: MAX_LANES });
        }
        Ok(())
    }

    /// Whether `lane` claims `topic`. A retry stays in its lane only if it does.
    pub fn claims(&self, lane: &Lane, topic: &str) -> bool {
        self.ledger.topics.get(topic).is_some_and(|topic| topic.claims.contains_key(lane))
    }

    /// Subscribes `lane` to everything in its table, after a heartbeat has changed that.
    pub(super) fn subscribe_to_table(&mut self, lane: &Lane, from: ConsumeFrom, cx: &Context<'_>) {
        let table = self.roster.table(lane).cloned().unwrap_or_default();
        if lane.is_normal() {
            for (_, ledger) in
                self.ledger.topics.iter_mut().filter(|(topic, _)| !table.contains_key(*topic))
            {
                if ledger.normal_filter.take().is_some() {
                    self.effects.save_later();
                }
            }
        } else {
            self.note_lane(lane, cx);
        }
        for (topic, subscription) in &table {
            self.subscribe(lane, topic, &subscription.filter, from, cx);
        }
    }

    /// Records that `lane` wants `topic`, which for any lane but normal is a claim.
    pub(super) fn subscribe(
        &mut self,
        lane: &Lane,
        topic: &TopicName,
        filter: &Filter,
        from: ConsumeFrom,
        cx: &Context<'_>,
    ) {
        let remembered = if lane.is_normal() {
            Some(&mut self.ledger.topic_mut(topic).normal_filter)
        } else if self.ledger.broadcasting {
            self.note_lane(lane, cx);
            None
        } else {
            let claim = self.claim(lane, topic, from, cx);
            claim.last_used = cx.now.movable;
            Some(&mut claim.filter)
        };
        if let Some(remembered) =
            remembered.filter(|remembered| remembered.as_ref() != Some(filter))
        {
            *remembered = Some(filter.clone());
            self.effects.save_later();
        }
        self.complete_claims(topic, from, cx);
    }

    /// Remembers that the group has `lane`.
    fn note_lane(&mut self, lane: &Lane, cx: &Context<'_>) {
        let recent = &mut self.ledger.recent_lanes;
        if !recent.contains(lane) {
            recent.drain(..recent.len().saturating_sub(MAX_LANES - 1));
            recent.push(lane.clone());
            self.effects.save_later();
        }
        if self.ledger.broadcasting
            && self.ledger.broadcast_lanes.insert(lane.clone(), cx.now.movable).is_none()
        {
            self.effects.redivide();
        }
    }

    /// The lane's claim on `topic`. A new one splits every queue.
    fn claim(
        &mut self,
        lane: &Lane,
        topic: &TopicName,
        from: ConsumeFrom,
        cx: &Context<'_>,
    ) -> &mut Claim {
        let queues = cx.log.queue_count(topic);
        if self.ledger.claim(topic, lane).is_none() {
            self.note_lane(lane, cx);
            (0..queues).for_each(|id| self.split(lane, &QueueKey::new(topic, id), from, cx));
            self.effects.redivide();
        }
        let new = Claim { filter: None, queues, last_used: cx.now.movable };
        self.ledger.topic_mut(topic).claims.entry(lane.clone()).or_insert(new)
    }

    fn split(&mut self, lane: &Lane, queue: &QueueKey, from: ConsumeFrom, cx: &Context<'_>) {
        let bounds = cx.log.bounds(queue);
        // Where the member would start by itself: the broker tells a new group to read a queue
        // that still has its first message from there, and clients read retries from the start.
        let from_first = bounds.start == cx.log.floor(queue)
            || from == ConsumeFrom::First
            || queue.topic.is_retry();
        let pin = if from_first { bounds.start } else { bounds.end };
        self.ledger.track_mut(queue).split(lane, pin, bounds.end);
    }

    /// Gives strict lanes their claim on `topic`, and every claim the queues added since it was
    /// made. This runs before each pull, so normal cannot get to such a queue first.
    pub(super) fn complete_claims(
        &mut self,
        topic: &TopicName,
        from: ConsumeFrom,
        cx: &Context<'_>,
    ) {
        if self.ledger.broadcasting {
            return;
        }
        for lane in cx.policy.strict_lanes(&self.name) {
            self.claim(lane, topic, from, cx);
        }
        let Some(ledger) =
            self.ledger.topics.get_mut(topic).filter(|ledger| !ledger.claims.is_empty())
        else {
            return;
        };
        let queues = cx.log.queue_count(topic);
        let behind = ledger.claims.iter_mut().filter(|(_, claim)| claim.queues < queues);
        let added: Vec<_> = behind
            .map(|(lane, claim)| (lane.clone(), std::mem::replace(&mut claim.queues, queues)))
            .collect();
        for (lane, first_added) in added {
            (first_added..queues).for_each(|id| {
                self.split(&lane, &QueueKey::new(topic, id), ConsumeFrom::First, cx)
            });
            self.effects.redivide();
        }
    }

    /// Splits added queues even if nobody pulls, so that reports show whose their marks are.
    pub(super) fn claim_added_queues(&mut self, cx: &Context<'_>) {
        let grown = self.ledger.topics.iter().filter(|(topic, ledger)| {
            ledger.claims.values().any(|claim| claim.queues < cx.log.queue_count(topic))
        });
        for topic in grown.map(|(topic, _)| topic.clone()).collect::<Vec<_>>() {
            self.complete_claims(&topic, ConsumeFrom::First, cx);
        }
    }

    pub(super) fn claim_for_strict_lanes(&mut self, cx: &Context<'_>) {
        if cx.policy.strict_lanes(&self.name).next().is_some() {
            // A pin must not pass over messages that a member was about to start with.
            let from = (self.roster.members().map(|member| member.consumer.consume_from))
                .find(|&from| from == ConsumeFrom::First)
                .unwrap_or_default();
            let topics: Vec<TopicName> = self.ledger.topics.keys().cloned().collect();
            topics.iter().for_each(|topic| self.complete_claims(topic, from, cx));
        }
    }

    /// Ends the claims of the chosen lanes. Their open ranges are then merged.
    pub(super) fn end_claims(&mut self, chosen: impl Fn(&Lane) -> bool) {
        let mut ended = self.ledger.broadcast_lanes.extract_if(.., |lane, _| chosen(lane)).count();
        for topic in self.ledger.topics.values_mut() {
            ended += topic.claims.extract_if(.., |lane, _| chosen(lane)).count();
        }
        if ended > 0 {
            self.effects.redivide();
        }
    }

    fn is_in_use(&self, lane: &Lane, topic: &TopicName) -> bool {
        self.roster.members_of(lane).any(|member| member.filter(topic).is_some())
            || self.holds.contains_key(&Hold { lane: lane.clone(), topic: topic.clone() })
    }

    pub(in crate::group) fn claim_state(
        &self,
        lane: &Lane,
        topic: &TopicName,
        claim: &Claim,
        cx: &Context<'_>,
    ) -> ClaimState {
        let grace_ends = claim.last_used + cx.timing.grace;
        let takes_over = |filter: Option<&Filter>| {
            filter.is_some() && (claim.filter.is_none() || filter == claim.filter.as_ref())
        };
        if self.is_in_use(lane, topic) {
            ClaimState::InUse
        } else if cx.now.movable < grace_ends {
            ClaimState::Grace { left: grace_ends.since(cx.now.movable) }
        } else if cx.policy.is_strict(&self.name, lane) {
            ClaimState::Strict
        } else if !self.roster.has_members(&Lane::NORMAL) {
            ClaimState::NoNormalMember
        } else if !self
            .roster
            .members_of(&Lane::NORMAL)
            .all(|member| takes_over(member.filter(topic)))
        {
            ClaimState::NormalDiffers
        } else if topic.is_retry()
            && self.ledger.claims_of(lane).any(|(other, _)| !other.is_retry())
        {
            ClaimState::OtherClaimsRemain
        } else {
            ClaimState::Lapsed
        }
    }

    fn claims_in_state(&self, state: ClaimState, cx: &Context<'_>) -> Vec<(TopicName, Lane)> {
        let claims = self
            .ledger
            .topics
            .iter()
            .flat_map(|(topic, ledger)| ledger.claims.iter().map(move |claim| (topic, claim)));
        claims
            .filter(|(topic, (lane, claim))| self.claim_state(lane, topic, claim, cx) == state)
            .map(|(topic, (lane, _))| (topic.clone(), lane.clone()))
            .collect()
    }

    /// Restarts the grace period of whatever is in use. This runs whenever a use is about to end.
    pub(super) fn renew_claims(&mut self, cx: &Context<'_>) {
        for (topic, lane) in self.claims_in_state(ClaimState::InUse, cx) {
            self.renew_claim(&Hold { lane, topic }, cx);
        }
        for (lane, last_used) in &mut self.ledger.broadcast_lanes {
            if self.roster.has_members(lane) {
                *last_used = cx.now.movable;
            }
        }
    }

    pub(super) fn renew_claim(&mut self, Hold { lane, topic }: &Hold, cx: &Context<'_>) {
        if let Some(claim) = self.ledger.claim_mut(topic, lane) {
            claim.last_used = cx.now.movable;
        }
    }

    pub(super) fn lapse_claims(&mut self, cx: &Context<'_>) {
        self.renew_claims(cx);
        for (topic, lane) in self.claims_in_state(ClaimState::Lapsed, cx) {
            self.ledger.topic_mut(&topic).claims.remove(&lane);
            self.effects.redivide();
        }
        let lapsed = |lane: &Lane, last_used: &mut _| {
            !self.roster.has_members(lane) && cx.now.movable.since(*last_used) >= cx.timing.grace
        };
        if self.ledger.broadcast_lanes.extract_if(.., lapsed).count() > 0 {
            self.effects.redivide();
        }
    }
}
