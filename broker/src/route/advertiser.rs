//! The broker address that a client is given in a route.
//!
//! By default its host is the address at which the client reached this machine, because that client
//! can certainly reach it: over loopback, a LAN or a container network. A client that came through
//! a container's published port gets `localhost`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

use super::GrpcPorts;
use crate::config::Settings;
use crate::error::Error;
use crate::model::{Lane, excerpt};

/// A host name or address, and a port.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Endpoint, Error> {
        let invalid = || Error::Invalid(format!("{} is not HOST:PORT", excerpt(text)));
        let (host, port) = text.trim().rsplit_once(':').ok_or_else(invalid)?;
        let host = host.trim_start_matches('[').trim_end_matches(']');
        let port = port.parse().map_err(|_| invalid())?;
        let is_allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_' | ':');
        if port == 0 || host.is_empty() || !host.chars().all(is_allowed) {
            return Err(invalid());
        }
        Ok(Endpoint { host: host.to_owned(), port })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Endpoint { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// How a client reached this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LocalEndpoint {
    /// At this address of the machine.
    At(IpAddr),
    /// Through a port that the container's engine has published on the client's machine.
    Published,
}

impl LocalEndpoint {
    pub const LOOPBACK: LocalEndpoint = LocalEndpoint::At(IpAddr::V4(Ipv4Addr::LOCALHOST));

    fn ip(self) -> IpAddr {
        match self {
            LocalEndpoint::At(local) => local.to_canonical(),
            LocalEndpoint::Published => Ipv4Addr::LOCALHOST.into(),
        }
    }

    pub fn host(self) -> String {
        match self {
            LocalEndpoint::At(_) => self.ip().to_string(),
            LocalEndpoint::Published => "localhost".to_owned(),
        }
    }
}

/// A broker's port, and its host if that is the same for all clients. Registrations hold it as
/// JSON.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BrokerAddress {
    pub host: Option<String>,
    pub port: u16,
}

impl BrokerAddress {
    /// The address for a client that reached this machine at `local_endpoint`.
    pub fn resolve(self, local_endpoint: LocalEndpoint) -> Endpoint {
        Endpoint { host: self.host.unwrap_or_else(|| local_endpoint.host()), port: self.port }
    }
}

/// The normal lane's address, under the current settings.
#[derive(Debug, Default)]
struct NormalAddress {
    host: Option<String>,
    /// The resolved host. Records and message ids need an IP address, and cannot hold a name.
    ip: Option<IpAddr>,
    port: u16,
}

#[derive(Debug)]
pub(crate) struct Advertiser {
    /// The port that each lane listens on, normal included.
    ports: BTreeMap<Lane, u16>,
    /// The addresses from `--advertise`. They override the settings and the ports.
    mapped: BTreeMap<Lane, Endpoint>,
    normal: ArcSwap<NormalAddress>,
    pub grpc_ports: GrpcPorts,
}

impl Advertiser {
    pub fn new(
        ports: BTreeMap<Lane, u16>,
        mapped: BTreeMap<Lane, Endpoint>,
        settings: &Settings,
    ) -> Advertiser {
        let advertiser =
            Advertiser { ports, mapped, normal: ArcSwap::default(), grpc_ports: GrpcPorts::new() };
        advertiser.apply_settings(settings);
        advertiser
    }

    /// Applies `brokerIP1` and `listenPort`.
    pub fn apply_settings(&self, settings: &Settings) {
        let BrokerAddress { host, port } = match self.mapped.get(&Lane::NORMAL) {
            Some(mapped) => BrokerAddress { host: Some(mapped.host.clone()), port: mapped.port },
            None => {
                let configured = settings.listen_port.filter(|&port| port != 0);
                let bound = self.ports.get(&Lane::NORMAL).copied();
                BrokerAddress {
                    host: settings.broker_ip1.clone(),
                    port: configured.or(bound).unwrap_or_default(),
                }
            }
        };
        let ip = host.as_deref().and_then(look_up);
        self.normal.store(Arc::new(NormalAddress { host, ip, port }));
    }

    /// The broker's address for a client of `lane`. A lane without a port of its own gets normal's.
    pub fn endpoint(&self, lane: &Lane, local_endpoint: LocalEndpoint) -> Endpoint {
        self.address(lane).resolve(local_endpoint)
    }

    /// The address of each lane that has a port, normal included.
    pub fn addresses(&self) -> BTreeMap<Lane, BrokerAddress> {
        self.ports.keys().map(|lane| (lane.clone(), self.address(lane))).collect()
    }

    pub fn address(&self, lane: &Lane) -> BrokerAddress {
        if let Some(Endpoint { host, port }) = self.mapped.get(lane) {
            return BrokerAddress { host: Some(host.clone()), port: *port };
        }
        let normal = self.normal.load();
        let port = match self.ports.get(lane) {
            Some(&port) if !lane.is_normal() => port,
            _ => normal.port,
        };
        BrokerAddress { host: normal.host.clone(), port }
    }

    /// The address to put into records and message ids. It is normal's in every lane, because
    /// tools compare it with the one in the cluster's listing.
    pub fn store_host(&self, local_endpoint: LocalEndpoint) -> SocketAddr {
        let normal = self.normal.load();
        SocketAddr::new(normal.ip.unwrap_or(local_endpoint.ip()).to_canonical(), normal.port)
    }
}

/// Resolves a host name. IPv4 is preferred, because C++ clients misread records with IPv6 hosts.
fn look_up(host: &str) -> Option<IpAddr> {
    let found = crate::sys::blocking(|| (host, 0).to_socket_addrs()).ok()?;
    found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn advertiser(mapped: &[(Lane, &str)], settings: &Settings) -> Advertiser {
        let mapped =
            mapped.iter().map(|(lane, text)| (lane.clone(), text.parse().unwrap())).collect();
        Advertiser::new([(Lane::NORMAL, 10911), (Lane::gray(), 10921)].into(), mapped, settings)
    }

    fn seen(advertiser: &Advertiser, local: &str) -> [String; 2] {
        let local_endpoint = LocalEndpoint::At(local.parse().unwrap());
        [Lane::NORMAL, Lane::gray()]
            .map(|lane| advertiser.endpoint(&lane, local_endpoint).to_string())
    }

    #[test]
    fn by_default_a_client_is_sent_to_the_address_that_it_came_to() {
        let plain = advertiser(&[], &Settings::default());
        assert_eq!(seen(&plain, "::ffff:172.17.0.2"), ["172.17.0.2:10911", "172.17.0.2:10921"]);
        assert_eq!(seen(&plain, "::1"), ["[::1]:10911", "[::1]:10921"]);
    }

    #[test]
    fn settings_and_mappings_replace_it() {
        let mut settings = Settings::default();
        let plain = advertiser(&[(Lane::gray(), "edge:4000")], &settings);
        settings.broker_ip1 = Some("127.0.0.9".into());
        settings.listen_port = Some(3000);
        plain.apply_settings(&settings);
        assert_eq!(seen(&plain, "127.0.0.1"), ["127.0.0.9:3000", "edge:4000"]);
        assert_eq!(plain.store_host(LocalEndpoint::Published).to_string(), "127.0.0.9:3000");
    }
}
