//! Listing a cluster's brokers, and forgetting one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cluster, ClusterTask, Error, Kind, Result, Task};
use crate::core::Broker;
use crate::model::{Lane, excerpt};
use crate::namesrv::ClientView;
use crate::route::LocalEndpoint;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum BrokerState {
    Up,
    /// It is down, or refuses this name server's commands.
    Unreachable,
    /// An Apache broker. It has routes, but operations leave it out.
    Foreign,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct BrokerEntry {
    pub broker: String,
    pub state: BrokerState,
    /// Its address for clients on the server's machine. `None` while it has no routes.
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
        let address = broker.advertiser.endpoint(&Lane::NORMAL, LocalEndpoint::LOOPBACK);
        let entry = BrokerEntry {
            broker: broker.settings.get().broker_name.clone(),
            state: BrokerState::Up,
            address: Some(address.to_string()),
        };
        Ok(Brokers { brokers: vec![entry] })
    }
}

impl ClusterTask for ListBrokers {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Brokers> {
        let answering = cluster.ask_all(&Ping).await.found;
        let view = ClientView { lane: Lane::NORMAL, local_endpoint: LocalEndpoint::LOOPBACK };
        let mut addresses = BTreeMap::new();

        // Each loop overrides the states of the loop before it.
        let mut states = BTreeMap::new();
        for broker in cluster.name_server.routes.brokers(&view) {
            states.insert(broker.name.clone(), BrokerState::Foreign);
            addresses.insert(broker.name, broker.addresses.into_values().next());
        }
        for slot in cluster.upstream.iter().flat_map(|upstream| upstream.slots()) {
            addresses.insert(slot.name.clone(), Some(slot.server().1));
        }
        for name in cluster.name_server.known_brokers.names() {
            states.insert(name, BrokerState::Unreachable);
        }
        for (name, ()) in answering {
            states.insert(name, BrokerState::Up);
        }

        let brokers = states.into_iter().map(|(broker, state)| {
            let address = addresses.remove(&broker).flatten();
            BrokerEntry { broker, state, address }
        });
        Ok(Brokers { brokers: brokers.collect() })
    }
}

/// Removes a known broker that will not come back, so that commands stop failing because of it.
pub(crate) struct ForgetBroker(pub String);

impl Task for ForgetBroker {
    type Output = Brokers;

    async fn on_broker(self, _: &Broker) -> Result<Brokers> {
        let cause = "only a name server remembers brokers; give --server the HTTP port of one";
        Err(Error::new(Kind::Conflict, cause))
    }
}

impl ClusterTask for ForgetBroker {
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
