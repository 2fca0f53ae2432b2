//! The channels to all the brokers of a cluster.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;

use super::answers::Answers;
use super::channel::{AdminCommand, BrokerChannel, ask};
use crate::admin::{Error, Kind, Result};
use crate::namesrv::NameServer;

pub(super) struct BrokerChannels {
    name_server: Arc<NameServer>,
    /// Oldest first. A name has several channels if two brokers were given that name by mistake.
    by_name: Mutex<BTreeMap<String, Vec<Arc<dyn BrokerChannel>>>>,
}

impl BrokerChannels {
    pub fn new(name_server: Arc<NameServer>) -> BrokerChannels {
        BrokerChannels { name_server, by_name: Mutex::default() }
    }

    /// Adds a broker's channel, and forgets all that have closed.
    pub fn add(&self, broker: &str, channel: Arc<dyn BrokerChannel>) {
        let mut by_name = self.by_name.lock();
        by_name.retain(|_, channels| {
            channels.retain(|channel| !channel.is_closed());
            !channels.is_empty()
        });
        by_name.entry(broker.to_owned()).or_default().push(channel);
    }

    pub fn is_connected(&self, broker: &str) -> bool {
        self.latest_open(broker).is_some()
    }

    fn latest_open(&self, broker: &str) -> Option<Arc<dyn BrokerChannel>> {
        self.by_name.lock().get(broker)?.iter().rfind(|channel| !channel.is_closed()).cloned()
    }

    /// Sends one command to every known broker at the same time.
    pub async fn ask_all<C: AdminCommand>(&self, command: &C) -> Answers<C::Output> {
        let brokers = self.name_server.known_brokers.names().into_iter();
        self.ask_each(brokers.map(|broker| (broker, command)).collect()).await
    }

    /// Sends each of these brokers its own command, all at the same time.
    pub async fn ask_each<C: AdminCommand>(
        &self,
        commands: Vec<(String, &C)>,
    ) -> Answers<C::Output> {
        let mut calls = Vec::new();
        for (broker, command) in commands {
            calls.push(async move {
                let answer = self.ask_one(&broker, command).await;
                (broker, answer)
            });
        }
        join_all(calls).await.into_iter().collect()
    }

    pub async fn ask_one<C: AdminCommand>(&self, broker: &str, command: &C) -> Result<C::Output> {
        match self.latest_open(broker) {
            Some(channel) => ask(&*channel, command).await,
            None => Err(Error::new(Kind::Unreachable, "it is not connected")),
        }
    }
}
