//! The network of the container that the server runs in.
//!
//! A container engine relays the connections to a published port, so they come from the
//! container's gateway. Such a client may have no route to the container's own address.

use std::fs;
use std::net::{IpAddr, Ipv4Addr};

use crate::route::LocalEndpoint;

const ROUTES: &str = "/proc/net/route";

/// The default value is for a server outside a container: it has no gateway and no neighbours.
#[derive(Debug, Default)]
pub(crate) struct ContainerNetwork {
    routes: Vec<Route>,
}

#[derive(Debug)]
struct Route {
    destination: Ipv4Addr,
    /// `0.0.0.0` for a network that the container is directly on.
    gateway: Ipv4Addr,
    mask: Ipv4Addr,
}

impl Route {
    /// Reads a line of the kernel's table, which has addresses as hexadecimal words.
    fn parse(line: &str) -> Option<Route> {
        let address = |column| {
            let word = u32::from_str_radix(line.split_whitespace().nth(column)?, 16).ok()?;
            Some(Ipv4Addr::from(word.to_ne_bytes()))
        };
        Some(Route { destination: address(1)?, gateway: address(2)?, mask: address(7)? })
    }
}

impl ContainerNetwork {
    pub fn discover() -> ContainerNetwork {
        let table = fs::read_to_string(ROUTES).unwrap_or_else(|error| {
            tracing::warn!(
                "cannot find the container's gateway in {ROUTES}: {error}; clients of a published port need --advertise"
            );
            String::new()
        });
        ContainerNetwork::parse(&table)
    }

    fn parse(table: &str) -> ContainerNetwork {
        ContainerNetwork { routes: table.lines().filter_map(Route::parse).collect() }
    }

    /// Whether a connection from `client` came through a published port, or directly to `local`.
    pub fn local_endpoint(&self, client: IpAddr, local: IpAddr) -> LocalEndpoint {
        let mut defaults = self.routes.iter().filter(|route| route.mask.is_unspecified());
        if defaults.any(|route| route.gateway == client.to_canonical()) {
            LocalEndpoint::Published
        } else {
            LocalEndpoint::At(local)
        }
    }

    /// Whether `address` is on a network that this container is on.
    pub fn has_neighbour(&self, address: IpAddr) -> bool {
        let IpAddr::V4(address) = address.to_canonical() else { return false };
        self.routes.iter().any(|route| {
            let is_direct = route.gateway.is_unspecified() && !route.mask.is_unspecified();
            is_direct && address & route.mask == route.destination
        })
    }
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    /// 172.18.0.0/16 with the default gateway, and 10.0.0.0/8 behind another.
    const TABLE: &str = "\
        Iface Destination Gateway  Flags RefCnt Use Metric Mask     MTU Window IRTT
        eth0  00000000    010012AC 0003  0      0   0      00000000 0   0      0
        eth0  0000000A    090012AC 0003  0      0   0      000000FF 0   0      0
        eth0  000012AC    00000000 0001  0      0   0      0000FFFF 0   0      0";

    #[test]
    fn only_the_default_gateway_is_a_published_port_and_only_the_subnet_has_neighbours() {
        let network = ContainerNetwork::parse(TABLE);
        let local = [172, 18, 0, 2].into();
        for (client, local_endpoint, is_neighbour) in [
            ("172.18.0.1", LocalEndpoint::Published, true),
            ("::ffff:172.18.0.1", LocalEndpoint::Published, true),
            ("172.18.0.9", LocalEndpoint::At(local), true),
            ("172.19.0.1", LocalEndpoint::At(local), false),
            ("10.1.2.3", LocalEndpoint::At(local), false),
            ("::1", LocalEndpoint::At(local), false),
        ] {
            let client = client.parse().unwrap();
            assert_eq!(network.local_endpoint(client, local), local_endpoint, "{client}");
            assert_eq!(network.has_neighbour(client), is_neighbour, "{client}");
        }
    }
}
