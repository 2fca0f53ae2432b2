//! A name server's brokers: sending them commands, and keeping their policy the same as its own.

mod answers;
mod channel;
mod channels;
mod policy;
pub(super) mod policy_commands;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

pub(super) use self::answers::Answers;
pub(crate) use self::channel::BrokerChannel;
pub(super) use self::channel::{AdminCommand, release_mismatch};
use self::channels::BrokerChannels;
use self::policy::ClusterPolicy;
use super::Result;
use crate::faults::Faults;
use crate::gray::{Policy, PolicyError};
use crate::model::TopicName;
use crate::namesrv::{Flags, NameServer};
use crate::storage::VersionedPolicy;
use crate::upstream::Directory;

pub(crate) struct ClusterHealth {
    /// Whether each known broker is connected.
    pub connected: BTreeMap<String, bool>,
    pub store_is_down: bool,
    pub policy_version: u64,
}

pub(crate) struct Cluster {
    pub(super) name_server: Arc<NameServer>,
    /// The faults that are injected into the name server's route requests.
    pub(super) faults: Arc<Faults>,
    /// Counts the messages sent through the API, to spread them over the brokers.
    pub(super) next_broker: AtomicUsize,
    /// Present in a gateway, whose brokers are Apache's.
    pub upstream: Option<Arc<Directory>>,
    flags: Arc<Flags>,
    channels: Arc<BrokerChannels>,
    policy: ClusterPolicy,
}

impl Cluster {
    pub fn new(name_server: Arc<NameServer>, flags: Arc<Flags>) -> Cluster {
        let channels = Arc::new(BrokerChannels::new(Arc::clone(&name_server)));
        Cluster {
            name_server,
            upstream: None,
            faults: Arc::default(),
            next_broker: AtomicUsize::new(0),
            policy: ClusterPolicy::new(Arc::clone(&flags), Arc::clone(&channels)),
            flags,
            channels,
        }
    }

    /// The cluster of a gateway. Its name server is only a list of the brokers' names.
    pub fn of_gateway(name_server: Arc<NameServer>, upstream: Arc<Directory>) -> Cluster {
        let flags = Arc::clone(&upstream.shared.flags);
        Cluster { upstream: Some(upstream), ..Cluster::new(name_server, flags) }
    }

    pub(super) fn has_queues(&self, broker: &str, topic: &TopicName) -> bool {
        match &self.upstream {
            Some(upstream) => upstream.broker(broker).is_some_and(|it| it.queues.count(topic) > 0),
            None => self.name_server.routes.has(broker, topic),
        }
    }

    fn is_connected(&self, broker: &str) -> bool {
        match &self.upstream {
            Some(upstream) => upstream.broker(broker).is_some(),
            None => self.channels.is_connected(broker),
        }
    }

    /// Counts a broker among those that commands need, also if it has been forgotten.
    pub fn remember(&self, broker: &str) -> std::result::Result<(), crate::error::Error> {
        self.name_server.known_brokers.add(broker)
    }

    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
    }

    /// Keeps reading a shared flag store, to see the changes of other name servers.
    pub async fn follow_store(self: Arc<Self>) {
        if self.flags.is_shared() {
            self.flags.follow_store().await;
        }
    }

    /// Adds a broker that has just registered. The future ends after the first attempt to send it
    /// the policy.
    pub fn add_broker(
        &self,
        broker: &str,
        channel: Arc<dyn BrokerChannel>,
    ) -> std::result::Result<impl Future<Output = ()> + use<>, crate::error::Error> {
        self.remember(broker)?;
        self.channels.add(broker, Arc::clone(&channel));
        Ok(self.policy.keep_updated(channel))
    }

    /// The names of the brokers that are connected.
    pub(super) fn connected(&self) -> Vec<String> {
        let names = self.name_server.known_brokers.names().into_iter();
        names.filter(|name| self.is_connected(name)).collect()
    }

    /// It waits for no broker and no flag store.
    pub fn health(&self) -> ClusterHealth {
        let names = self.name_server.known_brokers.names().into_iter();
        ClusterHealth {
            connected: names.map(|name| (name.clone(), self.is_connected(&name))).collect(),
            store_is_down: self.flags.is_down(),
            policy_version: self.flags.latest().version,
        }
    }

    /// Sends one command to every known broker at the same time.
    pub(super) async fn ask_all<C: AdminCommand>(&self, command: &C) -> Answers<C::Output> {
        self.channels.ask_all(command).await
    }

    /// Sends each of these brokers its own command, all at the same time.
    pub(super) async fn ask_each<C: AdminCommand>(
        &self,
        commands: &[(String, C)],
    ) -> Answers<C::Output> {
        let commands = commands.iter().map(|(broker, command)| (broker.clone(), command)).collect();
        self.channels.ask_each(commands).await
    }

    /// The latest policy that this name server has seen.
    pub(super) fn known_policy(&self) -> Arc<VersionedPolicy> {
        self.flags.latest()
    }

    /// The latest policy that the flag store or any broker has.
    pub(super) async fn policy(&self) -> Arc<VersionedPolicy> {
        self.policy.current().await
    }

    /// Stores a change, and returns when every broker has it in force.
    pub(super) async fn change_policy(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError>,
    ) -> Result<Arc<VersionedPolicy>> {
        self.policy.change(edit).await
    }
}
