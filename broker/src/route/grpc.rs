//! Where brokers serve gRPC. Only graymq's name server knows that.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Endpoint, LocalEndpoint, TopicQueues};
use crate::model::Lane;

/// The gRPC port of each lane that has one, normal included.
pub(crate) type GrpcPorts = BTreeMap<Lane, u16>;

/// A topic's queues by broker name. A broker has no address if it serves no gRPC, or if the name
/// server is Apache's.
pub(crate) type GrpcRoute = BTreeMap<String, (TopicQueues, Option<GrpcAddress>)>;

/// A broker's gRPC ports, as a name server tells them to another broker. Its JSON form is a message
/// between them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct GrpcAddress {
    /// The host at which the asking process reaches the broker.
    pub host: String,
    /// Whether that host is the same for everybody.
    pub is_fixed: bool,
    /// The address of its container, if that is on a network of the name server's.
    pub container: Option<IpAddr>,
    pub ports: GrpcPorts,
}

impl GrpcAddress {
    /// A lane without a port of its own gets normal's.
    fn port(&self, lane: &Lane) -> Option<u16> {
        self.ports.get(lane).or(self.ports.get(&Lane::NORMAL)).copied()
    }

    /// The address for another server. A container's fixed host is meant for clients outside, and
    /// its gRPC port may not be published there.
    pub fn direct(&self, lane: &Lane) -> Option<Endpoint> {
        let host = self.container.map_or_else(|| self.host.clone(), |ip| ip.to_string());
        Some(Endpoint { host, port: self.port(lane)? })
    }

    /// The address for a client of `lane` that has reached the asking process at `local_endpoint`.
    pub fn endpoint(&self, lane: &Lane, local_endpoint: LocalEndpoint) -> Option<Endpoint> {
        let port = self.port(lane)?;
        let is_on_this_machine = local_endpoint == LocalEndpoint::Published
            || self.host.parse().is_ok_and(|host: IpAddr| host.is_loopback());
        let follows_client = is_on_this_machine && !self.is_fixed;
        let host = if follows_client { local_endpoint.host() } else { self.host.clone() };
        Some(Endpoint { host, port })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broker_on_this_machine_is_named_as_the_client_has_reached_the_machine() {
        let lan = LocalEndpoint::At([10, 0, 0, 1].into());
        for (host, is_fixed, local_endpoint, lane, expected) in [
            ("127.0.0.1", false, lan, "normal", "10.0.0.1:8081"),
            ("127.0.0.1", true, lan, "gray", "127.0.0.1:8082"),
            ("10.0.0.2", true, lan, "blue", "10.0.0.2:8081"),
            ("172.18.0.3", false, lan, "normal", "172.18.0.3:8081"),
            ("172.18.0.3", false, LocalEndpoint::Published, "gray", "localhost:8082"),
        ] {
            let ports = [(Lane::NORMAL, 8081), (Lane::gray(), 8082)].into();
            let address = GrpcAddress { host: host.to_owned(), is_fixed, container: None, ports };
            let endpoint = address.endpoint(&lane.parse().unwrap(), local_endpoint).unwrap();
            assert_eq!(endpoint.to_string(), expected);
        }
    }
}
