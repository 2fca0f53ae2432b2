//! One broker process as a name server knows it, and the address that each client is told for it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::error::Error;
use crate::model::{Lane, excerpt};
use crate::route::{Advertiser, BrokerAddress, Endpoint, LocalEndpoint};

/// The most bytes in the name of a cluster, broker or topic, or in an address.
const MAX_NAME_BYTES: usize = 300;
const MAX_LANE_PORTS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BrokerIdentity {
    pub cluster: String,
    pub name: String,
    pub id: u64,
}

impl From<&Settings> for BrokerIdentity {
    fn from(settings: &Settings) -> BrokerIdentity {
        let Settings { broker_cluster_name, broker_name, broker_id, .. } = settings;
        BrokerIdentity {
            cluster: broker_cluster_name.clone(),
            name: broker_name.clone(),
            id: *broker_id,
        }
    }
}

/// Where a client is asking from, which decides the addresses that it is told.
#[derive(Clone, Debug)]
pub(crate) struct ClientView {
    /// The lane of the name server port that it came to.
    pub lane: Lane,
    pub local_endpoint: LocalEndpoint,
}

/// Names one connection to this name server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConnectionId(pub u64);

/// The version of a broker's topics, in Apache's three numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Revision {
    pub counter: i64,
    pub epoch: i64,
    pub timestamp: i64,
}

/// Where a registered broker is.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// The address that it registered under.
    pub address: String,
    /// Each lane's port, normal's included. A place without a host is on this machine, and is
    /// reached wherever this name server is. Apache's brokers give none.
    pub lanes: BTreeMap<Lane, BrokerAddress>,
    /// The broker is in another container of this machine, at this address. Its places without a
    /// host are there, except for clients of published ports.
    pub container: Option<IpAddr>,
}

/// What a broker in another process says of itself when it registers.
#[derive(Clone, Debug)]
pub(crate) struct BrokerRegistration {
    pub location: Location,
    /// Where Apache's replicas copy from.
    pub replication_address: String,
    pub revision: Revision,
    /// The connection that the registration lasts with.
    pub link: ConnectionId,
    /// How long it may stay silent.
    pub heartbeat_timeout: Duration,
}

impl BrokerRegistration {
    pub(super) fn check(&self) -> Result<(), Error> {
        let Location { address, lanes, .. } = &self.location;
        Error::check_limit("lane ports of one broker", lanes.len(), MAX_LANE_PORTS)?;
        check_name("broker address", address)?;
        if !self.replication_address.is_empty() {
            check_name("replication address", &self.replication_address)?;
        }
        let mut hosts = lanes.values().filter_map(|place| place.host.as_ref());
        hosts.try_for_each(|host| check_name("host", host))
    }
}

/// Names end up in every client's routes and in the log.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the {what} {} must have 1 to {MAX_NAME_BYTES} bytes, and no control characters",
        excerpt(name)
    )))
}

pub(super) enum Member {
    /// The broker of this process.
    Attached(Arc<Advertiser>),
    Registered {
        registration: BrokerRegistration,
        heard: Instant,
    },
}

impl Member {
    pub fn registration(&self) -> Option<&BrokerRegistration> {
        match self {
            Member::Attached(_) => None,
            Member::Registered { registration, .. } => Some(registration),
        }
    }

    pub fn is_at(&self, address: &str) -> bool {
        self.registration().is_some_and(|registration| registration.location.address == address)
    }

    /// A lane for which the broker has no port gets normal's.
    pub fn address(&self, from: &ClientView) -> String {
        let Location { address, lanes, container } = match self {
            Member::Attached(broker) => {
                return broker.endpoint(&from.lane, from.local_endpoint).to_string();
            }
            Member::Registered { registration, .. } => &registration.location,
        };
        let local_endpoint = match (from.local_endpoint, container) {
            (LocalEndpoint::At(_), Some(container)) => LocalEndpoint::At(*container),
            (local_endpoint, _) => local_endpoint,
        };
        let place = lanes.get(&from.lane).or(lanes.get(&Lane::NORMAL));
        let endpoint = place.map(|place| place.clone().resolve(local_endpoint));
        endpoint.as_ref().map_or_else(|| address.clone(), Endpoint::to_string)
    }
}
