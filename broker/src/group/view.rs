//! A read-only view of a whole group, and the questions that need several of its parts.

use std::collections::BTreeSet;
use std::time::Duration;

use graymq_commitlog::Entry;

use super::callers::Callers;
use super::claims::Claim;
use super::context::{Context, Entries};
use super::lane_filter::{LaneFilter, OPEN_END};
use super::locks::Locks;
use super::members::{self, Member, Members};
use super::release::PausedMember;
use super::release::sides::{self, Pause};
use super::routing::Routing;
use super::unread_retries;
use crate::gray::{Difference, Filters};
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, TopicName};

/// Why a claim still stands, or that it no longer does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ClaimState {
    /// A member or a held pull subscribes to it.
    InUse,
    /// Its last subscriber has gone, but may only be restarting.
    Grace { left: Duration },
    /// The group is strict for the lane.
    Strict,
    /// Nobody could take the lane's messages over.
    NoNormalMember,
    /// Normal's filter would drop messages that the lane asked for.
    NormalDiffers,
    /// It is a claim on a retry topic, which must keep the retries of the lane's other topics.
    OtherClaimsRemain,
    /// Nothing keeps it, so the next tick ends it.
    Lapsed,
}

#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub members: &'a Members,
    pub locks: &'a Locks,
    pub callers: &'a Callers,
    pub routing: &'a Routing,
    /// In a gateway, the clients that read the group's messages without lanes.
    pub direct_consumers: &'a BTreeSet<ClientId>,
    pub cx: &'a Context<'a>,
}

impl<'a> View<'a> {
    pub fn is_broadcasting(self) -> bool {
        self.routing.header.is_broadcasting()
    }

    pub fn is_strict(self, lane: &Lane) -> bool {
        self.cx.policy.is_strict(&self.routing.group, lane)
    }

    /// Every lane other than normal that has members, claims or unfinished merges.
    pub fn live_lanes(self) -> BTreeSet<&'a Lane> {
        self.routing.live_lanes(self.members)
    }

    /// Normal, and every lane that is live or strict.
    pub fn all_lanes(self) -> BTreeSet<&'a Lane> {
        let mut lanes = self.live_lanes();
        lanes.extend(self.cx.policy.strict_lanes(&self.routing.group));
        lanes.insert(&Lane::NORMAL);
        lanes
    }

    /// The members that a release has paused, each with the cause.
    pub fn paused(self) -> impl Iterator<Item = (&'a Member, Pause)> {
        let paused = self.members.all().filter(|member| member.lane.is_paused());
        paused.filter_map(move |member| {
            Some((member, sides::place(self.routing, member.into(), self.cx).err()?))
        })
    }

    pub fn paused_members(self) -> impl Iterator<Item = PausedMember> {
        self.paused().map(|(member, pause)| PausedMember {
            client_id: member.client.clone(),
            reason: pause.to_string(),
            replaced: matches!(pause, Pause::OtherBuild { replaced: true, .. }),
        })
    }

    /// The topics that a lane subscribes to, claims, or has offsets on.
    pub fn topics_of(self, lane: &'a Lane) -> BTreeSet<&'a TopicName> {
        let Routing { claims, offsets, .. } = self.routing;
        let mut topics = BTreeSet::new();
        for member in self.members.of_lane(lane) {
            topics.extend(member.consumer.subscriptions.keys());
        }
        topics.extend(claims.of_lane(lane).map(|(topic, _)| topic));
        for (queue, row) in offsets.iter() {
            if row.lanes().any(|with_offset| with_offset == lane) {
                topics.insert(&queue.topic);
            }
        }
        topics
    }

    /// What a lane subscribes to, or did when it last had members.
    pub fn filters_of(self, lane: &Lane) -> Filters {
        if let Some(table) = self.members.table(lane).filter(|table| !table.is_empty()) {
            return members::filters_of(table);
        }
        let claims = &self.routing.claims;
        claims.topics().filter_map(|topic| Some((topic, claims.filter(lane, topic)?))).collect()
    }

    /// How `lane` differs from normal. There is no difference until both have subscribed.
    pub fn differences_from_normal(self, lane: &Lane) -> Vec<Difference> {
        let normal = self.filters_of(&Lane::NORMAL);
        let new = self.filters_of(lane);
        if normal.is_empty() || new.is_empty() {
            return Vec::new();
        }
        normal.differences(&new)
    }

    pub fn claim_state(self, lane: &Lane, topic: &TopicName, claim: &Claim) -> ClaimState {
        let claims = &self.routing.claims;
        let grace_ends = claims.last_used(lane, topic) + self.cx.timing.grace;
        let can_take_over = |member: &Member| match (member.filter(topic), &claim.filter) {
            (Some(normal), Some(claimed)) => normal == claimed,
            (Some(_), None) => true,
            (None, _) => unread_retries::needs_copies(self, member, topic),
        };
        if self.members.has_subscriber(lane, topic) || claims.has_held_pull(lane, topic) {
            ClaimState::InUse
        } else if self.cx.now.movable < grace_ends {
            ClaimState::Grace { left: grace_ends.since(self.cx.now.movable) }
        } else if self.is_strict(lane) {
            ClaimState::Strict
        } else if !self.members.has_members(&Lane::NORMAL) {
            ClaimState::NoNormalMember
        } else if !self.members.of_lane(&Lane::NORMAL).all(can_take_over) {
            ClaimState::NormalDiffers
        } else if topic.is_retry() && claims.of_lane(lane).any(|(other, _)| !other.is_retry()) {
            ClaimState::OtherClaimsRemain
        } else {
            ClaimState::Lapsed
        }
    }

    /// The messages below `until` that make up the lag of `lane`. It would be served them, they
    /// pass its filter, and it has neither committed nor acknowledged them.
    pub fn unconsumed(self, lane: &Lane, queue: &QueueKey, until: QueueOffset) -> Entries<'a> {
        let offsets = &self.routing.offsets;
        let log = self.cx.log;
        let uncommitted = offsets.uncommitted(lane, queue, log);
        let filter = self.routing.filter_of(self.members, lane, &queue.topic);
        let Some(filter) =
            self.routing.lane_filter(lane, queue, uncommitted.start, filter, self.cx)
        else {
            return Box::new(std::iter::empty());
        };
        let end = uncommitted.end.min(until);
        let first = offsets.scans().first_served(lane, queue, &filter, uncommitted.start..end, log);
        let cursor = offsets.cursor(lane, queue);
        let is_finished =
            move |entry: &Entry| cursor.is_some_and(|cursor| cursor.has_finished(entry.offset));
        let unfinished = filter.served(log, queue, first..end).filter(move |it| !is_finished(it));
        let left = self.left_unread(lane, queue, uncommitted.start.min(until));
        Box::new(left.chain(unfinished))
    }

    /// The messages below `until` that ended lanes have left, and that `lane` must go back for.
    fn left_unread(self, lane: &Lane, queue: &QueueKey, until: QueueOffset) -> Entries<'a> {
        let Some(row) = self.routing.offsets.get(queue).filter(|_| lane.is_normal()) else {
            return Box::new(std::iter::empty());
        };
        let filter = self.routing.filter_of(self.members, lane, &queue.topic);
        let (log, queue) = (self.cx.log, queue.clone());
        Box::new(row.unread_ranges().flat_map(move |(_, range)| {
            let offsets = range.offsets.start..range.offsets.end.min(until);
            LaneFilter::lane(range, filter.clone()).served(log, &queue, offsets)
        }))
    }

    /// The same for all queues of `topic`, up to their ends.
    pub fn unconsumed_in_topic(
        self,
        lane: &'a Lane,
        topic: &TopicName,
    ) -> impl Iterator<Item = Entry> + use<'a> {
        self.cx.queues(topic).flat_map(move |queue| self.unconsumed(lane, &queue, OPEN_END))
    }
}
