//! Joining, leaving and changing lanes, and the consumer list and locks that each lane sees.

use super::Group;
use crate::gray::Origin;
use crate::group::ledger::TopicLedger;
use crate::group::locks::LOCK_LIFETIME;
use crate::group::passage::Passenger;
use crate::group::{Caller, Consumer, Context, GroupError, Member};
use crate::model::{ClientId, Lane, QueueKey, SessionId, Timestamp, TopicName};

/// The clients among which a caller is to divide the queues.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum MemberList {
    /// One id for each connection, as on Apache. Empty if the group has no member.
    Clients(Vec<ClientId>),
    /// The caller is between lanes and must hold no queue.
    Suspended,
}

impl Group {
    /// Registers one consumer of a heartbeat.
    pub fn heartbeat(
        &mut self,
        caller: &Caller,
        client: &ClientId,
        consumer: Consumer,
        cx: &Context<'_>,
    ) -> Result<(), GroupError> {
        let gray_flag = consumer.gray_flag.clone().or_else(|| caller.origin.gray_flag.clone());
        let origin = Origin { gray_flag, shown: caller.origin.shown.clone() };
        let lane = cx.policy.lane_of(Some(client), self.name.as_str(), &origin);
        self.check_room_for(&lane)?;
        if self.ledger.broadcasting != consumer.broadcasting {
            self.ledger.broadcasting = consumer.broadcasting;
            self.end_claims(|_| true);
            self.effects.redivide();
        }
        let (address, last_heartbeat) = (caller.address, cx.now.wall);
        let known = self.roster.get(caller.connection);
        let mut implied = known.map(|member| member.implied.clone()).unwrap_or_default();
        implied.retain(|retry_topic, _| {
            let topic = self.name.popped_topic(retry_topic);
            topic.is_some_and(|topic| consumer.subscriptions.contains_key(&topic))
        });
        let member = Member {
            client: client.clone(),
            address,
            lane,
            consumer,
            origin,
            last_heartbeat,
            implied,
        };
        self.place(caller.connection, member, cx);
        self.introduce(caller.connection, client, cx);
        Ok(())
    }

    /// Puts a member into its lane. A change of lane is a leave and a join.
    fn place(&mut self, connection: SessionId, member: Member, cx: &Context<'_>) {
        // A connection that used queues before its first heartbeat was in a lane then, too.
        let unannounced = self.unannounced.remove(&connection);
        let former = self.roster.get(connection).map(|old| old.lane.clone());
        let former = former.or(unannounced).filter(|old| *old != member.lane);
        if former.is_some() {
            self.dismiss(connection, cx);
            self.effects.wake_pulls = true;
        }
        if former.is_some()
            || member.lane != member.origin.shown
            || self.ledger.labelled.contains_key(&member.client)
        {
            self.label(&member.client, member.address.ip(), member.origin.clone(), cx);
            if !self.ledger.broadcasting {
                let passenger = Passenger::Client(member.client.clone());
                for lane in former.iter().chain([&member.lane]) {
                    self.follow(&passenger, lane, connection, cx);
                }
            }
        }
        let (lane, consume_from) = (member.lane.clone(), member.consumer.consume_from);
        if self.roster.admit(connection, member) {
            self.announce(&lane);
        }
        self.subscribe_to_table(&lane, consume_from, cx);
    }

    fn dismiss(&mut self, connection: SessionId, cx: &Context<'_>) {
        self.renew_claims(cx);
        if let Some(member) = self.roster.remove(connection) {
            self.announce(&member.lane);
        }
    }

    /// Tells a lane that its members or its topics have changed.
    fn announce(&mut self, lane: &Lane) {
        if !self.ledger.broadcasting {
            let members = self.roster.iter().filter(|(_, member)| member.lane == *lane);
            self.effects.notify.extend(members.map(|(connection, _)| connection));
        }
        if lane.is_normal() {
            let waits_for_normal = self.ledger.tracks().any(|(_, track)| track.has_waiting_lane());
            self.effects.wake_pulls |= waits_for_normal;
        }
    }

    /// The client has shut its consumer down, though its connection may live on.
    pub fn unregister(&mut self, connection: SessionId, client: &ClientId, cx: &Context<'_>) {
        self.dismiss(connection, cx);
        if let Some(labelled) = self.ledger.labelled.get_mut(client) {
            labelled.unregistered = true;
        }
    }

    /// The connection has closed. `client` is the id of its last heartbeat.
    pub fn disconnect(
        &mut self,
        connection: SessionId,
        client: Option<&ClientId>,
        cx: &Context<'_>,
    ) {
        self.dismiss(connection, cx);
        self.passages.remove(&Passenger::Stranger(connection));
        self.unannounced.remove(&connection);
        // Without an unregister the client may be alive, and come back with its offsets.
        if let Some(client) = client
            && self.ledger.labelled.get(client).is_some_and(|labelled| labelled.unregistered)
            && self.roster.find(client).is_none()
        {
            self.forget_client(client);
        }
    }

    pub(super) fn expire_members(&mut self, cx: &Context<'_>) {
        let silent: Vec<SessionId> = (self.roster.iter())
            .filter(|(_, member)| member.last_heartbeat + cx.timing.member_expiry <= cx.now.wall)
            .map(|(connection, _)| connection)
            .collect();
        silent.into_iter().for_each(|connection| self.dismiss(connection, cx));
    }

    /// Brings the group in line with a changed policy.
    pub fn apply_policy(&mut self, cx: &Context<'_>) {
        let moving: Vec<(SessionId, Member)> = (self.roster.iter())
            .filter_map(|(connection, member)| {
                let lane =
                    cx.policy.lane_of(Some(&member.client), self.name.as_str(), &member.origin);
                (lane != member.lane).then(|| (connection, Member { lane, ..member.clone() }))
            })
            .collect();
        for (connection, member) in moving {
            self.place(connection, member, cx);
        }
        if cx.policy.is_switched_on() {
            self.claim_for_strict_lanes(cx);
        } else {
            self.end_claims(|_| true);
        }
        // The held pull of a client that is not a member may have changed lanes too.
        self.effects.wake_pulls = true;
    }

    /// The members of the caller's lane. An outsider whose lane is empty is told of everyone,
    /// since tools would otherwise take a group of canaries for an offline one.
    pub fn member_list(&mut self, caller: &Caller, cx: &Context<'_>) -> MemberList {
        let seat = self.seat(caller, cx);
        if self.is_sidelined(&seat) {
            return MemberList::Suspended;
        }
        let everyone = !self.roster.has_members(&seat.lane);
        let listed = self.roster.members().filter(|member| everyone || member.lane == seat.lane);
        MemberList::Clients(listed.map(|member| member.client.clone()).collect())
    }

    /// Takes or renews `client`'s locks, and returns the queues that it now holds.
    pub fn lock(
        &mut self,
        caller: &Caller,
        client: &ClientId,
        mut queues: Vec<QueueKey>,
        cx: &Context<'_>,
    ) -> Vec<QueueKey> {
        // The request names its client, so even one from a VIP port tells its lane.
        let member = self.roster.get(caller.connection).map(|member| (caller.connection, member));
        let connection = member
            .or_else(|| self.roster.find(client))
            .map_or(caller.connection, |(found, _)| found);
        let seat =
            self.seat(&Caller { connection, client: Some(client.clone()), ..caller.clone() }, cx);
        if self.is_sidelined(&seat) {
            // Its listener may still be busy with a message of its old lane.
            queues.retain(|queue| self.locks.renew(queue, client, cx.now.wall));
        } else {
            queues.retain(|queue| self.locks.acquire(queue, &seat.lane, client, cx.now.wall));
            queues.iter().for_each(|queue| self.note_orderly(&seat.lane, &queue.topic, cx));
        }
        queues
    }

    pub(super) fn note_orderly(&mut self, lane: &Lane, topic: &TopicName, cx: &Context<'_>) {
        if !lane.is_normal()
            && self.ledger.topic_mut(topic).orderly.insert(lane.clone(), cx.now.wall).is_none()
        {
            self.effects.redivide();
        }
    }

    /// Forgets that a lane was orderly once it has neither a claim nor a lock.
    pub(super) fn forget_orderly_lanes(&mut self, cx: &Context<'_>) {
        for TopicLedger { claims, orderly, .. } in self.ledger.topics.values_mut() {
            let ended = |lane: &Lane, locked: &mut Timestamp| {
                !claims.contains_key(lane) && *locked + LOCK_LIFETIME <= cx.now.wall
            };
            if orderly.extract_if(.., ended).count() > 0 {
                self.effects.save_later();
            }
        }
    }

    pub fn unlock(&mut self, client: &ClientId, queues: &[QueueKey]) {
        queues.iter().for_each(|queue| self.locks.release(queue, client));
    }

    /// Whether the caller's lane consumes in order, which the broker can tell only by its locks.
    pub fn is_orderly(&mut self, caller: &Caller, cx: &Context<'_>) -> bool {
        let seat = self.seat(caller, cx);
        self.locks.any_in(&seat.lane, cx.now.wall)
    }
}
