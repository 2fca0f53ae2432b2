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
use crate::namesrv::{Flags, NameServer};
use crate::storage::VersionedPolicy;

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
    flags: Arc<Flags>,
    channels: Arc<BrokerChannels>,
    policy: ClusterPolicy,
}

impl Cluster {
    pub fn new(name_server: Arc<NameServer>, flags: Flags) -> Cluster {
        let flags = Arc::new(flags);
        let channels = Arc::new(BrokerChannels::new(Arc::clone(&name_server)));
        Cluster {
            name_server,
            faults: Arc::default(),
            next_broker: AtomicUsize::new(0),
            policy: ClusterPolicy::new(Arc::clone(&flags), Arc::clone(&channels)),
            flags,
            channels,
        }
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
        self.name_server.known_brokers.add(broker)?;
        self.channels.add(broker, Arc::clone(&channel));
        Ok(self.policy.keep_updated(channel))
    }

    /// The names of the brokers that are connected.
    pub(super) fn connected(&self) -> Vec<String> {
        let names = self.name_server.known_brokers.names().into_iter();
        names.filter(|name| self.channels.is_connected(name)).collect()
    }

    /// It waits for no broker and no flag store.
    pub fn health(&self) -> ClusterHealth {
        let names = self.name_server.known_brokers.names().into_iter();
        ClusterHealth {
            connected: names
                .map(|name| (name.clone(), self.channels.is_connected(&name)))
                .collect(),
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
