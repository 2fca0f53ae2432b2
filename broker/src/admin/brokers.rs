//! Which brokers operations are done on.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cluster, Error, Kind, Operation, Result, Task};
use crate::core::Broker;
use crate::model::{Lane, excerpt};
use crate::namesrv::ClientView;
use crate::route::LocalEndpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BrokerState {
    Up,
    /// It is down, or does not take this name server's orders.
    Unreachable,
    /// It is routed to, but is Apache's, so operations leave it out.
    Foreign,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BrokerEntry {
    pub broker: String,
    pub state: BrokerState,
    /// Where clients on the server's machine are sent, while it has routes.
    pub address: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Brokers {
    pub brokers: Vec<BrokerEntry>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Ping;

impl Task for Ping {
    type Output = ();

    async fn on_broker(self, _: &Broker) -> Result<()> {
        Ok(())
    }
}

pub(crate) struct ListBrokers;

impl Task for ListBrokers {
    type Output = Brokers;

    async fn on_broker(self, broker: &Broker) -> Result<Brokers> {
        let address = broker.advertiser().endpoint(&Lane::NORMAL, LocalEndpoint::LOOPBACK);
        let (broker, address) = (broker.settings().broker_name.clone(), Some(address.to_string()));
        Ok(Brokers { brokers: vec![BrokerEntry { broker, state: BrokerState::Up, address }] })
    }
}

impl Operation for ListBrokers {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Brokers> {
        let answering = cluster.ask_all(&Ping).await.found;
        let here = ClientView { lane: Lane::NORMAL, local_endpoint: LocalEndpoint::LOOPBACK };
        let routed = cluster.name_server.routes.brokers(&here).into_iter();
        let mut addresses: BTreeMap<_, _> =
            routed.map(|broker| (broker.name, broker.addresses.into_values().next())).collect();

        // Each later source knows better.
        let foreign = addresses.keys().map(|name| (name.clone(), BrokerState::Foreign));
        let enrolled = cluster
            .name_server
            .known_brokers
            .names()
            .into_iter()
            .map(|name| (name, BrokerState::Unreachable));
        let up = answering.into_iter().map(|(name, ())| (name, BrokerState::Up));
        let states: BTreeMap<_, _> = foreign.chain(enrolled).chain(up).collect();
        let brokers = states.into_iter().map(|(broker, state)| BrokerEntry {
            address: addresses.remove(&broker).flatten(),
            broker,
            state,
        });
        Ok(Brokers { brokers: brokers.collect() })
    }
}

/// Stops waiting for a broker that has gone for good.
pub(crate) struct ForgetBroker(pub String);

impl Task for ForgetBroker {
    type Output = Brokers;

    async fn on_broker(self, _: &Broker) -> Result<Brokers> {
        let cause = "only a name server remembers brokers; give --server the HTTP port of one";
        Err(Error::new(Kind::Conflict, cause))
    }
}

impl Operation for ForgetBroker {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Brokers> {
        let name = excerpt(&self.0);
        if cluster.connected().contains(&self.0) {
            return Err(Error::new(
                Kind::Conflict,
                format_args!("broker {name} is connected; stop it first"),
            ));
        }
        if !cluster.name_server.known_brokers.remove(&self.0)? {
            return Err(Error::new(
                Kind::NotFound,
                format_args!("no graymq broker is named {name}"),
            ));
        }
        ListBrokers.on_cluster(cluster).await
    }
}
