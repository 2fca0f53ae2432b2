//! Members joining, leaving and changing lanes. Each of these changes several parts of a group.

use super::callers::Callers;
use super::context::Context;
use super::effects::Effects;
use super::error::GroupError;
use super::leases;
use super::locks::LOCK_LIFETIME;
use super::members::{Agreement, Member, Members};
use super::release::{Watch, progress, sides};
use super::routing::Routing;
use crate::model::{Lane, SessionId, Timestamp};

/// The parts of a group that its members affect.
pub(super) struct Joining<'a> {
    pub members: &'a mut Members,
    pub callers: &'a mut Callers,
    pub routing: &'a mut Routing,
    pub watch: &'a mut Watch,
    pub effects: &'a mut Effects,
    /// When a clustering member was last present, in movable time.
    pub clustering_seen: &'a mut Timestamp,
    pub cx: &'a Context<'a>,
}

impl Joining<'_> {
    /// Adds or renews the member that a heartbeat describes.
    pub fn heartbeat(&mut self, session: SessionId, mut member: Member) -> Result<(), GroupError> {
        if self.follow_release() {
            self.place_members();
        }
        member.lane = sides::lane_of(self.routing, (&member).into(), self.cx);
        self.routing.check_room_for(self.members, &member.lane)?;
        let changes_lane = self.callers.former_lane(session, &member.lane, self.members).is_some();
        if !self.cx.can_save && self.must_save_to_join(&member, changes_lane) {
            if self.members.get(session).is_none() {
                self.refuse(session, &member);
            }
            return Err(GroupError::CannotSave);
        }
        self.note_last_use(session);
        if member.consumer.capabilities.only_pops {
            leases::release_overdue(self.routing, self.effects, self.cx);
            if member.lane.is_paused() {
                // It may never finish, so its holds run out as locks would.
                leases::release_held_by(
                    self.routing,
                    session,
                    LOCK_LIFETIME,
                    self.effects,
                    self.cx,
                );
            }
        }
        let changes_model = self.may_change_model(session, &member);
        if changes_model {
            self.routing.header.set_broadcasting(member.consumer.broadcasting);
            self.routing.end_claims(|_| true);
        }
        let client = member.client.clone();
        self.join(session, member);
        self.callers.name_session(session, &client, self.effects, self.cx);
        if changes_model {
            self.routing.subscribe_all_lanes(self.members, self.cx);
        }
        Ok(())
    }

    /// Whether a heartbeat changes the group's message model. That ends all claims, so one member
    /// that is configured differently from the others must not cause it.
    fn may_change_model(&self, session: SessionId, member: &Member) -> bool {
        let Joining { routing, cx, .. } = self;
        let broadcasting = member.consumer.broadcasting;
        if broadcasting == routing.header.is_broadcasting()
            || !cx.can_save
            || member.lane.is_paused()
            || (broadcasting && routing.header.open_release().is_some())
        {
            return false;
        }
        let mut others = self.members.iter().filter(|(other, _)| *other != session);
        // The clustering members may only be restarting.
        let in_grace = cx.now.movable < *self.clustering_seen + cx.timing.grace;
        others.all(|(_, other)| other.consumer.broadcasting == broadcasting)
            && (!in_grace || routing.claims.is_empty())
    }

    fn must_save_to_join(&self, member: &Member, changes_lane: bool) -> bool {
        self.routing.must_save_to_join(member)
            || self.callers.must_save_to_join(member, changes_lane)
    }

    /// Puts a member into its lane. A change of lane is a leave and a join.
    fn join(&mut self, session: SessionId, member: Member) {
        let cx = self.cx;
        let former = self.callers.former_lane(session, &member.lane, self.members);
        if former.is_some() {
            self.remove(session);
            self.effects.wake_pulls = true;
        }
        let broadcasting = self.routing.header.is_broadcasting();
        self.callers.join(session, &member, former.as_ref(), broadcasting, self.effects, cx);
        let lane = member.lane.clone();
        let from = member.consumer.consume_from;
        let agreement = match self.routing.fixed_filters(&lane) {
            Some(_) => Agreement::Enforced,
            None => Agreement::Assumed,
        };
        let admission = self.members.admit(session, member, agreement);
        self.effects.members_changed |= admission.changed;
        if admission.must_rebalance {
            self.rebalance(&lane);
        }
        self.routing.subscribe_lane(self.members, &lane, from, cx);
        self.watch.note_members(self.members, self.routing, cx);
    }

    /// Keeps a member out of the group while saving fails. A later heartbeat lets it join.
    fn refuse(&mut self, session: SessionId, member: &Member) {
        let former = self.callers.former_lane(session, &member.lane, self.members);
        self.remove(session);
        let broadcasting = self.routing.header.is_broadcasting();
        self.callers.refuse(session, member, former.as_ref(), broadcasting, self.effects, self.cx);
    }

    /// Removes the members that depended on changes which could not be saved.
    pub fn refuse_unsaved(&mut self) {
        for session in self.members.sessions_where(|member| self.must_save_to_join(member, false)) {
            if let Some(member) = self.members.get(session).cloned() {
                self.refuse(session, &member);
            }
        }
    }

    pub fn remove(&mut self, session: SessionId) {
        self.note_last_use(session);
        if let Some(member) = self.members.remove(session) {
            self.effects.members_changed = true;
            self.rebalance(&member.lane);
            self.watch.note_members(self.members, self.routing, self.cx);
        }
    }

    /// Restarts the grace periods of all that a member uses, before it changes or leaves.
    fn note_last_use(&mut self, session: SessionId) {
        if let Some(member) = self.members.get(session) {
            self.routing.renew_claims_of(member, self.cx.now.movable);
            if !member.consumer.broadcasting {
                *self.clustering_seen = self.cx.now.movable;
            }
        }
    }

    /// Tells a lane that its members or its topics have changed.
    fn rebalance(&mut self, lane: &Lane) {
        if !self.routing.header.is_broadcasting() {
            self.effects.notify.extend(self.members.sessions_where(|member| member.lane == *lane));
        }
        self.effects.wake_pulls |= lane.is_normal() && self.routing.offsets.has_any_waiting_lane();
    }

    /// Takes the latest change of the release, unless saving fails. Returns whether there was one.
    pub fn follow_release(&mut self) -> bool {
        let follows = self.cx.can_save && progress::is_behind(self.routing, self.cx);
        if follows {
            progress::follow_policy(self.routing, self.watch, self.cx);
            self.watch.note_members(self.members, self.routing, self.cx);
        }
        follows
    }

    /// Moves the members that the policy now puts into another lane.
    pub fn place_members(&mut self) {
        // A build that is paused leaves first, so that its subscriptions go before others come.
        for (session, member) in self.with_lanes(Lane::is_paused) {
            self.move_member(session, member);
        }
        // The first canary member fixes the filters, so each lane is found just before its move.
        for session in self.members.sessions_where(|_| true) {
            let Some(member) = self.members.get(session) else { continue };
            let lane = sides::lane_of(self.routing, member.into(), self.cx);
            // In a release, joining again is what puts a member's filters in force.
            let is_on_a_side = self.cx.can_save && self.routing.fixed_filters(&lane).is_some();
            if lane != member.lane || is_on_a_side {
                self.move_member(session, member.in_lane(lane));
            }
        }
    }

    /// The members that the policy moves to a lane which `is_wanted` chooses, as they would be there.
    pub fn with_lanes(&self, is_wanted: impl Fn(&Lane) -> bool) -> Vec<(SessionId, Member)> {
        let moved = self.members.iter().filter_map(|(session, member)| {
            let lane = sides::lane_of(self.routing, member.into(), self.cx);
            (lane != member.lane && is_wanted(&lane)).then(|| (session, member.in_lane(lane)))
        });
        moved.collect()
    }

    fn move_member(&mut self, session: SessionId, member: Member) {
        if self.cx.can_save || !self.must_save_to_join(&member, true) {
            self.join(session, member);
        } else {
            self.refuse(session, &member);
        }
    }

    /// Lets time pass in the release. This needs saving to work.
    pub fn tick_release(&mut self) {
        if self.follow_release()
            || progress::end_pauses(self.routing, self.members, self.watch, self.cx)
        {
            self.place_members();
        }
        progress::raise_weight(self.routing, self.watch, self.cx);
        self.watch.note_members(self.members, self.routing, self.cx);
        self.make_postponed_claims();
    }

    /// Makes the claims that have waited for a merge to end.
    pub fn make_postponed_claims(&mut self) {
        let Joining { members, routing, cx, .. } = self;
        if routing.header.is_broadcasting() || !cx.can_save {
            return;
        }
        let may_claim = |lane: &&Lane| {
            members.table(lane).into_iter().flatten().any(|(topic, _)| {
                !routing.claims.has(lane, topic) && !progress::waits_for_merge(routing, lane, topic)
            })
        };
        for lane in members.gray_lanes().filter(may_claim).cloned().collect::<Vec<_>>() {
            let from = self.members.earliest_consume_from();
            self.routing.subscribe_lane(self.members, &lane, from, self.cx);
            // Its orderly members were refused their locks.
            self.rebalance(&lane);
        }
    }
}
