//! Where a running server listens. The JSON form is that of `--ports-file`.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Serialize;

use crate::model::Lane;

/// A name server that runs alone has only the first, and a broker only the others.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct LaneAddresses {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namesrv: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub broker: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vip: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grpc: Option<SocketAddr>,
}

/// Addresses at which this machine can reach the server: loopback, if it listens everywhere.
#[derive(Clone, Debug, Serialize)]
pub(crate) struct Addresses {
    #[serde(flatten)]
    pub normal: LaneAddresses,
    pub http: SocketAddr,
    pub lanes: BTreeMap<Lane, LaneAddresses>,
}

impl Addresses {
    /// The name server address of each lane, normal first.
    pub fn name_servers(&self) -> impl Iterator<Item = (Lane, SocketAddr)> {
        self.all_lanes().filter_map(|(lane, addresses)| Some((lane, addresses.namesrv?)))
    }

    /// The gRPC address of each lane, normal first.
    pub fn grpc_endpoints(&self) -> impl Iterator<Item = (Lane, SocketAddr)> {
        self.all_lanes().filter_map(|(lane, addresses)| Some((lane, addresses.grpc?)))
    }

    /// Every lane that has ports, normal first.
    pub fn all_lanes(&self) -> impl Iterator<Item = (Lane, LaneAddresses)> {
        let others = self.lanes.iter().map(|(lane, addresses)| (lane.clone(), *addresses));
        [(Lane::NORMAL, self.normal)].into_iter().chain(others)
    }
}
