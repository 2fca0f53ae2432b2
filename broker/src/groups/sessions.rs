//! The clients that are connected, and how the broker calls them.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::net::SocketAddr;
use std::sync::Arc;

use graymq_commitlog::Record;
use parking_lot::{Mutex, RwLock};

use crate::admission::Admission;
use crate::error::Error;
use crate::gray::{DeclaredLane, Policy};
use crate::group::{Caller, ClientLibrary};
use crate::model::{ClientId, GroupName, Lane, ProducerGroup, QueueId, SessionId, Timestamp};

/// The most producer groups in one session.
const MAX_PRODUCER_GROUPS: usize = 10_000;

/// How the broker calls one client. Calls must not block, and may be lost.
pub(crate) trait ClientCallbacks: Send + Sync {
    /// Tells a consumer to divide its group's queues again.
    fn rebalance(&self, group: &GroupName);

    /// Asks a producer what became of a transaction.
    fn check_back(&self, check: &CheckBack<'_>);

    /// False while a check-back would certainly be lost.
    fn is_reachable(&self) -> bool {
        true
    }
}

/// A question to a producer about an undecided transaction.
pub(crate) struct CheckBack<'a> {
    pub half: &'a Record,
    /// Where the message goes if it is committed.
    pub topic: &'a str,
    pub queue: QueueId,
    /// The half message's properties, with the number of checks so far.
    pub properties: &'a str,
}

/// What a front knows when it opens a session.
#[derive(Clone, Debug)]
pub(crate) struct SessionInfo {
    pub id: SessionId,
    pub address: SocketAddr,
    /// The lane of the port that the client came to.
    pub port_lane: Lane,
    /// False if the client sends its heartbeats in another session.
    pub sends_heartbeats: bool,
}

/// What a session's latest heartbeat said of its client.
#[derive(Clone, Debug)]
pub(crate) struct Identity {
    pub client: ClientId,
    pub gray_flag: Option<Lane>,
    pub library: ClientLibrary,
    /// In steady time.
    pub last_heartbeat: Timestamp,
}

/// The last answer of [`Session::sender_lane`], with all that it depended on.
struct CachedSenderLane {
    policy: Arc<Policy>,
    producer_group: String,
    request_lane: Lane,
    lane: Lane,
}

#[derive(Default)]
struct SessionState {
    identity: Option<Identity>,
    /// The consumer groups that must be told when the session closes.
    consumer_groups: BTreeSet<GroupName>,
    producer_groups: BTreeSet<ProducerGroup>,
    sender_lane: Option<CachedSenderLane>,
}

impl SessionState {
    fn declared_lane(&self, request_lane: &Lane) -> DeclaredLane {
        let gray_flag = self.identity.as_ref().and_then(|identity| identity.gray_flag.clone());
        DeclaredLane { gray_flag, request_lane: request_lane.clone() }
    }

    fn client(&self) -> Option<&ClientId> {
        self.identity.as_ref().map(|identity| &identity.client)
    }
}

pub(crate) struct Session {
    pub info: SessionInfo,
    pub callbacks: Box<dyn ClientCallbacks>,
    state: Mutex<SessionState>,
}

impl Session {
    pub fn identity(&self) -> Option<Identity> {
        self.state.lock().identity.clone()
    }

    /// The lane that this client's messages are marked with. `gray_flag` is the request's own.
    pub fn sender_lane(
        &self,
        gray_flag: Option<&Lane>,
        producer_group: &str,
        policy: &Arc<Policy>,
    ) -> Lane {
        let request_lane = gray_flag.unwrap_or(&self.info.port_lane);
        let mut state = self.state.lock();
        if let Some(cached) = &state.sender_lane
            && Arc::ptr_eq(&cached.policy, policy)
            && cached.producer_group == producer_group
            && cached.request_lane == *request_lane
        {
            return cached.lane.clone();
        }
        let lane =
            policy.lane_of(state.client(), producer_group, &state.declared_lane(request_lane));
        state.sender_lane = Some(CachedSenderLane {
            policy: Arc::clone(policy),
            producer_group: producer_group.to_owned(),
            request_lane: request_lane.clone(),
            lane: lane.clone(),
        });
        lane
    }
}

/// Who is making one request.
#[derive(Clone)]
pub(crate) struct Requester<'a> {
    pub session: &'a Arc<Session>,
    /// The lane that the request itself names.
    pub gray_flag: Option<Lane>,
    pub admission: Admission<'a>,
}

impl Requester<'_> {
    /// The requester as `group` sees it. The group will be told when the session closes.
    pub fn caller(&self, group: &GroupName) -> Caller {
        let info = &self.session.info;
        let mut state = self.session.state.lock();
        if !state.consumer_groups.contains(group) {
            state.consumer_groups.insert(group.clone());
        }
        Caller {
            session: info.id,
            address: info.address,
            client: state.client().cloned(),
            origin: state.declared_lane(self.gray_flag.as_ref().unwrap_or(&info.port_lane)),
            sends_heartbeats: info.sends_heartbeats,
        }
    }
}

/// Sessions by some name, oldest first.
struct Index<K>(HashMap<K, BTreeMap<SessionId, Arc<Session>>>);

impl<K> Default for Index<K> {
    fn default() -> Self {
        Index(HashMap::new())
    }
}

impl<K: Clone + Eq + Hash> Index<K> {
    fn insert(&mut self, key: &K, session: &Arc<Session>) {
        self.0.entry(key.clone()).or_default().insert(session.info.id, Arc::clone(session));
    }

    fn remove(&mut self, key: &K, session: &Session) {
        if let Some(sessions) = self.0.get_mut(key) {
            sessions.remove(&session.info.id);
            if sessions.is_empty() {
                self.0.remove(key);
            }
        }
    }
}

#[derive(Default)]
struct Tables {
    open: HashMap<SessionId, Arc<Session>>,
    by_client: Index<ClientId>,
    by_producer_group: Index<ProducerGroup>,
}

/// The tables are locked before a session's own state.
#[derive(Default)]
pub(crate) struct Sessions(RwLock<Tables>);

impl Sessions {
    pub(super) fn open(
        &self,
        info: SessionInfo,
        callbacks: Box<dyn ClientCallbacks>,
    ) -> Arc<Session> {
        let session = Arc::new(Session { info, callbacks, state: Mutex::default() });
        self.0.write().open.insert(session.info.id, Arc::clone(&session));
        session
    }

    /// Returns the session's client, and the consumer groups that it has used.
    pub(super) fn close(&self, session: &Session) -> (Option<ClientId>, BTreeSet<GroupName>) {
        let mut tables = self.0.write();
        let state = std::mem::take(&mut *session.state.lock());
        tables.open.remove(&session.info.id);
        for group in &state.producer_groups {
            tables.by_producer_group.remove(group, session);
        }
        if let Some(client) = state.client() {
            tables.by_client.remove(client, session);
        }
        (state.client().cloned(), state.consumer_groups)
    }

    /// Records a heartbeat's client and producer groups.
    pub(super) fn identify(
        &self,
        session: &Arc<Session>,
        identity: Identity,
        producer_groups: Vec<ProducerGroup>,
    ) -> Result<(), Error> {
        let mut tables = self.0.write();
        let mut state = session.state.lock();
        if let Some(former) = state.client() {
            tables.by_client.remove(former, session);
        }
        tables.by_client.insert(&identity.client, session);
        state.identity = Some(identity);
        state.sender_lane = None;
        for group in producer_groups {
            if !state.producer_groups.contains(&group) {
                let count = state.producer_groups.len() + 1;
                Error::check_limit(
                    "producer groups on one connection",
                    count,
                    MAX_PRODUCER_GROUPS,
                )?;
                tables.by_producer_group.insert(&group, session);
                state.producer_groups.insert(group);
            }
        }
        Ok(())
    }

    pub(super) fn remove_producer(&self, session: &Session, group: &str) {
        let mut tables = self.0.write();
        if let Some(group) = session.state.lock().producer_groups.take(group) {
            tables.by_producer_group.remove(&group, session);
        }
    }

    pub(super) fn get(&self, id: SessionId) -> Option<Arc<Session>> {
        self.0.read().open.get(&id).cloned()
    }

    /// The client of each session that has a producer.
    pub fn producer_identities(&self) -> Vec<Identity> {
        let of_producer = |session: &Arc<Session>| {
            let state = session.state.lock();
            state.identity.clone().filter(|_| !state.producer_groups.is_empty())
        };
        self.0.read().open.values().filter_map(of_producer).collect()
    }

    /// The producer groups that have a session.
    pub fn producer_groups(&self) -> Vec<ProducerGroup> {
        self.0.read().by_producer_group.0.keys().cloned().collect()
    }

    /// The sessions of a producer group that have sent a heartbeat after `since`, in steady time.
    pub(super) fn producers(&self, group: &str, since: Timestamp) -> Vec<Arc<Session>> {
        let tables = self.0.read();
        let Some(sessions) = tables.by_producer_group.0.get(group) else { return Vec::new() };
        let is_alive = |session: &&Arc<Session>| {
            session.identity().is_some_and(|identity| identity.last_heartbeat > since)
        };
        sessions.values().filter(is_alive).cloned().collect()
    }

    /// The newest session in which a client has a producer. Its reply messages go there.
    pub fn find_producer(&self, client: &str) -> Option<Arc<Session>> {
        let tables = self.0.read();
        let mut sessions = tables.by_client.0.get(client)?.values();
        sessions.rfind(|session| !session.state.lock().producer_groups.is_empty()).cloned()
    }
}
