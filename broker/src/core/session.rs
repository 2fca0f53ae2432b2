//! What the broker knows about each connection, and how it calls the client at the other end.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

use crate::core::consume::Allowance;
use crate::core::{Broker, CheckBack};
use crate::gray::{Origin, Policy};
use crate::group::Caller;
use crate::model::{ClientId, GroupName, Lane, SessionId, Timestamp};
use crate::route::LocalEndpoint;

/// The port through which the broker sends to one client. Calls must not block, and may be lost.
pub(crate) trait ClientSink: Send + Sync {
    /// Tells a consumer to divide its group's queues again.
    fn rebalance(&self, group: &GroupName);

    /// Asks a producer what became of a transaction.
    fn check_back(&self, check: &CheckBack);
}

/// Which of the broker's ports a connection came to.
#[derive(Clone, Debug, Default)]
pub(crate) struct Port {
    pub lane: Lane,
    pub vip: bool,
}

/// What a connection's latest heartbeat said of its client.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub client: ClientId,
    pub gray_flag: Option<Lane>,
    pub language: &'static str,
    pub version: i32,
    pub heard: Timestamp,
}

/// The answer to the last question about a sender's lane, since a client sends alike every time.
struct SenderLane {
    policy: Arc<Policy>,
    group: String,
    shown: Lane,
    lane: Lane,
}

#[derive(Default)]
pub(super) struct SessionState {
    identity: Option<Identity>,
    pub has_pulled: bool,
    pub held: Allowance,
    /// The consumer groups that must hear when the connection closes.
    groups: BTreeSet<GroupName>,
    producer_groups: BTreeSet<GroupName>,
    sender_lane: Option<SenderLane>,
}

/// One connection.
pub(crate) struct Session {
    pub id: SessionId,
    /// The client's end.
    pub address: SocketAddr,
    pub local_endpoint: LocalEndpoint,
    port: Port,
    pub(super) sink: Box<dyn ClientSink>,
    pub(super) state: Mutex<SessionState>,
}

impl Session {
    pub fn identity(&self) -> Option<Identity> {
        self.state.lock().identity.clone()
    }

    pub(super) fn identify(&self, identity: Identity) {
        let mut state = self.state.lock();
        (state.identity, state.sender_lane) = (Some(identity), None);
    }

    /// The lane that this client's messages are marked with when it sends for `group`.
    pub(super) fn sender_lane(
        &self,
        header: Option<&Lane>,
        group: &str,
        policy: &Arc<Policy>,
    ) -> Lane {
        let shown = header.unwrap_or(&self.port.lane);
        let mut state = self.state.lock();
        if let Some(last) = &state.sender_lane
            && Arc::ptr_eq(&last.policy, policy)
            && (last.group.as_str(), &last.shown) == (group, shown)
        {
            return last.lane.clone();
        }
        let identity = state.identity.as_ref();
        let origin = Origin {
            gray_flag: identity.and_then(|identity| identity.gray_flag.clone()),
            shown: shown.clone(),
        };
        let lane = policy.lane_of(identity.map(|identity| &identity.client), group, &origin);
        let (policy, group) = (Arc::clone(policy), group.to_owned());
        state.sender_lane =
            Some(SenderLane { policy, group, shown: origin.shown, lane: lane.clone() });
        lane
    }
}

/// Who is making one request.
#[derive(Clone)]
pub(crate) struct Requester<'a> {
    pub session: &'a Arc<Session>,
    /// The `grayFlag` of the request's header.
    pub gray_flag: Option<Lane>,
}

impl Requester<'_> {
    /// The requester as `group` sees it. The group will be told when the connection closes.
    pub(super) fn caller(&self, group: &GroupName) -> Caller {
        let Session { id, address, port, .. } = &**self.session;
        let mut state = self.session.state.lock();
        if !state.groups.contains(group) {
            state.groups.insert(group.clone());
        }
        let identity = state.identity.as_ref();
        let origin = Origin {
            gray_flag: identity.and_then(|identity| identity.gray_flag.clone()),
            shown: self.gray_flag.as_ref().unwrap_or(&port.lane).clone(),
        };
        let client = identity.map(|identity| identity.client.clone());
        Caller { connection: *id, address: *address, client, origin, vip: port.vip }
    }
}

#[derive(Default)]
pub(super) struct Sessions {
    last_id: AtomicU64,
    open: RwLock<HashMap<SessionId, Arc<Session>>>,
    producers: RwLock<HashMap<GroupName, BTreeMap<SessionId, Arc<Session>>>>,
}

impl Sessions {
    pub fn get(&self, id: SessionId) -> Option<Arc<Session>> {
        self.open.read().get(&id).cloned()
    }

    /// Adds a producer group to a connection, and returns how many it then has.
    pub fn add_producer(&self, session: &Arc<Session>, group: GroupName) -> usize {
        self.producers
            .write()
            .entry(group.clone())
            .or_default()
            .insert(session.id, Arc::clone(session));
        let groups = &mut session.state.lock().producer_groups;
        groups.insert(group);
        groups.len()
    }

    pub fn remove_producer(&self, session: &Session, group: &str) {
        session.state.lock().producer_groups.remove(group);
        let mut producers = self.producers.write();
        if let Some(members) = producers.get_mut(group) {
            members.remove(&session.id);
            if members.is_empty() {
                producers.remove(group);
            }
        }
    }
}

impl Broker {
    /// Registers a new connection. [`Broker::disconnect`] must follow when it closes.
    pub fn connect(
        &self,
        address: SocketAddr,
        local_endpoint: LocalEndpoint,
        mut port: Port,
        sink: Box<dyn ClientSink>,
    ) -> Arc<Session> {
        if !self.settings().gray_enable {
            port.lane = Lane::NORMAL;
        }
        let id = SessionId(self.sessions.last_id.fetch_add(1, Ordering::Relaxed) + 1);
        let address = SocketAddr::new(address.ip().to_canonical(), address.port());
        let session =
            Arc::new(Session { id, address, local_endpoint, port, sink, state: Mutex::default() });
        self.sessions.open.write().insert(id, Arc::clone(&session));
        session
    }

    /// Takes a closed connection out of all its groups. Go clients leave in no other way.
    pub fn disconnect(&self, session: &Session) {
        self.sessions.open.write().remove(&session.id);
        let state = std::mem::take(&mut *session.state.lock());
        for group in &state.producer_groups {
            self.sessions.remove_producer(session, group.as_str());
        }
        let client = state.identity.map(|identity| identity.client);
        for cell in state.groups.iter().filter_map(|group| self.groups.get(group.as_str())) {
            self.tell_group(&cell, |group, cx| group.disconnect(session.id, client.as_ref(), cx));
        }
    }

    /// The lane that a `grayFlag` names, unless lanes are off.
    pub fn gray_flag(&self, value: Option<&str>) -> Result<Option<Lane>, super::Error> {
        Ok(value.filter(|_| self.settings().gray_enable).map(Lane::from_gray_flag).transpose()?)
    }

    /// The client of each connection that has a producer.
    pub fn producer_identities(&self) -> Vec<Identity> {
        let of_producer = |session: &Arc<Session>| {
            let state = session.state.lock();
            state.identity.clone().filter(|_| !state.producer_groups.is_empty())
        };
        self.sessions.open.read().values().filter_map(of_producer).collect()
    }

    /// The producer groups that have a connection.
    pub fn producer_groups(&self) -> Vec<GroupName> {
        self.sessions.producers.read().keys().cloned().collect()
    }

    /// The connections whose recent heartbeats have named a producer group.
    pub fn producers(&self, group: &str) -> Vec<Arc<Session>> {
        let oldest = self.now().wall - self.settings().channel_expired_timeout;
        let producers = self.sessions.producers.read();
        let is_alive = |session: &&Arc<Session>| {
            session.state.lock().identity.as_ref().is_some_and(|identity| identity.heard > oldest)
        };
        producers
            .get(group)
            .into_iter()
            .flat_map(BTreeMap::values)
            .filter(is_alive)
            .cloned()
            .collect()
    }

    /// The newest connection of a client that has a producer, which is where its replies go.
    pub fn find_producer(&self, client: &str) -> Option<Arc<Session>> {
        let is_theirs = |session: &&Arc<Session>| {
            let state = session.state.lock();
            let identity = state.identity.as_ref().filter(|_| !state.producer_groups.is_empty());
            identity.is_some_and(|identity| identity.client.as_str() == client)
        };
        self.sessions
            .open
            .read()
            .values()
            .filter(is_theirs)
            .max_by_key(|session| session.id)
            .cloned()
    }
}
