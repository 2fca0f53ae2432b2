//! Each client's session, and the mail that waits for it.

use std::sync::Arc;

use parking_lot::Mutex;

use super::Broker;
use super::gateway::RelayedPull;
use super::pulls::{HeldPull, UnconfirmedAnswer};
use crate::admission::Admission;
use crate::auth::acl::Principal;
use crate::group::{Caller, Group};
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::Second;
use crate::groups::tests::log::{Message, MessageId};
use crate::groups::{CheckBack, ClientCallbacks, Requester, Session, SessionInfo};
use crate::model::{GroupName, Lane, QueueOffset, SessionId};

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Found { messages: Vec<(QueueOffset, MessageId)>, next: QueueOffset },
    Empty { next: QueueOffset },
    Moved { next: QueueOffset },
    Refused,
}

impl Answer {
    pub(super) fn of(served: &[(QueueOffset, Message)], next: QueueOffset) -> Answer {
        let messages = Vec::from_iter(served.iter().map(|(offset, message)| (*offset, message.id)));
        if messages.is_empty() { Answer::Empty { next } } else { Answer::Found { messages, next } }
    }

    pub(super) fn next(&self) -> Option<QueueOffset> {
        match self {
            Answer::Found { next, .. } | Answer::Empty { next } | Answer::Moved { next } => {
                Some(*next)
            }
            Answer::Refused => None,
        }
    }
}

#[derive(Debug)]
pub enum Mail {
    Rebalance,
    Answer { ticket: u32, answer: Answer, at: Second },
}

#[derive(Clone, Default)]
pub(super) struct Mailbox(Arc<Mutex<Vec<Mail>>>);

impl Mailbox {
    pub fn post(&self, mail: Mail) {
        self.0.lock().push(mail);
    }
}

impl ClientCallbacks for Mailbox {
    fn rebalance(&self, _: &GroupName) {
        self.post(Mail::Rebalance);
    }

    fn check_back(&self, _: &CheckBack<'_>) {
        unreachable!("the simulation has no transactions");
    }
}

pub(super) struct Connection {
    session: Arc<Session>,
    pub mailbox: Mailbox,
    pub held: Vec<HeldPull>,
    pub relayed: Vec<RelayedPull>,
    pub unconfirmed: Vec<UnconfirmedAnswer>,
}

pub(super) fn requester(session: &Arc<Session>) -> Requester<'_> {
    let admission = Admission { principal: &Principal::Unrestricted, faults: None };
    Requester { session, gray_flag: None, admission }
}

impl Broker {
    pub fn is_connected(&self, profile: &Profile) -> bool {
        self.connections.contains_key(&profile.id)
    }

    /// A request opens a connection if there is none.
    pub(super) fn connection(&mut self, profile: &Profile) -> &mut Connection {
        let process = self.process.as_ref().expect("the broker is up");
        self.connections.entry(profile.id.clone()).or_insert_with(|| {
            // `SessionId::next` would depend on the seeds that run in other threads.
            self.connections_made += 1;
            let info = SessionInfo {
                id: SessionId(self.connections_made),
                address: profile.address,
                port_lane: profile.port.clone(),
                sends_heartbeats: true,
            };
            let mailbox = Mailbox::default();
            let session = process.membership.open_session(info, Box::new(mailbox.clone()));
            Connection {
                session,
                mailbox,
                held: Vec::new(),
                relayed: Vec::new(),
                unconfirmed: Vec::new(),
            }
        })
    }

    pub(super) fn session(&mut self, profile: &Profile) -> Arc<Session> {
        Arc::clone(&self.connection(profile).session)
    }

    /// Who the group is told is calling.
    pub fn caller(&mut self, profile: &Profile) -> Caller {
        requester(&self.session(profile)).caller(&self.process().handle.name)
    }

    /// The lane that the policy gives the client, as far as its connection tells who it is. In a
    /// release it is the group's own answer, which only the trace shows.
    pub(super) fn lane_of(&self, profile: &Profile, caller: &Caller) -> Lane {
        let process = self.process();
        if process.policy.current().releases().in_force(&process.handle.name).is_some() {
            let lane_in = |group: &Group| {
                let own = group.members().find(|(_, member)| member.client == profile.id);
                own.map(|(_, member)| member.lane.clone())
            };
            return process.handle.peek(lane_in).unwrap_or(profile.port.clone());
        }
        let mut origin = caller.origin.clone();
        origin.gray_flag = profile.gray_flag.clone().filter(|_| caller.client.is_some());
        process.policy.current().lane_of(
            caller.client.as_ref(),
            process.handle.name.as_str(),
            &origin,
        )
    }

    pub fn take_mail(&mut self, profile: &Profile) -> Vec<Mail> {
        self.run_held_pulls();
        let Some(connection) = self.connections.get(&profile.id) else { return Vec::new() };
        std::mem::take(&mut connection.mailbox.0.lock())
    }

    pub fn disconnect(&mut self, profile: &Profile) {
        let Some(connection) = self.connections.remove(&profile.id) else { return };
        connection.held.iter().for_each(|held| self.end_hold(&held.pull));
        connection.relayed.iter().for_each(|relayed| self.end_hold(&relayed.pull));
        self.process().membership.close_session(&connection.session);
        self.save_if_urgent();
    }
}
