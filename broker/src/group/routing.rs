//! The stored state that decides which lane is served what: the header, the claims and the offsets.
//!
//! This file keeps the three consistent. A new claim splits every queue of its topic, so a lane
//! with a claim has an open range on each of them. An open range without a claim is being merged.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use graymq_commitlog::Entry;

use super::claims::Claims;
use super::context::Context;
use super::effects::Effects;
use super::error::GroupError;
use super::header::Header;
use super::lane_filter::{LaneFilter, LaneRange, OPEN_END};
use super::members::{ConsumeFrom, Member, Members};
use super::offsets::Offsets;
use super::release::progress::{self, Opened};
use crate::filter::Filter;
use crate::gray::{Filters, MAX_LANES};
use crate::model::{GroupName, Lane, QueueId, QueueKey, QueueOffset, Timestamp, TopicName};

#[derive(Clone, Debug)]
pub(super) struct Routing {
    pub group: GroupName,
    pub header: Header,
    pub claims: Claims,
    pub offsets: Offsets,
}

/// Whether a consumer that has no offset on `queue` starts with its oldest message.
///
/// The broker tells a new group to read from the start if the queue still has its first message.
/// Clients always read retry topics from the start.
pub(super) fn starts_at_oldest(
    queue: &QueueKey,
    oldest: QueueOffset,
    from: ConsumeFrom,
    cx: &Context<'_>,
) -> bool {
    oldest == cx.log.first_offset(queue) || from == ConsumeFrom::First || queue.topic.is_retry()
}

/// Where such a consumer starts.
fn pin(queue: &QueueKey, from: ConsumeFrom, cx: &Context<'_>) -> QueueOffset {
    let Range { start, end } = cx.log.bounds(queue);
    if starts_at_oldest(queue, start, from, cx) { start } else { end }
}

impl Routing {
    /// What `lane` is served on `queue` from `offset` on; `None` if the lane has no range there.
    pub fn lane_filter(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        offset: QueueOffset,
        filter: Filter,
        cx: &Context<'_>,
    ) -> Option<LaneFilter> {
        let whole_queue = |lane| LaneRange::new(lane, QueueOffset(0)..OPEN_END, None);
        match (self.header.is_broadcasting(), lane.is_normal()) {
            (true, true) => {
                let lanes =
                    self.header.broadcast_lanes().chain(cx.policy.strict_lanes(&self.group));
                Some(LaneFilter::normal(None, lanes.map(whole_queue).collect(), filter))
            }
            (true, false) => Some(LaneFilter::lane(whole_queue(lane), filter)),
            (false, true) => {
                let ranges =
                    self.offsets.get(queue).into_iter().flat_map(|it| it.ranges_from(offset));
                let withheld = ranges.map(|(_, range)| range).collect();
                Some(LaneFilter::normal(Some(&self.group), withheld, filter))
            }
            (false, false) => Some(self.offsets.open_range(lane, queue)?.lane_filter(lane, filter)),
        }
    }

    /// The range that keeps a message from normal, with its lane.
    pub fn range_with(
        &self,
        queue: &QueueKey,
        entry: &Entry,
        cx: &Context<'_>,
    ) -> Option<(&Lane, LaneRange)> {
        self.offsets.get(queue)?.ranges_from(entry.offset).find(|(_, range)| {
            let by_content = || range.choice(entry, cx.log).is_some_and(|it| it.is_canary());
            range.covers(entry, None).unwrap_or_else(by_content)
        })
    }

    /// The only filters that `lane` may use, if a release has fixed them.
    pub fn fixed_filters(&self, lane: &Lane) -> Option<&Filters> {
        self.header.release()?.fixed_filters(lane)
    }

    /// The filter of `lane` on `topic`: the one in its subscription table, or else the one that it
    /// had last. If neither is known, it takes everything.
    pub fn filter_of(&self, members: &Members, lane: &Lane, topic: &TopicName) -> Filter {
        let present = members.subscription(lane, topic).map(|subscription| &subscription.filter);
        let fixed = || self.fixed_filters(lane)?.get(topic.as_str());
        let known = present.or_else(fixed).or_else(|| self.claims.filter(lane, topic));
        known.cloned().unwrap_or_default()
    }

    /// Whether normal is known not to read `topic`: by a release, or else by its members.
    pub fn normal_ignores(&self, members: &Members, topic: &TopicName) -> bool {
        if let Some(fixed) = self.fixed_filters(&Lane::NORMAL).filter(|_| !topic.is_retry()) {
            return fixed.get(topic.as_str()).is_none();
        }
        members.has_members(&Lane::NORMAL)
            && !members.has_subscriber(&Lane::NORMAL, topic)
            && self.claims.filter(&Lane::NORMAL, topic).is_none()
    }

    /// Whether `lane` may consume `topic` itself. Otherwise what it has left is merged.
    pub fn consumes(&self, lane: &Lane, topic: &TopicName) -> bool {
        lane.is_normal() || self.claims.has(lane, topic)
    }

    /// Whether [`Routing::subscribe`] would make a change that must be saved at once.
    pub fn must_save_to_subscribe(&self, lane: &Lane, topic: &TopicName) -> bool {
        if self.header.is_broadcasting() {
            !lane.is_normal() && !self.header.has_broadcast_lane(lane)
        } else {
            let claims =
                || !self.consumes(lane, topic) && !progress::waits_for_merge(self, lane, topic);
            !lane.is_normal() && (claims() || progress::would_fix_filter(self, lane, topic))
        }
    }

    /// The same for [`Routing::subscribe_lane`], once `member` has joined.
    pub fn must_save_to_join(&self, member: &Member) -> bool {
        let lane = &member.lane;
        if lane.is_paused() {
            false
        } else if self.header.is_broadcasting() {
            !lane.is_normal() && !self.header.has_broadcast_lane(lane)
        } else {
            member.consumer.subscriptions.keys().any(|it| self.must_save_to_subscribe(lane, it))
        }
    }

    /// Subscribes `lane` to everything in its subscription table.
    pub fn subscribe_lane(
        &mut self,
        members: &Members,
        lane: &Lane,
        from: ConsumeFrom,
        cx: &Context<'_>,
    ) {
        let Some(table) = members.table(lane) else { return };
        if lane.is_normal() {
            self.claims.retain_normal_filters(|topic| {
                table.contains_key(topic) || members.pops_retry_topic(lane, topic)
            });
        } else {
            self.header.note_lane(lane, cx.now.movable);
        }
        for (topic, subscription) in table {
            self.subscribe(lane, topic, &subscription.filter, from, cx);
        }
    }

    /// The same for every lane that has members.
    pub fn subscribe_all_lanes(&mut self, members: &Members, cx: &Context<'_>) {
        let lanes: BTreeMap<&Lane, ConsumeFrom> =
            members.all().map(|member| (&member.lane, member.consumer.consume_from)).collect();
        for (lane, from) in lanes {
            self.subscribe_lane(members, lane, from, cx);
        }
    }

    /// Records that `lane` reads `topic`. For any lane but normal, that is a claim.
    pub fn subscribe(
        &mut self,
        lane: &Lane,
        topic: &TopicName,
        filter: &Filter,
        from: ConsumeFrom,
        cx: &Context<'_>,
    ) {
        if lane.is_normal() {
            self.claims.set_filter(lane, topic, filter);
        } else if self.header.is_broadcasting() {
            self.header.note_lane(lane, cx.now.movable);
        } else {
            progress::fix_filter(self, lane, topic, filter, cx);
            self.claim(lane, topic, from, cx);
            self.claims.renew(lane, topic, cx.now.movable);
            self.claims.set_filter(lane, topic, filter);
        }
        self.complete_claims(topic, from, cx);
    }

    /// Gives `lane` a claim on `topic`, unless it has one or must wait for a merge.
    fn claim(&mut self, lane: &Lane, topic: &TopicName, from: ConsumeFrom, cx: &Context<'_>) {
        if cx.can_save
            && !self.claims.has(lane, topic)
            && !progress::waits_for_merge(self, lane, topic)
        {
            self.header.note_lane(lane, cx.now.movable);
            let count = if cx.log.is_upstream() { 0 } else { cx.log.queue_count(topic) };
            self.split(lane, topic, 0..count, |queue| pin(queue, from, cx), cx);
            self.claims.renew(lane, topic, cx.now.movable);
        }
    }

    /// Extends the lane's claim to the queues `ids`, and opens a range on each. `pin` tells where a
    /// group starts that is new to a queue.
    pub fn split(
        &mut self,
        lane: &Lane,
        topic: &TopicName,
        ids: Range<QueueId>,
        pin: impl Fn(&QueueKey) -> QueueOffset,
        cx: &Context<'_>,
    ) {
        self.claims.claim_queues(lane, topic, ids.end);
        for id in ids {
            let queue = QueueKey::new(topic, id);
            let is_open = self.offsets.open_range(lane, &queue).is_some();
            self.offsets.split(lane, &queue, pin(&queue), cx.log.bounds(&queue).end);
            if self.header.open_release().is_some_and(|release| release.lane == *lane) {
                let opened = if is_open { Opened::Earlier } else { Opened::JustNow };
                progress::divide(self, &queue, opened, cx);
            }
        }
    }

    /// Gives strict lanes their claim on `topic`, and extends every claim to the queues that were
    /// added since it was made. This runs before each pull, so normal cannot read such a queue
    /// first. While saving fails it does nothing, since normal must not have to wait.
    pub fn complete_claims(&mut self, topic: &TopicName, from: ConsumeFrom, cx: &Context<'_>) {
        if self.header.is_broadcasting() || !cx.can_save {
            return;
        }
        for lane in cx.policy.strict_lanes(&self.group) {
            self.claim(lane, topic, from, cx);
        }
        // A gateway splits later, when it has asked its upstream broker.
        if !cx.log.is_upstream() {
            for (lane, added) in self.unsplit(topic, cx.log.queue_count(topic)) {
                self.split(&lane, topic, added, |queue| pin(queue, ConsumeFrom::First, cx), cx);
            }
        }
    }

    /// The lanes whose claim on `topic` lacks some of its `count` queues, each with those queues.
    pub fn unsplit(&self, topic: &TopicName, count: u32) -> Vec<(Lane, Range<QueueId>)> {
        let incomplete = self.claims.on_topic(topic).filter(|(_, claim)| claim.queues < count);
        incomplete.map(|(lane, claim)| (lane.clone(), claim.queues..count)).collect()
    }

    /// Whether the group has subscribed to `topic`, or has an offset there.
    pub fn has_topic(&self, topic: &TopicName) -> bool {
        self.claims.has_topic(topic) || self.offsets.has_topic(topic)
    }

    /// Makes the claims follow the policy and the topics, unless saving fails. `from` is where a
    /// strict lane's new claim is pinned.
    pub fn update_claims(&mut self, from: ConsumeFrom, cx: &Context<'_>) {
        if !cx.can_save {
            return;
        }
        if !cx.policy.is_switched_on() {
            return self.end_claims(|_| true);
        }
        let topics: Vec<TopicName> = self.claims.topics().cloned().collect();
        for topic in &topics {
            self.complete_claims(topic, from, cx);
        }
    }

    /// The same after the policy has changed. A lane that has become strict also claims the topics
    /// on which the group has only offsets.
    pub fn apply_policy(&mut self, from: ConsumeFrom, cx: &Context<'_>) {
        self.update_claims(from, cx);
        if cx.policy.strict_lanes(&self.group).next().is_some() {
            let topics: Vec<TopicName> = self.offsets.topics().into_iter().cloned().collect();
            for topic in &topics {
                self.complete_claims(topic, from, cx);
            }
        }
    }

    /// Ends all claims of the lanes that `has_ended` chooses. Their open ranges are then merged.
    pub fn end_claims(&mut self, has_ended: impl Fn(&Lane) -> bool) {
        self.header.end_broadcast_lanes(&has_ended);
        self.claims.end_where(|lane, _| has_ended(lane));
    }

    /// Restarts the grace period of all that `member` uses, since it may be about to stop.
    pub fn renew_claims_of(&mut self, member: &Member, now: Timestamp) {
        if member.lane.is_normal() {
            return;
        }
        self.header.renew(&member.lane, now);
        for topic in member.topics() {
            self.claims.renew(&member.lane, topic, now);
        }
    }

    /// Stores the offset that a consumer in `lane` has committed.
    pub fn commit(
        &mut self,
        lane: &Lane,
        queue: &QueueKey,
        offset: QueueOffset,
        effects: &mut Effects,
    ) {
        if !self.consumes(lane, &queue.topic) {
            // During a merge, the lane's offset is also how far the copying has got.
            if self.offsets.committed(lane, queue) > Some(offset) {
                return;
            }
            // The commit ends the lane's leases, for which the merge may be waiting.
            if self.offsets.inflight(lane, queue).is_some() {
                effects.deadline.at_once();
            }
        }
        self.offsets.commit(lane, queue, offset, effects);
    }

    /// Forgets the queues of a deleted topic. Its claims stay, for a new topic of the same name.
    pub fn forget_queues(&mut self, topic: &TopicName) {
        self.offsets.remove_topics(|removed| removed == topic);
        let lanes: Vec<Lane> = self.claims.on_topic(topic).map(|(lane, _)| lane.clone()).collect();
        for lane in &lanes {
            self.claims.claim_queues(lane, topic, 0);
        }
    }

    /// Forgets the claims, filters and offsets of the topics that `is_removed` chooses.
    pub fn remove_topics(&mut self, is_removed: impl Fn(&TopicName) -> bool) {
        let topics: Vec<_> = self.claims.topics().filter(|t| is_removed(t)).cloned().collect();
        for topic in &topics {
            self.claims.remove_topic(topic);
        }
        self.offsets.remove_topics(is_removed);
    }

    /// Puts every lane at the start of the emptied queues, and keeps only the claims that connected
    /// clients would make again. Held pulls do not count in `left_lanes`, which members just left.
    pub fn reset_to_start(
        &mut self,
        members: &Members,
        left_lanes: &BTreeSet<Lane>,
        cx: &Context<'_>,
    ) {
        let unused: Vec<(Lane, TopicName)> = self
            .claims
            .iter()
            .filter(|(topic, lane, _)| {
                let is_held = !left_lanes.contains(lane) && self.claims.has_held_pull(lane, topic);
                !is_held && !members.has_subscriber(lane, topic)
            })
            .map(|(topic, lane, _)| (lane.clone(), topic.clone()))
            .collect();
        for (lane, topic) in &unused {
            self.claims.end(lane, topic);
        }
        if !members.has_members(&Lane::NORMAL) {
            self.claims.retain_normal_filters(|_| false);
        }
        self.offsets.reset_to_start(cx.log, |lane, topic| self.claims.has(lane, topic));
        progress::divide_all(self, cx);
        self.header.end_broadcast_lanes(|lane| !members.has_members(lane));
        let lanes = self.live_lanes(members).into_iter().cloned().collect();
        self.header.set_recent_lanes(lanes);
    }

    /// Every lane other than normal that has members, claims or unfinished merges.
    pub fn live_lanes<'a>(&'a self, members: &'a Members) -> BTreeSet<&'a Lane> {
        let mut lanes: BTreeSet<&Lane> = members.gray_lanes().collect();
        lanes.extend(self.claims.iter().map(|(_, lane, _)| lane));
        lanes.extend(self.offsets.iter().flat_map(|(_, row)| row.open.keys()));
        lanes.extend(self.header.broadcast_lanes());
        lanes
    }

    /// Refuses a lane that would be one too many.
    pub fn check_room_for(&self, members: &Members, lane: &Lane) -> Result<(), GroupError> {
        if members.table(lane).is_some() || lane.is_paused() {
            return Ok(());
        }
        let lanes = self.live_lanes(members);
        if lanes.len() >= MAX_LANES && !lanes.contains(lane) {
            return Err(GroupError::Limit { what: "lanes in one group", limit: MAX_LANES });
        }
        Ok(())
    }

    /// Refuses a request's own filter if a release has fixed another one for its lane.
    pub fn check_filter(
        &self,
        lane: &Lane,
        topic: &TopicName,
        filter: &Filter,
    ) -> Result<(), GroupError> {
        let Some(fixed) = self.fixed_filters(lane).filter(|_| !topic.is_retry()) else {
            return Ok(());
        };
        // Only the canary may still add a topic.
        if fixed.get(topic.as_str()).map_or(!lane.is_normal(), |fixed| fixed == filter) {
            return Ok(());
        }
        let (group, lane, topic) = (self.group.clone(), lane.clone(), topic.clone());
        Err(GroupError::FilterIsFixed { group, lane, topic })
    }

    /// Refuses a request's subscription if it needs a new claim that cannot be made.
    pub fn check_subscription(
        &self,
        members: &Members,
        lane: &Lane,
        topic: &TopicName,
        cx: &Context<'_>,
    ) -> Result<(), GroupError> {
        if !self.must_save_to_subscribe(lane, topic) {
            Ok(())
        } else if cx.can_save {
            self.check_room_for(members, lane)
        } else {
            Err(GroupError::CannotSave)
        }
    }
}
