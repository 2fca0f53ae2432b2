//! One client, and its session with the broker.
//!
//! A gRPC heartbeat names neither topics nor filters. Those come with the settings, which can be
//! minutes late, and with sends and receives. So they are collected here, and registered with the
//! broker whenever they change and before the registration expires.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::check_backs::CheckBacks;
use super::clients::ClientKey;
use super::connection::Connection;
use crate::admission::Admission;
use crate::core::Broker;
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{
    Capabilities, ClientLibrary, ConsumeType, Consumer, Subscription, SubscriptionTable,
};
use crate::groups::{
    ConsumerRegistration, Heartbeat, Requester, Session, SessionInfo, Unconfirmed,
};
use crate::model::{GroupName, Lane, SessionId, Timestamp, TopicName};

/// The most topics that one client sends to, and the most that it subscribes to.
pub(super) const MAX_TOPICS: usize = 10_000;
/// The most groups of one client. Each client of an SDK has one.
const MAX_GROUPS: usize = 16;
/// A registration is renewed by any call that finds it this old, or a third of its expiry.
const RENEWAL_AGE: Duration = Duration::from_secs(5);

pub(super) struct Client {
    pub key: ClientKey,
    pub session: Arc<Session>,
    pub check_backs: CheckBacks,
    pub library: ClientLibrary,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The `grayFlag` in its settings.
    gray_flag: Option<Lane>,
    /// The latest `x-mq-gray-flag` of a consumer's call. No SDK can add it to all calls.
    header_flag: Option<Lane>,
    request_timeout: Option<Duration>,
    /// The topics that it sends to, each with a number that picks its next queue.
    turns: BTreeMap<TopicName, u32>,
    groups: BTreeMap<GroupName, SubscriptionTable>,
    /// In steady time. Absent if something has changed since.
    registered_at: Option<Timestamp>,
    is_closed: bool,
}

/// What a client's settings say.
pub(super) struct Declared {
    pub gray_flag: Option<Lane>,
    pub request_timeout: Option<Duration>,
    pub produces: Vec<TopicName>,
    pub consumes: Option<(GroupName, BTreeMap<TopicName, Filter>)>,
}

/// One call's way to register its client.
#[derive(Clone, Copy)]
pub(super) struct Registrar<'a> {
    pub broker: &'a Broker,
    pub admission: Admission<'a>,
}

impl Client {
    pub fn open(
        broker: &Broker,
        key: ClientKey,
        library: ClientLibrary,
        connection: &Connection,
    ) -> Client {
        let info = SessionInfo {
            id: SessionId::next(),
            address: connection.client,
            port_lane: key.port_lane.clone(),
            sends_heartbeats: true,
        };
        let check_backs = CheckBacks::default();
        let session = broker.membership.open_session(info, Box::new(check_backs.clone()));
        Client { key, session, check_backs, library, state: Mutex::default() }
    }

    /// Takes the client out of its groups, which frees the messages that it holds.
    pub fn close(&self, broker: &Broker) {
        self.state.lock().is_closed = true;
        broker.membership.close_session(&self.session);
    }

    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    pub fn request_timeout(&self) -> Option<Duration> {
        self.state.lock().request_timeout
    }

    /// Notes the header of a consumer's call, and returns the one that counts for it.
    pub fn header_flag(&self, of_call: Option<&Lane>) -> Option<Lane> {
        let mut state = self.state.lock();
        if of_call.is_some() && state.header_flag.as_ref() != of_call {
            state.header_flag = of_call.cloned();
            state.registered_at = None;
        }
        state.header_flag.clone()
    }

    /// Settings replace a consumer's subscriptions, and add to a producer's topics.
    pub fn declare(&self, by: Registrar<'_>, declared: Declared) -> Result<Unconfirmed<()>, Error> {
        let mut state = self.state.lock();
        state.registered_at = None;
        state.gray_flag = declared.gray_flag;
        state.request_timeout = declared.request_timeout;
        for topic in &declared.produces {
            state.turn(topic)?;
        }
        if let Some((group, filters)) = declared.consumes {
            state.subscriptions(&group)?.retain(|topic, _| filters.contains_key(topic));
            for (topic, filter) in &filters {
                state.subscribe(&group, topic, filter, by.broker.clock.wall())?;
            }
        }
        self.register(by, &mut state)
    }

    pub fn heartbeat(&self, by: Registrar<'_>) -> Result<Unconfirmed<()>, Error> {
        self.register(by, &mut self.state.lock())
    }

    /// Makes the client a producer of `topic`. Each call returns the number after the last one.
    pub fn produce(&self, by: Registrar<'_>, topic: &TopicName) -> Result<u32, Error> {
        let mut state = self.state.lock();
        let turn = state.turn(topic)?;
        *turn = turn.wrapping_add(1);
        let turn = *turn;
        // A send does not depend on any change to a group.
        _ = self.register_if_due(by, &mut state)?;
        Ok(turn)
    }

    /// Makes the client a member of `group` that subscribes to `topic`.
    pub fn consume(
        &self,
        by: Registrar<'_>,
        group: &GroupName,
        topic: &TopicName,
        filter: &Filter,
    ) -> Result<Unconfirmed<()>, Error> {
        let mut state = self.state.lock();
        state.subscribe(group, topic, filter, by.broker.clock.wall())?;
        self.register_if_due(by, &mut state)
    }

    fn register_if_due(
        &self,
        by: Registrar<'_>,
        state: &mut State,
    ) -> Result<Unconfirmed<()>, Error> {
        let age = RENEWAL_AGE.min(by.broker.settings.get().channel_expired_timeout / 3);
        match state.registered_at {
            Some(at) if by.broker.clock.now().steady < at + age => Ok(Unconfirmed::ready(())),
            _ => self.register(by, state),
        }
    }

    fn register(&self, by: Registrar<'_>, state: &mut State) -> Result<Unconfirmed<()>, Error> {
        if state.is_closed {
            return Err(Error::Inapplicable(format!("client {} has left", self.key.id)));
        }
        let Registrar { broker, admission } = by;
        // A member without subscriptions would empty its lane's subscription table.
        let groups = state.groups.iter().filter(|(_, subscriptions)| !subscriptions.is_empty());
        let is_fifo = |group: &GroupName| {
            broker.groups.get(group.as_str()).is_some_and(|it| it.config().is_fifo())
        };
        let consumers = groups.map(|(group, subscriptions)| ConsumerRegistration {
            group: group.clone(),
            consumer: Consumer {
                subscriptions: subscriptions.clone(),
                consume_type: ConsumeType::Pop,
                client_library: self.library,
                capabilities: Capabilities {
                    only_pops: true,
                    pops_in_order: is_fifo(group),
                    ..Capabilities::default()
                },
                ..Consumer::default()
            },
        });
        // As on Apache's proxy, a producer's groups are named after its topics.
        let producer_groups = state.turns.keys().map(|topic| topic.as_str().parse());
        let heartbeat = Heartbeat {
            client: self.key.id.clone(),
            gray_flag: state.gray_flag.clone(),
            library: self.library,
            producer_groups: producer_groups.collect::<Result<_, _>>()?,
            consumers: consumers.collect(),
        };
        let gray_flag = state.header_flag.clone();
        let from = Requester { session: &self.session, gray_flag, admission };
        let now = broker.clock.now().steady;
        state.registered_at = None;
        let joined = broker.membership.heartbeat(&from, heartbeat, |_| {})?;
        state.registered_at = Some(now);
        Ok(joined)
    }
}

impl State {
    fn turn(&mut self, topic: &TopicName) -> Result<&mut u32, Error> {
        if !self.turns.contains_key(topic) {
            Error::check_limit("topics of one producer", self.turns.len() + 1, MAX_TOPICS)?;
            self.registered_at = None;
        }
        // Producers that send one message each must not all pick the same queue.
        Ok(self.turns.entry(topic.clone()).or_insert_with(|| fastrand::u32(..)))
    }

    fn subscriptions(&mut self, group: &GroupName) -> Result<&mut SubscriptionTable, Error> {
        if !self.groups.contains_key(group) {
            Error::check_limit("groups of one gRPC client", self.groups.len() + 1, MAX_GROUPS)?;
        }
        Ok(self.groups.entry(group.clone()).or_default())
    }

    fn subscribe(
        &mut self,
        group: &GroupName,
        topic: &TopicName,
        filter: &Filter,
        now: Timestamp,
    ) -> Result<(), Error> {
        let table = self.subscriptions(group)?;
        let version = match table.get(topic) {
            Some(known) if known.filter == *filter => return Ok(()),
            Some(known) => now.0.max(known.version + 1),
            None => {
                Error::check_limit("subscriptions in one consumer", table.len() + 1, MAX_TOPICS)?;
                now.0
            }
        };
        table.insert(topic.clone(), Subscription { filter: filter.clone(), version });
        self.registered_at = None;
        Ok(())
    }
}
