//! Everything that a server is started with.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::path::PathBuf;

use crate::config::Settings;
use crate::front::http::Token;
use crate::model::{GroupName, Lane, TopicName};
use crate::route::Endpoint;
use crate::storage::{DatabaseUrl, Storage};

/// Which halves a process runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Both,
    NameServer,
    /// A broker that registers with the name servers of `namesrvAddr`.
    Broker,
}

#[derive(Clone)]
pub(crate) enum Location {
    Folder(PathBuf),
    Memory,
    /// Storage that the caller has opened, and that outlives the server.
    Open(Storage),
}

/// A lane's ports. 0 picks a free one.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LanePorts {
    pub namesrv: u16,
    /// Its VIP companion is two below it, where Java clients look for it.
    pub broker: u16,
}

/// A lane's gRPC port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrpcPort {
    /// The start fails if it is taken. 0 picks a free one.
    Required(u16),
    /// A free one is picked if it is taken.
    Preferred(u16),
}

#[derive(Clone)]
pub(crate) struct Options {
    pub role: Role,
    pub settings: Settings,
    pub location: Location,
    /// Where a name server that runs alone keeps the gray policy, if not in `location`.
    pub flag_store: Option<DatabaseUrl>,
    pub host: IpAddr,
    pub ports: LanePorts,
    /// The other lanes that have ports of their own.
    pub lanes: BTreeMap<Lane, LanePorts>,
    /// Normal and each of `lanes` get a free gRPC port, unless they have one here.
    pub grpc_ports: BTreeMap<Lane, GrpcPort>,
    /// Broker addresses behind port mappings.
    pub advertise: BTreeMap<Lane, Endpoint>,
    /// It runs in a container, whose published ports its clients may come through.
    pub container: bool,
    pub http_port: u16,
    pub http_token: Option<Token>,
    pub http_open: bool,
    /// Topics to declare, with their number of queues if it matters.
    pub topics: BTreeMap<TopicName, Option<u32>>,
    pub groups: Vec<GroupName>,
    /// Groups to declare whose gRPC consumers get each message group in order.
    pub fifo_groups: Vec<GroupName>,
}

impl Options {
    /// In memory, on free ports of loopback, with a gray lane.
    pub fn for_tests(settings: Settings) -> Options {
        Options {
            role: Role::Both,
            settings,
            location: Location::Memory,
            flag_store: None,
            host: Ipv4Addr::LOCALHOST.into(),
            ports: LanePorts::default(),
            lanes: BTreeMap::from([(Lane::gray(), LanePorts::default())]),
            grpc_ports: BTreeMap::new(),
            advertise: BTreeMap::new(),
            container: false,
            http_port: 0,
            http_token: None,
            http_open: false,
            topics: BTreeMap::new(),
            groups: Vec::new(),
            fifo_groups: Vec::new(),
        }
    }

    pub(super) fn serves_grpc(&self) -> bool {
        cfg!(feature = "grpc") && self.role != Role::NameServer
    }

    /// Refuses options that contradict each other.
    pub(super) fn check(&self) -> Result<(), String> {
        match (&self.flag_store, self.role) {
            (Some(_), Role::Both) => return Err(
                "--flag-store is for `graymq namesrv`; this command shares its flags with nobody"
                    .to_owned(),
            ),
            (Some(_), Role::Broker) => tracing::warn!(
                "--flag-store is ignored: a broker gets its flags from its name servers"
            ),
            _ => {}
        }
        let wants_grpc = self.grpc_ports.values().any(|port| matches!(port, GrpcPort::Required(_)));
        if wants_grpc && !self.serves_grpc() {
            return Err(match self.role {
                Role::NameServer => "a name server has no gRPC port; give --grpc-port and --lane-grpc to `graymq broker`",
                _ => "this build has no gRPC port; build it with the feature `grpc`",
            }
            .to_owned());
        }
        if let Some(lane) =
            self.advertise.keys().find(|lane| !lane.is_normal() && !self.lanes.contains_key(lane))
        {
            return Err(format!(
                "--advertise names lane {lane}, which has no ports; add --lane {lane}=NAMESRV_PORT:BROKER_PORT"
            ));
        }
        Ok(())
    }
}
