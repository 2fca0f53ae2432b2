//! The address at which a client is told to find the broker.
//!
//! Unless told otherwise it is the address that the client's own connection arrived at, which that
//! client can evidently reach, be it over loopback, a LAN or a container network. A client of a
//! container's published port is sent to `localhost`.

use std::collections::BTreeMap;
use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::sync::Arc;

use arc_swap::ArcSwap;
use serde::{Deserialize, Serialize};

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
        let parts = text.trim().rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim_start_matches('[').trim_end_matches(']');
            let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_' | ':');
            let port = port.parse().ok().filter(|&port| port != 0)?;
            (!host.is_empty() && host.chars().all(plain))
                .then(|| Endpoint { host: host.to_owned(), port })
        });
        parts.ok_or_else(|| Error::Invalid(format!("{} is not HOST:PORT", excerpt(text))))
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

    fn host(self) -> String {
        match self {
            LocalEndpoint::At(_) => self.ip().to_string(),
            LocalEndpoint::Published => "localhost".to_owned(),
        }
    }
}

/// A broker's port, and its host if that does not depend on who asks.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct BrokerAddress {
    pub host: Option<String>,
    pub port: u16,
}

impl BrokerAddress {
    /// The address for a client that came this way.
    pub fn resolve(self, local_endpoint: LocalEndpoint) -> Endpoint {
        Endpoint { host: self.host.unwrap_or_else(|| local_endpoint.host()), port: self.port }
    }
}

/// What the present settings say of the normal lane's address.
#[derive(Debug, Default)]
struct Main {
    host: Option<String>,
    /// The host's address, which records and message ids need in place of a name.
    ip: Option<IpAddr>,
    port: u16,
}

#[derive(Debug)]
pub(crate) struct Advertiser {
    /// The port that each lane listens on, normal included.
    ports: BTreeMap<Lane, u16>,
    /// Addresses behind port mappings. They beat everything else.
    mapped: BTreeMap<Lane, Endpoint>,
    main: ArcSwap<Main>,
}

impl Advertiser {
    pub fn new(
        ports: BTreeMap<Lane, u16>,
        mapped: BTreeMap<Lane, Endpoint>,
        settings: &Settings,
    ) -> Advertiser {
        let advertiser = Advertiser { ports, mapped, main: ArcSwap::default() };
        advertiser.apply_settings(settings);
        advertiser
    }

    /// Takes over `brokerIP1` and `listenPort`.
    pub fn apply_settings(&self, settings: &Settings) {
        let mapped = self.mapped.get(&Lane::NORMAL);
        let host = mapped.map(|mapped| &mapped.host).or(settings.broker_ip1.as_ref()).cloned();
        let configured = settings.listen_port.filter(|&port| port != 0);
        let port = mapped
            .map(|mapped| mapped.port)
            .or(configured)
            .or(self.ports.get(&Lane::NORMAL).copied());
        let ip = host.as_deref().and_then(|host| {
            // C++ clients misread records with IPv6 hosts.
            let found = crate::sys::blocking(|| (host, 0).to_socket_addrs()).ok()?;
            found.map(|address| address.ip()).min_by_key(IpAddr::is_ipv6)
        });
        self.main.store(Arc::new(Main { host, ip, port: port.unwrap_or_default() }));
    }

    /// The broker's address for a client of `lane`. A lane without a port of its own gets normal's.
    pub fn endpoint(&self, lane: &Lane, local_endpoint: LocalEndpoint) -> Endpoint {
        self.place(lane).resolve(local_endpoint)
    }

    /// Where each lane that has a port is found, normal included.
    pub fn addresses(&self) -> BTreeMap<Lane, BrokerAddress> {
        self.ports.keys().map(|lane| (lane.clone(), self.place(lane))).collect()
    }

    fn place(&self, lane: &Lane) -> BrokerAddress {
        if let Some(Endpoint { host, port }) = self.mapped.get(lane) {
            return BrokerAddress { host: Some(host.clone()), port: *port };
        }
        let main = self.main.load();
        let own_port = self.ports.get(lane).filter(|_| !lane.is_normal());
        BrokerAddress { host: main.host.clone(), port: own_port.copied().unwrap_or(main.port) }
    }

    /// The address to put into records and message ids. It is normal's in every lane, because
    /// tools compare it with the one in the cluster's listing.
    pub fn store_host(&self, local_endpoint: LocalEndpoint) -> SocketAddr {
        let main = self.main.load();
        SocketAddr::new(main.ip.unwrap_or(local_endpoint.ip()).to_canonical(), main.port)
    }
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
        (settings.broker_ip1, settings.listen_port) = (Some("127.0.0.9".into()), Some(3000));
        plain.apply_settings(&settings);
        assert_eq!(seen(&plain, "127.0.0.1"), ["127.0.0.9:3000", "edge:4000"]);
        assert_eq!(plain.store_host(LocalEndpoint::Published).to_string(), "127.0.0.9:3000");
    }
}
