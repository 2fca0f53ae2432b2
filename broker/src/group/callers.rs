//! Which lane a request belongs to, and whether its client may use a queue there yet.
//!
//! `lane_switch` explains why a client that changes lanes must ask for its offsets again.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::effects::{Effects, Save};
use super::error::GroupError;
use super::lane_switch::LaneSwitch;
use super::locks::Locks;
use super::members::{Caller, Member, Members};
use super::release::sides::{self, Candidate};
use super::routing::Routing;
use super::table::{Rows, Table};
use crate::gray::DeclaredLane;
use crate::model::{ClientId, Lane, QueueKey, SessionId, Timestamp};

/// The most clients that a group remembers. Past it, the one seen longest ago is forgotten.
const MAX_REMEMBERED_CLIENTS: usize = 10_000;
/// How old a stored `last_seen` may get, so that most heartbeats cause no write.
const LAST_SEEN_PRECISION: Duration = Duration::from_secs(600);

/// The stored row of a client whose requests do not show its lane, or once did not.
///
/// It may come back after a restart with the offsets of a lane that is no longer its own, on a
/// session that says nothing about its lane.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct RememberedClient {
    address: IpAddr,
    #[serde(rename = "origin")]
    declared: DeclaredLane,
    /// In wall time, by which retention goes too.
    last_seen: Timestamp,
}

impl RememberedClient {
    /// The wall clock may also have been set back.
    fn is_up_to_date(&self, now: Timestamp) -> bool {
        (self.last_seen..self.last_seen + LAST_SEEN_PRECISION).contains(&now)
    }
}

/// Names a client: by its id, or by its connection if it has sent no heartbeat.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum ClientKey {
    Id(ClientId),
    Connection(SessionId),
}

/// The lane of one request, and what limits the request there.
pub(super) struct CallerLane {
    pub lane: Lane,
    /// The client would have to be remembered first, but saving fails. It may use no queue.
    cannot_save: bool,
    /// Set if the caller may hold another lane's offsets.
    switch: Option<ClientKey>,
    /// The caller has sent no heartbeat. It could be a remembered client that has reconnected, or
    /// its group has a release. Its declared lane then proves nothing, so it may use no queue. A
    /// push consumer reacts by dropping its queues, and then sends the heartbeat.
    in_doubt: bool,
    /// The caller's session, if its first heartbeat may still put it into another lane.
    before_heartbeat: Option<SessionId>,
}

impl CallerLane {
    /// The lane whose offset the caller is told. A client that cannot be remembered is told that
    /// of its declared lane, because a restarted broker would take it to be in that lane.
    pub fn lane_for_offsets<'a>(&'a self, caller: &'a Caller) -> &'a Lane {
        if self.cannot_save { &caller.origin.request_lane } else { &self.lane }
    }

    /// Why the caller may not consume: because saving fails, because it is paused, or else
    /// because of `other`.
    pub fn refusal_or(&self, other: GroupError) -> GroupError {
        if self.cannot_save {
            GroupError::CannotSave
        } else if self.lane.is_paused() {
            GroupError::Paused
        } else {
            other
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Callers {
    remembered: Table<ClientId, RememberedClient>,
    /// The remembered clients that have shut their consumer down.
    unregistered: BTreeSet<ClientId>,
    switches: BTreeMap<ClientKey, LaneSwitch>,
    /// The lane in which each session has used a queue before its first heartbeat.
    lanes_before_heartbeat: BTreeMap<SessionId, Lane>,
    /// The members that could not join because saving failed. Without this,
    /// a canary that only its heartbeats identify would be served as normal.
    refused: BTreeMap<SessionId, Member>,
}

impl Callers {
    pub fn new(rows: Rows<ClientId, RememberedClient>) -> Callers {
        Callers {
            remembered: Table::new(rows),
            unregistered: BTreeSet::new(),
            switches: BTreeMap::new(),
            lanes_before_heartbeat: BTreeMap::new(),
            refused: BTreeMap::new(),
        }
    }

    pub fn table(&mut self) -> &mut Table<ClientId, RememberedClient> {
        &mut self.remembered
    }

    pub fn rows(&self) -> Rows<ClientId, RememberedClient> {
        self.remembered.rows()
    }

    /// Suspends every remembered client, since a restart may have cut its suspension short.
    pub fn suspend_all(&mut self, routing: &Routing, effects: &mut Effects, cx: &Context<'_>) {
        for (client, RememberedClient { declared, .. }) in self.remembered.iter() {
            let candidate = Candidate { client: Some(client), declared, consumer: None };
            let mut switch = LaneSwitch::new(sides::lane_of(routing, candidate, cx));
            switch.suspend(effects, cx);
            self.switches.insert(ClientKey::Id(client.clone()), switch);
        }
    }

    /// Finds the lane of a request, and notices if its client has changed lanes.
    pub fn identify(
        &mut self,
        caller: &Caller,
        members: &Members,
        routing: &Routing,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) -> CallerLane {
        let member = members.get(caller.session);
        // The caller of a held pull may be older than its session's first heartbeat.
        let described = member.or_else(|| self.refused.get(&caller.session));
        let client = caller.client.clone().or_else(|| Some(described?.client.clone()));
        let declared = self.declared_lane(caller, described);
        let lane = match member {
            Some(member) if member.declared == declared => member.lane.clone(),
            _ => {
                let consumer = described.map(|member| &member.consumer);
                let candidate =
                    Candidate { client: client.as_ref(), declared: &declared, consumer };
                sides::lane_of(routing, candidate, cx)
            }
        };
        // In a release, a client's side can depend on the subscriptions in its heartbeat.
        let needs_heartbeat = described.is_none()
            && caller.sends_heartbeats
            && cx.policy.releases().in_force(&routing.group).is_some();
        let is_hidden = lane != caller.origin.request_lane;
        let mut found = CallerLane {
            lane,
            cannot_save: false,
            switch: None,
            in_doubt: false,
            before_heartbeat: None,
        };
        match &client {
            _ if member.is_some_and(|member| member.consumer.capabilities.only_pops) => {}
            _ if needs_heartbeat => {
                found.in_doubt = true;
                found.switch = Some(ClientKey::Connection(caller.session));
                // Its heartbeat may put it into the lane that it declares, with nothing to show
                // that it has been told the offsets of this one.
                if is_hidden {
                    self.lanes_before_heartbeat.insert(caller.session, found.lane.clone());
                }
            }
            Some(client) if self.is_remembered(client) => {
                found.switch = Some(ClientKey::Id(client.clone()));
            }
            Some(client) if is_hidden || self.has_switch(client) => {
                found.switch = Some(ClientKey::Id(client.clone()));
                if cx.can_save {
                    self.remember(client, caller.address.ip(), &declared, cx);
                } else {
                    found.cannot_save = true;
                }
            }
            None if caller.sends_heartbeats => {
                let key = ClientKey::Connection(caller.session);
                let address = caller.address.ip();
                found.in_doubt = self.remembered.iter().any(|(_, known)| known.address == address);
                found.before_heartbeat = Some(caller.session);
                if found.in_doubt || is_hidden || self.switches.contains_key(&key) {
                    found.switch = Some(key);
                }
            }
            _ => {}
        }
        // A broadcasting consumer keeps its own offsets, and they fit any lane.
        if routing.header.is_broadcasting() {
            found.switch = None;
        }
        if let Some(key) = &found.switch {
            self.switch_of(key, &found.lane).update(&found.lane, caller.session, effects, cx);
        }
        found
    }

    /// The lane that the request declares, with the flag of the client's latest heartbeat.
    fn declared_lane(&self, caller: &Caller, member: Option<&Member>) -> DeclaredLane {
        let known = match (member, &caller.client) {
            (Some(member), _) => Some(&member.declared),
            // A client's last requests can follow its unregister, and still carry its offsets.
            (None, Some(client)) => self.remembered.get(client).map(|known| &known.declared),
            (None, None) => None,
        };
        DeclaredLane {
            gray_flag: known.unwrap_or(&caller.origin).gray_flag.clone(),
            request_lane: caller.origin.request_lane.clone(),
        }
    }

    /// The client's switch. A new one starts in `lane`.
    fn switch_of(&mut self, key: &ClientKey, lane: &Lane) -> &mut LaneSwitch {
        self.switches.entry(key.clone()).or_insert_with(|| LaneSwitch::new(lane.clone()))
    }

    fn is_remembered(&self, client: &ClientId) -> bool {
        self.remembered.get(client).is_some()
    }

    /// A client has a switch without being remembered if saving its row has failed.
    fn has_switch(&self, client: &ClientId) -> bool {
        !self.switches.is_empty() && self.switches.contains_key(&ClientKey::Id(client.clone()))
    }

    /// The client's row, if it has this address and this declaration.
    fn matching_row(
        &self,
        client: &ClientId,
        address: IpAddr,
        declared: &DeclaredLane,
    ) -> Option<&RememberedClient> {
        let row = self.remembered.get(client)?;
        (row.address == address && row.declared == *declared).then_some(row)
    }

    fn remember(
        &mut self,
        client: &ClientId,
        address: IpAddr,
        declared: &DeclaredLane,
        cx: &Context<'_>,
    ) {
        self.unregistered.remove(client);
        let save = match self.matching_row(client, address, declared) {
            Some(row) if row.is_up_to_date(cx.now.wall) => return,
            Some(_) => Save::Later,
            None => Save::Now,
        };
        let row = RememberedClient { address, declared: declared.clone(), last_seen: cx.now.wall };
        self.remembered.put(client, row, save);
        if self.remembered.len() > MAX_REMEMBERED_CLIENTS
            && let Some((oldest, _)) = self.remembered.iter().min_by_key(|(_, row)| row.last_seen)
        {
            self.forget(&oldest.clone());
        }
    }

    fn forget(&mut self, client: &ClientId) {
        self.remembered.remove(client, Save::Later);
        self.unregistered.remove(client);
        self.switches.remove(&ClientKey::Id(client.clone()));
    }

    /// Forgets every client except the members whose requests still do not show their lane. This
    /// is for a reset of the broker, after which all lanes have the same offsets.
    pub fn forget_lane_changes(&mut self, members: &Members, effects: &mut Effects) {
        for client in self.remembered.keys_where(|_, _| true) {
            if let Some(session) = members.find(&client) {
                if members.get(session).is_some_and(Member::has_hidden_lane) {
                    continue;
                }
                // It may be suspended, and then it has dropped its queues.
                effects.notify.insert(session);
            }
            self.forget(&client);
        }
    }

    /// The lane that `session` leaves when it becomes a member of `lane`. A session that used
    /// queues before its first heartbeat was in a lane then, too.
    pub fn former_lane(&self, session: SessionId, lane: &Lane, members: &Members) -> Option<Lane> {
        let as_member = members.get(session).map(|member| &member.lane);
        let former = as_member.or_else(|| self.lanes_before_heartbeat.get(&session))?;
        (former != lane).then(|| former.clone())
    }

    fn must_remember(&self, member: &Member, changes_lane: bool) -> bool {
        if member.consumer.capabilities.only_pops {
            return false;
        }
        changes_lane
            || member.has_hidden_lane()
            || self.is_remembered(&member.client)
            || self.has_switch(&member.client)
    }

    /// Whether [`Callers::join`] would make a change that must be saved at once.
    pub fn must_save_to_join(&self, member: &Member, changes_lane: bool) -> bool {
        self.must_remember(member, changes_lane)
            && self.matching_row(&member.client, member.address.ip(), &member.declared).is_none()
    }

    /// Records that `member` joins its lane or renews its membership, perhaps coming from `former`.
    pub fn join(
        &mut self,
        session: SessionId,
        member: &Member,
        former: Option<&Lane>,
        broadcasting: bool,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        self.lanes_before_heartbeat.remove(&session);
        self.refused.remove(&session);
        if !self.must_remember(member, former.is_some()) {
            return;
        }
        self.remember(&member.client, member.address.ip(), &member.declared, cx);
        if !broadcasting {
            self.move_to(session, member, former, effects, cx);
        }
    }

    /// Records that `member` cannot join while saving fails. It must still stop using `former`.
    pub fn refuse(
        &mut self,
        session: SessionId,
        member: &Member,
        former: Option<&Lane>,
        broadcasting: bool,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        self.refused.insert(session, member.clone());
        if former.is_some() && !broadcasting && !member.consumer.capabilities.only_pops {
            self.move_to(session, member, former, effects, cx);
            effects.wake_pulls = true;
        }
    }

    /// Records the lane that a member is now in. If it comes from another lane, it is suspended.
    fn move_to(
        &mut self,
        session: SessionId,
        Member { client, lane, .. }: &Member,
        former: Option<&Lane>,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        let switch = self.switch_of(&ClientKey::Id(client.clone()), former.unwrap_or(lane));
        if let Some(former) = former {
            switch.update(former, session, effects, cx);
        }
        switch.update(lane, session, effects, cx);
    }

    /// Replaces what is known of a connection by the client that its first heartbeat names.
    pub fn name_session(
        &mut self,
        session: SessionId,
        client: &ClientId,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        let Some(unnamed) = self.switches.remove(&ClientKey::Connection(session)) else { return };
        if let Some(switch) = self.switches.get_mut(&ClientKey::Id(client.clone())) {
            // Before the heartbeat, it may have been told the offsets of its declared lane.
            switch.forget_asked();
            if unnamed.is_suspended() {
                switch.suspend(effects, cx);
            }
        }
        effects.notify.insert(session);
    }

    pub fn unregister(&mut self, client: &ClientId) {
        if self.is_remembered(client) {
            self.unregistered.insert(client.clone());
        }
    }

    pub fn disconnect(&mut self, session: SessionId, client: Option<&ClientId>, members: &Members) {
        self.switches.remove(&ClientKey::Connection(session));
        self.lanes_before_heartbeat.remove(&session);
        self.refused.remove(&session);
        // A client that has not unregistered may be alive, and come back with its offsets.
        if let Some(client) = client
            && self.unregistered.contains(client)
            && members.find(client).is_none()
        {
            self.forget(client);
        }
    }

    fn switch_mut(&mut self, caller: &CallerLane) -> Option<&mut LaneSwitch> {
        self.switches.get_mut(caller.switch.as_ref()?)
    }

    pub fn is_suspended(&self, caller: &CallerLane) -> bool {
        let switch = caller.switch.as_ref().and_then(|key| self.switches.get(key));
        caller.cannot_save
            || caller.lane.is_paused()
            || switch.is_some_and(LaneSwitch::is_suspended)
    }

    pub fn is_changing_lanes(&self, client: &ClientId) -> bool {
        self.switches.get(&ClientKey::Id(client.clone())).is_some_and(LaneSwitch::is_suspended)
    }

    /// Remembers whose offsets a session without a heartbeat holds.
    fn note_use(&mut self, caller: &CallerLane) {
        if let Some(session) = caller.before_heartbeat
            && !caller.in_doubt
        {
            self.lanes_before_heartbeat.insert(session, caller.lane.clone());
        }
    }

    /// Whether the caller may pull from and commit to `queue`. If it has not asked for the queue's
    /// offset, it is suspended.
    pub fn may_use(
        &mut self,
        caller: &CallerLane,
        queue: &QueueKey,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) -> bool {
        self.note_use(caller);
        if let Some(switch) = self.switch_mut(caller)
            && (caller.in_doubt || !switch.has_asked(queue))
        {
            switch.suspend(effects, cx);
        }
        // Asking is not enough during a suspension. Another broker's consumer list can make the
        // client take the queue again while a pull with its old offset is still on its way.
        !self.is_suspended(caller)
    }

    /// Whether the caller may pop. A suspended client would drop the messages that it was served.
    pub fn may_pop(
        &mut self,
        caller: &CallerLane,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) -> bool {
        if caller.in_doubt
            && let Some(switch) = self.switch_mut(caller)
        {
            switch.suspend(effects, cx);
        }
        !self.is_suspended(caller)
    }

    /// Records that the caller has been told its lane's offset on `queue`.
    pub fn note_asked(
        &mut self,
        caller: &CallerLane,
        queue: &QueueKey,
        locks: &Locks,
        cx: &Context<'_>,
    ) {
        self.note_use(caller);
        // While a client is suspended, a lock request only renews its lock in its old lane. If it
        // takes the queue with that lock, it would consume in its new lane without holding one.
        let has_wrong_lock = match &caller.switch {
            Some(ClientKey::Id(client)) if self.is_suspended(caller) => {
                locks.held_outside(client, &caller.lane, cx.now.steady)
            }
            _ => false,
        };
        match self.switch_mut(caller) {
            Some(switch) if caller.cannot_save => switch.forget_asked(),
            Some(switch) if !has_wrong_lock => switch.note_asked(queue),
            _ => {}
        }
    }

    /// The remembered clients that are not members, each with the steady time at which it is
    /// forgotten. By then retention has dropped all messages that its offsets point at.
    fn absent_clients<'a>(
        &'a self,
        members: &'a Members,
        cx: &Context<'_>,
    ) -> impl Iterator<Item = (&'a ClientId, Timestamp)> + use<'a> {
        let kept_for = cx.timing.retention.saturating_add(LAST_SEEN_PRECISION);
        let present: BTreeSet<&ClientId> = members.all().map(|member| &member.client).collect();
        let absent = self.remembered.iter().filter(move |(client, _)| !present.contains(client));
        let now = cx.now;
        absent.map(move |(client, row)| {
            (client, now.steady + (row.last_seen + kept_for).since(now.wall))
        })
    }

    /// Whether `client` is remembered, and may have been a member at the wall time `time` or later.
    pub fn has_seen_since(&self, client: &ClientId, time: Timestamp) -> bool {
        self.remembered.get(client).is_some_and(|row| row.last_seen + LAST_SEEN_PRECISION >= time)
    }

    /// Ends suspensions, repeats notices, and forgets clients that have been gone for long.
    pub fn tick(
        &mut self,
        members: &Members,
        locks: &Locks,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        for (key, switch) in self.switches.iter_mut().filter(|(_, switch)| switch.is_suspended()) {
            switch.tick(must_unlock(key, switch, members, locks, cx), effects, cx);
        }
        let expired = self.absent_clients(members, cx).filter(|(_, until)| *until <= cx.now.steady);
        let expired: Vec<ClientId> = expired.map(|(client, _)| client.clone()).collect();
        for client in &expired {
            self.forget(client);
        }
    }

    /// When [`Callers::tick`] next has something to do, in steady time.
    pub fn next_tick(
        &self,
        members: &Members,
        locks: &Locks,
        cx: &Context<'_>,
    ) -> Option<Timestamp> {
        let suspended = self.switches.iter().filter(|(_, switch)| switch.is_suspended());
        let suspensions = suspended.filter_map(|(key, switch)| {
            switch.next_tick(must_unlock(key, switch, members, locks, cx))
        });
        suspensions.chain(self.absent_clients(members, cx).map(|(_, until)| until)).min()
    }
}

/// Whether a client has a lock in its old lane that it is going to release. It must stay suspended
/// until then, because that unlock would also free a lock that it had taken in its new lane.
fn must_unlock(
    key: &ClientKey,
    switch: &LaneSwitch,
    members: &Members,
    locks: &Locks,
    cx: &Context<'_>,
) -> bool {
    let ClientKey::Id(client) = key else { return false };
    let member = switch.session().and_then(|session| members.get(session));
    member.is_some_and(|member| member.consumer.capabilities.unlocks_dropped_queues)
        && locks.held_outside(client, switch.lane(), cx.now.steady)
}
