//! A name server's brokers: reaching them, and keeping their policy the same as its own.

mod answers;
mod policy;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;

pub(super) use self::answers::Answers;
use super::commands::misunderstood;
use super::{AdminCommand, Error, Kind, Result};
use crate::core::Faults;
use crate::namesrv::{Flags, NameServer};

/// The port through which orders reach one broker.
pub(crate) trait BrokerChannel: Send + Sync {
    /// Returns the broker's answer. Without one, the error is of [`Kind::Unreachable`].
    fn deliver(&self, order: &'static str, json: &[u8]) -> BoxFuture<'static, Result<Vec<u8>>>;

    fn is_closed(&self) -> bool;
}

pub(crate) struct Health {
    /// Whether each broker that the name server remembers is connected.
    pub connected: BTreeMap<String, bool>,
    pub store_is_down: bool,
    pub policy_version: u64,
}

pub(crate) struct Cluster {
    pub(super) name_server: Arc<NameServer>,
    pub(super) flags: Flags,
    /// The name server's own, which strike questions about routes.
    pub(super) faults: Arc<Faults>,
    /// Counts the messages stored, so that brokers take turns.
    pub(super) next_broker: AtomicUsize,
    /// The connections of the brokers of each name, oldest first. By mistake there can be several.
    channels: Mutex<BTreeMap<String, Vec<Arc<dyn BrokerChannel>>>>,
    /// Held while a change is proposed to a broker, so that it races only other name servers'.
    proposing: tokio::sync::Mutex<()>,
}

impl Cluster {
    pub fn new(name_server: Arc<NameServer>, flags: Flags) -> Cluster {
        Cluster {
            name_server,
            flags,
            faults: Arc::default(),
            next_broker: AtomicUsize::new(0),
            channels: Mutex::default(),
            proposing: tokio::sync::Mutex::default(),
        }
    }

    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
    }

    /// Follows what other name servers change in a shared store, for as long as it is polled.
    pub async fn follow_store(self: Arc<Self>) {
        if self.flags.is_shared() {
            self.flags.follow_store().await;
        }
    }

    /// Takes in a broker that has just registered. The future ends once it has been given the
    /// policy.
    pub fn admit(
        self: &Arc<Self>,
        broker: &str,
        channel: Arc<dyn BrokerChannel>,
    ) -> std::result::Result<impl Future<Output = ()> + use<>, crate::error::Error> {
        self.name_server.known_brokers.add(broker)?;
        let mut channels = self.channels.lock();
        channels.retain(|_, namesakes| {
            namesakes.retain(|channel| !channel.is_closed());
            !namesakes.is_empty()
        });
        channels.entry(broker.to_owned()).or_default().push(Arc::clone(&channel));
        Ok(self.supply(channel))
    }

    /// The latest connection of a broker that is still open.
    fn channel(&self, broker: &str) -> Option<Arc<dyn BrokerChannel>> {
        self.channels.lock().get(broker)?.iter().rfind(|channel| !channel.is_closed()).cloned()
    }

    /// The names of the brokers that are up.
    pub(super) fn connected(&self) -> Vec<String> {
        let names = self.name_server.known_brokers.names().into_iter();
        names.filter(|name| self.channel(name).is_some()).collect()
    }

    /// What it knows without asking anybody.
    pub fn health(&self) -> Health {
        let names = self.name_server.known_brokers.names().into_iter();
        Health {
            connected: names.map(|name| (name.clone(), self.channel(&name).is_some())).collect(),
            store_is_down: self.flags.is_down(),
            policy_version: self.flags.latest().version,
        }
    }

    /// Sends one order to every broker at once.
    pub(super) async fn ask_all<O: AdminCommand>(&self, order: &O) -> Answers<O::Output> {
        let brokers = self.name_server.known_brokers.names().into_iter();
        self.ask_these(brokers.map(|broker| (broker, order)).collect()).await
    }

    /// Sends each of these brokers its own order, all at once.
    pub(super) async fn ask_each<O: AdminCommand>(
        &self,
        orders: &[(String, O)],
    ) -> Answers<O::Output> {
        self.ask_these(orders.iter().map(|(broker, order)| (broker.clone(), order)).collect()).await
    }

    async fn ask_these<O: AdminCommand>(&self, orders: Vec<(String, &O)>) -> Answers<O::Output> {
        let mut asked = Vec::new();
        for (broker, order) in orders {
            asked.push(async move {
                let answer = self.ask_one(&broker, order).await;
                (broker, answer)
            });
        }
        join_all(asked).await.into_iter().collect()
    }

    async fn ask_one<O: AdminCommand>(&self, broker: &str, order: &O) -> Result<O::Output> {
        match self.channel(broker) {
            Some(channel) => ask(&*channel, order).await,
            None => Err(Error::new(Kind::Unreachable, "it is not connected")),
        }
    }
}

async fn ask<O: AdminCommand>(channel: &dyn BrokerChannel, order: &O) -> Result<O::Output> {
    let json = serde_json::to_vec(order).expect("orders have only text as map keys");
    serde_json::from_slice(&channel.deliver(O::NAME, &json).await?).map_err(misunderstood)?
}
