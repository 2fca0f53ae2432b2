//! One consumer group as a state machine.
//!
//! Its owner calls one method at a time, and after each carries out [`Group::take_effects`] before
//! anyone else sees the group. That is what keeps a range from opening or closing while a pull is
//! choosing messages, or before the change is on disk.

mod afresh;
mod assignment;
mod claims;
mod membership;
mod merge;
mod offsets;
mod pop;
mod pop_leases;
mod pull;
mod release;
mod seat;

use std::collections::BTreeMap;

pub(crate) use assignment::{AllocateStrategy, AssignmentRequest, BrokerQueue, ReadMode};
pub(super) use claims::ClaimState;
pub(crate) use membership::MemberList;
pub(crate) use merge::{Merge, MergeStep};
pub(crate) use offsets::Committer;
pub(super) use offsets::count;
pub(crate) use pop::{Pop, PopMode, PopResult, Taken};
pub(crate) use pop_leases::{LeaseId, Overdue};
pub(crate) use pull::{Hold, Pass, Pull, Selected, Selection};
pub(crate) use release::{Promotion, RollbackReport, Skipped};

use super::ledger::{StoredGroup, TopicLedger};
use super::locks::Locks;
use super::passage::{Passage, Passenger};
use super::roster::Roster;
use super::{Context, Effects, Member, SubscriptionTable};
use crate::model::{GroupName, Lane, SessionId, Timestamp, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub(super) name: GroupName,
    pub(super) ledger: StoredGroup,
    pub(super) roster: Roster,
    pub(super) locks: Locks,
    pub(super) passages: BTreeMap<Passenger, Passage>,
    /// The lane in which each connection has used a queue before its first heartbeat.
    unannounced: BTreeMap<SessionId, Lane>,
    /// How many held pulls keep each claim in use.
    holds: BTreeMap<Hold, usize>,
    /// How many pops there have been.
    pops: u64,
    /// No window is due before this, in movable time.
    next_due: Option<Timestamp>,
    effects: Effects,
}

impl Group {
    pub fn new(name: GroupName) -> Group {
        Group {
            name,
            ledger: StoredGroup::default(),
            roster: Roster::default(),
            locks: Locks::default(),
            passages: BTreeMap::new(),
            unannounced: BTreeMap::new(),
            holds: BTreeMap::new(),
            pops: 0,
            next_due: Some(Timestamp::default()),
            effects: Effects::default(),
        }
    }

    /// The group after a restart. Grace periods start again, since no member could connect while
    /// the broker was down.
    pub fn restore(name: GroupName, stored: StoredGroup, cx: &Context<'_>) -> Group {
        let mut group = Group { ledger: stored.clone(), ..Group::new(name) };
        for (queue, track) in group.ledger.tracks_mut() {
            track.clamp_to(cx.log.bounds(&queue).end);
        }
        if group.ledger != stored {
            group.effects.redivide();
        }
        for topic in group.ledger.topics.values_mut() {
            topic.claims.values_mut().for_each(|claim| claim.last_used = cx.now.movable);
            topic.orderly.values_mut().for_each(|locked| *locked = cx.now.wall);
        }
        group.ledger.broadcast_lanes.values_mut().for_each(|seen| *seen = cx.now.movable);
        group.resume_passages(cx);
        group.apply_policy(cx);
        group
    }

    pub fn name(&self) -> &GroupName {
        &self.name
    }

    pub fn ledger(&self) -> &StoredGroup {
        &self.ledger
    }

    pub fn members(&self) -> impl Iterator<Item = (SessionId, &Member)> {
        self.roster.iter()
    }

    pub fn subscription_table(&self, lane: &Lane) -> Option<&SubscriptionTable> {
        self.roster.table(lane)
    }

    pub fn is_broadcasting(&self) -> bool {
        self.ledger.broadcasting
    }

    /// Whether it has a member or a claim.
    pub fn is_active(&self) -> bool {
        self.roster.members().next().is_some()
            || self.ledger.topics.values().any(|topic| !topic.claims.is_empty())
    }

    pub fn take_effects(&mut self) -> Effects {
        std::mem::take(&mut self.effects)
    }

    /// Lets time pass: members expire, sidelined clients are notified, and unused claims lapse.
    pub fn tick(&mut self, cx: &Context<'_>) {
        self.expire_members(cx);
        self.tick_passages(cx);
        self.claim_added_queues(cx);
        self.lapse_claims(cx);
    }

    /// Drops what can no longer matter. It visits every queue, so it is for once in a while.
    pub fn tidy(&mut self, cx: &Context<'_>) {
        self.locks.forget_expired(cx.now.wall);
        self.forget_orderly_lanes(cx);
        self.forget_absent_clients(cx);
        self.ledger.topics.retain(|_, topic| *topic != TopicLedger::default());
        for (queue, track) in self.ledger.tracks_mut() {
            if track.has_ranges() && track.forget_ranges_below(cx.log.bounds(&queue).start) {
                self.effects.save_later();
            }
        }
    }

    /// Forgets a deleted topic, so that a new one of the same name starts afresh.
    pub fn forget_topic(&mut self, topic: &TopicName) {
        if let Some(ledger) = self.ledger.topics.get_mut(topic) {
            ledger.tracks.clear();
            ledger.claims.values_mut().for_each(|claim| claim.queues = 0);
            self.effects.redivide();
        }
    }

    /// Forgets every offset, and with them every range and claim. Lanes that still have members
    /// claim their topics anew.
    pub fn forget_offsets(&mut self, cx: &Context<'_>) {
        self.ledger.topics.clear();
        self.effects.redivide();
        let lanes: BTreeMap<_, _> = self
            .roster
            .members()
            .map(|member| (member.lane.clone(), member.consumer.consume_from))
            .collect();
        lanes.iter().for_each(|(lane, &from)| self.subscribe_to_table(lane, from, cx));
    }
}
