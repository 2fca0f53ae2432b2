//! Which lane a request belongs to, and whether its client may use a queue there yet.
//!
//! `passage` explains why a client that changes lanes must be made to start afresh.

use std::net::IpAddr;

use super::Group;
use crate::gray::Origin;
use crate::group::ledger::LabelledClient;
use crate::group::passage::{Passage, Passenger};
use crate::group::{Caller, Context};
use crate::model::{ClientId, Lane, QueueKey, SessionId};

/// The most labelled clients that a group remembers. Past it, the longest absent is forgotten.
const MAX_LABELLED_CLIENTS: usize = 10_000;

/// A caller's place in the group.
pub(super) struct Seat {
    pub lane: Lane,
    /// Set if the caller may hold another lane's offsets.
    passenger: Option<Passenger>,
    /// The caller has sent no heartbeat, and could be a labelled client that has reconnected. Its
    /// port and header then prove nothing, so it may use no queue. A push consumer reacts by
    /// letting go, which makes it send the heartbeat.
    in_doubt: bool,
    /// The caller's connection, if it may yet send a heartbeat that puts it into another lane.
    unannounced: Option<SessionId>,
}

impl Group {
    pub(super) fn seat(&mut self, caller: &Caller, cx: &Context<'_>) -> Seat {
        let (lane, origin) = self.lane_of(caller, cx);
        let hidden = lane != caller.origin.shown;
        let mut in_doubt = false;
        // A held pull's caller may be older than its connection's first heartbeat.
        let member = || self.roster.get(caller.connection).map(|member| member.client.clone());
        let client = caller.client.clone().or_else(member);
        let passenger = match &client {
            Some(client) => {
                if hidden && !self.ledger.labelled.contains_key(client) {
                    self.label(client, caller.address.ip(), origin, cx);
                }
                self.ledger.labelled.contains_key(client).then(|| Passenger::Client(client.clone()))
            }
            None if caller.vip => None,
            None => {
                in_doubt = self
                    .ledger
                    .labelled
                    .values()
                    .any(|client| client.address == caller.address.ip());
                let stranger = Passenger::Stranger(caller.connection);
                (in_doubt || hidden || self.passages.contains_key(&stranger)).then_some(stranger)
            }
        };
        // A broadcasting consumer keeps its own offsets, and they fit any lane.
        let passenger = passenger.filter(|_| !self.ledger.broadcasting);
        if let Some(passenger) = &passenger {
            self.follow(passenger, &lane, caller.connection, cx);
        }
        let unannounced = (client.is_none() && !caller.vip).then_some(caller.connection);
        Seat { lane, passenger, in_doubt, unannounced }
    }

    fn lane_of(&self, caller: &Caller, cx: &Context<'_>) -> (Lane, Origin) {
        let member = self.roster.get(caller.connection);
        if let Some(member) = member.filter(|member| member.origin.shown == caller.origin.shown) {
            return (member.lane.clone(), member.origin.clone());
        }
        // A client's last requests can follow its unregister, and still carry its lane's offsets.
        let labelled = caller.client.as_ref().and_then(|client| self.ledger.labelled.get(client));
        let known = member.map(|member| &member.origin).or(labelled.map(|client| &client.origin));
        let gray_flag = known.unwrap_or(&caller.origin).gray_flag.clone();
        let origin = Origin { gray_flag, shown: caller.origin.shown.clone() };
        (cx.policy.lane_of(caller.client.as_ref(), self.name.as_str(), &origin), origin)
    }

    /// Remembers a client whose requests do not tell its lane.
    pub(super) fn label(
        &mut self,
        client: &ClientId,
        address: IpAddr,
        origin: Origin,
        cx: &Context<'_>,
    ) {
        let labelled = &mut self.ledger.labelled;
        match labelled.get(client) {
            Some(known) if known.address == address && known.origin == origin => {
                self.effects.save_later()
            }
            _ => self.effects.redivide(),
        }
        let record =
            LabelledClient { address, origin, last_seen: cx.now.wall, unregistered: false };
        labelled.insert(client.clone(), record);
        if labelled.len() > MAX_LABELLED_CLIENTS
            && let Some((absent, _)) = labelled.iter().min_by_key(|(_, client)| client.last_seen)
        {
            let absent = absent.clone();
            self.forget_client(&absent);
        }
    }

    /// Keeps a passenger's passage in step with its lane and its connection.
    pub(super) fn follow(
        &mut self,
        passenger: &Passenger,
        lane: &Lane,
        connection: SessionId,
        cx: &Context<'_>,
    ) {
        let passage =
            self.passages.entry(passenger.clone()).or_insert_with(|| Passage::new(lane.clone()));
        passage.connection = Some(connection);
        if passage.lane != *lane {
            passage.lane = lane.clone();
            passage.forget_asked();
            self.effects.notify.extend(passage.sideline(cx));
        }
    }

    /// Sidelines every labelled client after a restart, which may have cut its time short.
    pub(super) fn resume_passages(&mut self, cx: &Context<'_>) {
        for (client, known) in self.ledger.labelled.iter().filter(|_| !self.ledger.broadcasting) {
            let lane = cx.policy.lane_of(Some(client), self.name.as_str(), &known.origin);
            let mut passage = Passage::new(lane);
            passage.sideline(cx);
            self.passages.insert(Passenger::Client(client.clone()), passage);
        }
    }

    /// Hands a connection's passage to the client that its first heartbeat names.
    pub(super) fn introduce(&mut self, connection: SessionId, client: &ClientId, cx: &Context<'_>) {
        let Some(stranger) = self.passages.remove(&Passenger::Stranger(connection)) else { return };
        if let Some(passage) = self.passages.get_mut(&Passenger::Client(client.clone())) {
            // As a stranger it may have been told the offsets of its port's lane.
            passage.forget_asked();
            if stranger.is_sidelined() {
                passage.sideline(cx);
            }
        }
        self.effects.notify.insert(connection);
    }

    fn passage_of(&mut self, seat: &Seat) -> Option<&mut Passage> {
        self.passages.get_mut(seat.passenger.as_ref()?)
    }

    /// Whether the caller may pull from and commit to `queue`. If not, it is sidelined.
    pub(super) fn may_use(&mut self, seat: &Seat, queue: &QueueKey, cx: &Context<'_>) -> bool {
        self.note_use(seat);
        let Some(passage) = self.passage_of(seat) else { return true };
        if passage.has_asked(queue) && !seat.in_doubt {
            // Another broker's consumer list can make it take the queue again too soon, while a
            // pull with its old offset is still to come.
            return !passage.is_sidelined();
        }
        let notice = passage.sideline(cx);
        self.effects.notify.extend(notice);
        false
    }

    /// Remembers whose offsets a connection without a heartbeat is taken to hold.
    fn note_use(&mut self, seat: &Seat) {
        if let Some(connection) = seat.unannounced.filter(|_| !seat.in_doubt) {
            self.unannounced.insert(connection, seat.lane.clone());
        }
    }

    pub(super) fn note_asked(&mut self, seat: &Seat, queue: &QueueKey, cx: &Context<'_>) {
        self.note_use(seat);
        // A sidelined client that takes a queue again is only renewed its old lane's lock, so it
        // would go on to consume in its new lane without one.
        let has_wrong_lock = self.is_sidelined(seat)
            && matches!(&seat.passenger, Some(Passenger::Client(client)) if self.locks.held_outside(client, &seat.lane, cx.now.wall));
        if let Some(passage) = self.passage_of(seat).filter(|_| !has_wrong_lock) {
            passage.note_asked(queue);
        }
    }

    /// Whether the caller may pop. A sidelined client lets go, and would drop what it was served.
    pub(super) fn may_pop(&mut self, seat: &Seat, cx: &Context<'_>) -> bool {
        if let Some(passage) = self.passage_of(seat).filter(|_| seat.in_doubt) {
            let notice = passage.sideline(cx);
            self.effects.notify.extend(notice);
        }
        !self.is_sidelined(seat)
    }

    pub(super) fn is_sidelined(&self, seat: &Seat) -> bool {
        let passage = seat.passenger.as_ref().and_then(|passenger| self.passages.get(passenger));
        passage.is_some_and(Passage::is_sidelined)
    }

    pub(super) fn tick_passages(&mut self, cx: &Context<'_>) {
        for (passenger, passage) in
            self.passages.iter_mut().filter(|(_, passage)| passage.is_sidelined())
        {
            // Java unlocks a queue that it has dropped, 4.9 as much as 20 s later, and that would
            // free the lock it had meanwhile taken in its new lane. Go never unlocks.
            let is_java = (passage.connection.and_then(|connection| self.roster.get(connection)))
                .is_some_and(|member| member.consumer.language == "JAVA");
            let detained = is_java
                && matches!(passenger, Passenger::Client(client) if self.locks.held_outside(client, &passage.lane, cx.now.wall));
            self.effects.notify.extend(passage.tick(detained, cx));
        }
    }

    pub(super) fn forget_client(&mut self, client: &ClientId) {
        self.ledger.labelled.remove(client);
        self.passages.remove(&Passenger::Client(client.clone()));
        self.effects.save_later();
    }

    /// Forgets labelled clients that have been gone so long that their offsets point at nothing.
    pub(super) fn forget_absent_clients(&mut self, cx: &Context<'_>) {
        let absent: Vec<ClientId> = (self.ledger.labelled.iter())
            .filter(|(client, known)| {
                known.last_seen + cx.timing.retention <= cx.now.wall
                    && self.roster.find(client).is_none()
            })
            .map(|(client, _)| client.clone())
            .collect();
        absent.iter().for_each(|client| self.forget_client(client));
    }
}
