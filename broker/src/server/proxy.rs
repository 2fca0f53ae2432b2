//! A process that stands in for Apache's proxy in cluster mode.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;

use serde::Serialize;

use super::ports::Socket;
use super::{GrpcPort, LaneAddresses, StartError};
use crate::auth::tls;
use crate::config::Settings;
use crate::front::{Listeners, Relay, SecurityError};
use crate::model::Lane;

/// Its JSON is the ports file, with the fields that a server's has for gRPC.
#[derive(Default, Serialize)]
pub(crate) struct ProxyAddresses {
    #[serde(flatten)]
    pub normal: LaneAddresses,
    pub lanes: BTreeMap<Lane, LaneAddresses>,
}

pub(crate) struct Proxy {
    pub addresses: ProxyAddresses,
    listeners: Listeners,
}

impl Proxy {
    /// `settings` name the name servers, and say how to connect to them.
    pub fn start(
        host: IpAddr,
        ports: BTreeMap<Lane, GrpcPort>,
        settings: &Settings,
    ) -> Result<Proxy, StartError> {
        let tls = tls::connector(settings).map_err(SecurityError::from)?;
        let relay = Relay::new(settings.namesrv_addr.clone(), tls);
        let listeners = Listeners::new(Arc::default());
        let mut addresses = ProxyAddresses::default();
        for (lane, Socket { listener, address }) in Socket::bind_grpc(host, ports)? {
            let of_lane = match lane.is_normal() {
                true => &mut addresses.normal,
                false => addresses.lanes.entry(lane.clone()).or_default(),
            };
            of_lane.grpc = Some(address);
            let relay = Arc::clone(&relay);
            listeners
                .add(listener, move |accepted| Arc::clone(&relay).serve(accepted, lane.clone()));
        }
        Ok(Proxy { addresses, listeners })
    }

    pub async fn stop(self) {
        self.listeners.close().await;
    }
}
