//! The clients that are connected. Every call names its client, and a service mesh may spread one
//! client's calls over connections that it shares with others.

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::client::Client;
use super::connection::ConnectionId;
use crate::error::Error;
use crate::model::{ClientId, Lane};

const MAX_CLIENTS: usize = 50_000;
/// The most connections that one client uses at a time.
const MAX_CLIENT_CONNECTIONS: usize = 64;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct ClientKey {
    pub id: ClientId,
    pub port_lane: Lane,
    /// With accounts on, one account cannot speak for the client of another.
    pub access_key: Option<String>,
}

struct Known {
    client: Arc<Client>,
    connections: Vec<ConnectionId>,
    last_call: Instant,
}

#[derive(Default)]
struct Tables {
    clients: HashMap<ClientKey, Known>,
    by_connection: BTreeMap<ConnectionId, BTreeSet<ClientKey>>,
}

impl Tables {
    fn remove(&mut self, key: &ClientKey) -> Option<Arc<Client>> {
        let Known { client, connections, .. } = self.clients.remove(key)?;
        for connection in connections {
            self.by_connection.entry(connection).and_modify(|keys| _ = keys.remove(key));
        }
        Some(client)
    }
}

/// The caller closes each client that is removed.
#[derive(Default)]
pub(super) struct Clients(Mutex<Tables>);

impl Clients {
    /// The client that is making a call on `connection`. If it is new, `open` makes it.
    pub fn calling(
        &self,
        key: &ClientKey,
        connection: ConnectionId,
        open: impl FnOnce() -> Client,
    ) -> Result<Arc<Client>, Error> {
        let Tables { clients, by_connection } = &mut *self.0.lock();
        let count = clients.len();
        let last_call = Instant::now();
        let known = match clients.entry(key.clone()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                Error::check_limit("gRPC clients", count + 1, MAX_CLIENTS)?;
                new.insert(Known { client: Arc::new(open()), connections: Vec::new(), last_call })
            }
        };
        known.last_call = last_call;
        if !known.connections.contains(&connection) {
            let count = known.connections.len() + 1;
            Error::check_limit("connections of one gRPC client", count, MAX_CLIENT_CONNECTIONS)?;
            known.connections.push(connection);
            by_connection.entry(connection).or_default().insert(key.clone());
        }
        Ok(Arc::clone(&known.client))
    }

    pub fn remove(&self, key: &ClientKey) -> Option<Arc<Client>> {
        self.0.lock().remove(key)
    }

    /// Removes the clients that have no other connection than this one, which has closed.
    pub fn disconnect(&self, connection: ConnectionId) -> Vec<Arc<Client>> {
        let mut tables = self.0.lock();
        let keys = tables.by_connection.remove(&connection).unwrap_or_default();
        let remove_if_last = |key: &ClientKey| {
            let connections = &mut tables.clients.get_mut(key)?.connections;
            connections.retain(|other| *other != connection);
            if connections.is_empty() { tables.remove(key) } else { None }
        };
        keys.iter().filter_map(remove_if_last).collect()
    }

    /// Removes the clients that have made no call for `limit`.
    pub fn remove_silent(&self, limit: Duration) -> Vec<Arc<Client>> {
        let mut tables = self.0.lock();
        let now = Instant::now();
        let silent = tables.clients.iter().filter(|(_, known)| now - known.last_call >= limit);
        let keys: Vec<ClientKey> = silent.map(|(key, _)| key.clone()).collect();
        keys.iter().filter_map(|key| tables.remove(key)).collect()
    }
}
