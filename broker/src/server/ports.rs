//! Opening the ports.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use super::{Addresses, GrpcPort, LaneAddresses, LanePorts, Options, Role};
use crate::model::Lane;
use crate::outage::Port;

/// How far the VIP port is below its broker port.
const VIP_DISTANCE: u16 = 2;
/// How many free ports are tried to find one whose VIP companion is free too.
const PAIR_ATTEMPTS: usize = 100;

#[derive(Debug, thiserror::Error)]
#[error("cannot listen on {address}, the {role}: {cause}; {}", self.advice())]
pub(crate) struct BindError {
    address: SocketAddr,
    role: String,
    flag: String,
    cause: io::Error,
}

impl BindError {
    fn advice(&self) -> String {
        match self.cause.kind() {
            io::ErrorKind::AddrInUse => format!("stop what is using it, or choose another with {} (0 picks a free one)", self.flag),
            io::ErrorKind::AddrNotAvailable => "--host must be an address of this machine; for the one that clients use, see --advertise".to_owned(),
            _ => format!("choose another with {}", self.flag),
        }
    }
}

#[derive(Clone)]
pub(super) struct Socket {
    pub listener: Arc<Port>,
    pub address: SocketAddr,
}

impl Socket {
    pub fn bind(address: SocketAddr, role: &str, flag: &str) -> Result<Socket, BindError> {
        Socket::listen(address).map_err(|cause| BindError {
            address,
            role: role.to_owned(),
            flag: flag.to_owned(),
            cause,
        })
    }

    pub fn bind_grpc(
        host: IpAddr,
        ports: BTreeMap<Lane, GrpcPort>,
    ) -> Result<BTreeMap<Lane, Socket>, BindError> {
        let mut ports = Vec::from_iter(ports);
        // A default must not take a port that is asked for.
        ports.sort_by_key(|(_, port)| matches!(port, GrpcPort::Preferred(_)));
        let bind = |(lane, port)| Socket::bind_lane_grpc(host, &lane, port).map(|it| (lane, it));
        ports.into_iter().map(bind).collect()
    }

    fn bind_lane_grpc(host: IpAddr, lane: &Lane, port: GrpcPort) -> Result<Socket, BindError> {
        let (role, flag) = match lane.is_normal() {
            true => ("gRPC port".to_owned(), "--grpc-port".to_owned()),
            false => (format!("gRPC port of lane {lane}"), format!("--lane-grpc {lane}=PORT")),
        };
        let bind = |port| Socket::bind((host, port).into(), &role, &flag);
        match port {
            GrpcPort::Required(port) => bind(port),
            GrpcPort::Preferred(port) => bind(port).or_else(|BindError { cause, .. }| {
                let free = bind(0)?;
                tracing::warn!(
                    "the {role} is {}, as {port} cannot be used: {cause}; choose one with {flag}",
                    free.address.port()
                );
                Ok(free)
            }),
        }
    }

    fn listen(address: SocketAddr) -> io::Result<Socket> {
        let listener = Port::listen(address)?;
        let mut address = listener.address();
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Ok(Socket { listener: Arc::new(listener), address })
    }
}

/// The sockets of the halves that this process runs.
#[derive(Clone, Default)]
pub(super) struct LaneSockets {
    pub namesrv: Option<Socket>,
    pub broker: Option<Socket>,
    pub vip: Option<Socket>,
    pub grpc: Option<Socket>,
}

impl LaneSockets {
    pub fn bind(
        options: &Options,
        lane: &Lane,
        ports: LanePorts,
    ) -> Result<LaneSockets, BindError> {
        let Options { role, host, .. } = *options;
        let bind = |port, role: &str, flag| match lane.is_normal() {
            true => Socket::bind((host, port).into(), role, flag),
            false => Socket::bind(
                (host, port).into(),
                &format!("{role} of lane {lane}"),
                &format!("--lane {lane}=NAMESRV_PORT:BROKER_PORT"),
            ),
        };
        let bind_pair = || {
            let broker = bind(ports.broker, "broker port", "--broker-port")?;
            let vip_port = broker.address.port().saturating_sub(VIP_DISTANCE);
            Ok((bind(vip_port, "VIP port (the broker's minus 2)", "--broker-port")?, broker))
        };
        let bind_namesrv = || bind(ports.namesrv, "name server port", "--namesrv-port");
        let namesrv = (role != Role::Broker).then(bind_namesrv).transpose()?;
        let retries = if ports.broker == 0 { PAIR_ATTEMPTS } else { 0 };
        let bind_broker =
            || (0..retries).fold(bind_pair(), |pair, _| pair.or_else(|_| bind_pair()));
        let (vip, broker) = (role != Role::NameServer).then(bind_broker).transpose()?.unzip();
        Ok(LaneSockets { namesrv, broker, vip, grpc: None })
    }

    pub fn addresses(&self) -> LaneAddresses {
        let [namesrv, broker, vip, grpc] = [&self.namesrv, &self.broker, &self.vip, &self.grpc]
            .map(|socket| socket.as_ref().map(|socket| socket.address));
        LaneAddresses { namesrv, broker, vip, grpc }
    }
}

#[derive(Clone)]
pub(super) struct Sockets {
    /// Normal's included.
    pub lanes: BTreeMap<Lane, LaneSockets>,
    pub http: Socket,
}

impl Sockets {
    pub fn bind(options: &Options) -> Result<Sockets, BindError> {
        let wanted = [(&Lane::NORMAL, &options.ports)].into_iter().chain(&options.lanes);
        let lanes = wanted
            .map(|(lane, &ports)| Ok((lane.clone(), LaneSockets::bind(options, lane, ports)?)));
        let mut lanes = lanes.collect::<Result<BTreeMap<_, _>, _>>()?;
        let http =
            Socket::bind((options.host, options.http_port).into(), "HTTP port", "--http-port")?;
        if options.serves_grpc() {
            let mut wanted: BTreeMap<_, _> =
                lanes.keys().map(|lane| (lane.clone(), GrpcPort::Required(0))).collect();
            wanted.extend(options.grpc_ports.clone());
            for (lane, socket) in Socket::bind_grpc(options.host, wanted)? {
                lanes.entry(lane).or_default().grpc = Some(socket);
            }
        }
        Ok(Sockets { lanes, http })
    }

    pub fn has_had_client(&self) -> bool {
        let ports = self.lanes.values().flat_map(|it| [&it.namesrv, &it.broker, &it.vip, &it.grpc]);
        ports.flatten().any(|socket| socket.listener.was_used())
    }

    pub fn addresses(&self) -> Addresses {
        let others = self.lanes.iter().filter(|(lane, _)| !lane.is_normal());
        Addresses {
            normal: self.lanes[&Lane::NORMAL].addresses(),
            http: self.http.address,
            lanes: others.map(|(lane, sockets)| (lane.clone(), sockets.addresses())).collect(),
        }
    }
}
