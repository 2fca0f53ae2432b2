//! One broker process as a name server knows it, and the address that each client is told for it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::config::Settings;
use crate::error::Error;
use crate::model::{Lane, excerpt};
use crate::route::{Advertiser, BrokerAddress, GrpcAddress, GrpcPorts, LocalEndpoint};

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

/// How a client has reached the name server. This decides which broker addresses it gets.
#[derive(Clone, Debug)]
pub(crate) struct ClientView {
    /// The lane of the name server port that it connected to.
    pub lane: Lane,
    pub local_endpoint: LocalEndpoint,
}

impl ClientView {
    /// Where the client finds a broker that has no host, and that may be in another `container`.
    fn of_container(&self, container: Option<IpAddr>) -> LocalEndpoint {
        match (self.local_endpoint, container) {
            (LocalEndpoint::At(_), Some(container)) => LocalEndpoint::At(container),
            (local_endpoint, _) => local_endpoint,
        }
    }
}

/// Identifies one connection to this name server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ConnectionId(pub u64);

/// The version of a broker's topics, as in Apache's `DataVersion`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct DataVersion {
    pub counter: i64,
    pub state_version: i64,
    pub timestamp: i64,
}

/// Where a registered broker is.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    /// The address that it registered under.
    pub address: String,
    /// The address of each lane, normal included. One without a host is on this machine, so a
    /// client gets the host at which it reached the name server. Apache's brokers have no lanes.
    pub lanes: BTreeMap<Lane, BrokerAddress>,
    /// Set if the broker is in another container on this machine. It is then the host for addresses
    /// that have none, except for clients that came through a published port.
    pub container: Option<IpAddr>,
    pub grpc_ports: GrpcPorts,
}

/// The registration of a broker in another process.
#[derive(Clone, Debug)]
pub(crate) struct BrokerRegistration {
    pub location: Location,
    /// Apache's `haServerAddr`, from which replicas copy.
    pub replication_address: String,
    pub data_version: DataVersion,
    /// The registration ends when this connection closes.
    pub connection: ConnectionId,
    pub heartbeat_timeout: Duration,
}

impl BrokerRegistration {
    pub(super) fn check(&self) -> Result<(), Error> {
        let Location { address, lanes, grpc_ports, .. } = &self.location;
        Error::check_limit("gRPC ports of one broker", grpc_ports.len(), MAX_LANE_PORTS)?;
        Error::check_limit("lane ports of one broker", lanes.len(), MAX_LANE_PORTS)?;
        check_name("broker address", address)?;
        if !self.replication_address.is_empty() {
            check_name("replication address", &self.replication_address)?;
        }
        for host in lanes.values().filter_map(|address| address.host.as_ref()) {
            check_name("host", host)?;
        }
        Ok(())
    }
}

/// Names are checked because they are sent to every client in routes, and are logged.
pub(super) fn check_name(what: &str, name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(Error::Invalid(format!(
        "the {what} {} must have 1 to {MAX_NAME_BYTES} bytes, and no control characters",
        excerpt(name)
    )))
}

pub(super) enum BrokerInstance {
    /// The broker of this process.
    Local(Arc<Advertiser>),
    Registered {
        registration: BrokerRegistration,
        last_heartbeat: Instant,
    },
}

impl BrokerInstance {
    pub fn registration(&self) -> Option<&BrokerRegistration> {
        match self {
            BrokerInstance::Local(_) => None,
            BrokerInstance::Registered { registration, .. } => Some(registration),
        }
    }

    pub fn is_at(&self, address: &str) -> bool {
        self.registration().is_some_and(|registration| registration.location.address == address)
    }

    /// The address to give a client. If the broker has no port for its lane, it gets normal's.
    pub fn address(&self, view: &ClientView) -> String {
        let Location { address, lanes, container, .. } = match self {
            BrokerInstance::Local(broker) => {
                return broker.endpoint(&view.lane, view.local_endpoint).to_string();
            }
            BrokerInstance::Registered { registration, .. } => &registration.location,
        };
        match lanes.get(&view.lane).or(lanes.get(&Lane::NORMAL)) {
            Some(lane) => lane.clone().resolve(view.of_container(*container)).to_string(),
            None => address.clone(),
        }
    }

    /// Its gRPC ports, if it has any. They are on the host of its normal lane.
    pub fn grpc_address(&self, view: &ClientView) -> Option<GrpcAddress> {
        let (normal, ports, container) = match self {
            BrokerInstance::Local(broker) => {
                (broker.address(&Lane::NORMAL), &broker.grpc_ports, None)
            }
            BrokerInstance::Registered { registration, .. } => {
                let Location { lanes, grpc_ports, container, .. } = &registration.location;
                (lanes.get(&Lane::NORMAL)?.clone(), grpc_ports, *container)
            }
        };
        (!ports.is_empty()).then(|| GrpcAddress {
            is_fixed: normal.host.is_some(),
            host: normal.resolve(view.of_container(container)).host,
            container,
            ports: ports.clone(),
        })
    }
}
