//! Which brokers there are, and which queues each has of each topic.

use std::collections::{BTreeMap, BTreeSet};
use std::pin::Pin;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::RwLock;

use super::member::{
    BrokerIdentity, BrokerRegistration, ClientView, ConnectionId, Member, Revision, check_name,
};
use crate::error::Error;
use crate::model::{TopicName, excerpt};
use crate::route::{Advertiser, Permission, QueuesByBroker, RouteSink, TopicQueues};

/// The most broker processes.
pub(super) const MAX_BROKERS: usize = 1000;
/// The most topics, each counted once for every broker that has it.
const MAX_ROUTES: usize = 1_000_000;
const MASTER: u64 = 0;

/// The brokers of one name: a master, and perhaps replicas.
#[derive(Clone, Debug)]
pub(crate) struct BrokerView {
    pub cluster: String,
    pub name: String,
    pub addresses: BTreeMap<u64, String>,
}

#[derive(Default)]
struct BrokerSet {
    cluster: String,
    members: BTreeMap<u64, Member>,
    topics: BTreeMap<String, TopicQueues>,
}

impl BrokerSet {
    fn view(&self, name: &str, from: &ClientView) -> BrokerView {
        BrokerView {
            cluster: self.cluster.clone(),
            name: name.to_owned(),
            addresses: self
                .members
                .iter()
                .map(|(&id, broker)| (id, broker.address(from)))
                .collect(),
        }
    }
}

type Sets = BTreeMap<String, BrokerSet>;

fn check_room(sets: &Sets, brokers: usize, routes: usize) -> Result<(), Error> {
    let (brokers, routes) = sets.values().fold((brokers, routes), |(brokers, routes), set| {
        (brokers + set.members.len(), routes + set.topics.len())
    });
    Error::check_limit("brokers", brokers, MAX_BROKERS)?;
    Error::check_limit("routes", routes, MAX_ROUTES)
}

/// The sets of brokers, by name.
#[derive(Default)]
pub(crate) struct Routes(RwLock<Sets>);

/// What brokers do.
impl Routes {
    /// Registers a broker of the same process, and returns where it publishes its topics.
    pub fn attach(
        self: &Arc<Self>,
        broker: BrokerIdentity,
        advertiser: Arc<Advertiser>,
    ) -> Arc<dyn RouteSink> {
        let members = [(broker.id, Member::Attached(advertiser))].into();
        let set = BrokerSet { cluster: broker.cluster, members, topics: BTreeMap::new() };
        self.0.write().insert(broker.name.clone(), set);
        Arc::new(Attached { routes: Arc::clone(self), broker_name: broker.name })
    }

    /// Adds or renews a broker of another process. Topics that it leaves out stay as they are, and
    /// so do known ones unless its revision is new.
    pub fn register(
        &self,
        BrokerIdentity { cluster, name, id }: &BrokerIdentity,
        registration: BrokerRegistration,
        topics: BTreeMap<String, TopicQueues>,
    ) -> Result<(), Error> {
        check_name("cluster name", cluster)?;
        check_name("broker name", name)?;
        registration.check()?;
        topics.keys().try_for_each(|topic| check_name("topic", topic))?;
        let sets = &mut *self.0.write();
        let set = sets.get(name);
        let earlier = match set.and_then(|set| set.members.get(id)) {
            Some(Member::Attached(_)) => {
                return Err(Error::Inapplicable(format!(
                    "this name server's own broker is named {name}; choose another brokerName"
                )));
            }
            None if topics.len() == 1 => {
                return Err(Error::Inapplicable(format!(
                    "broker {name} must register all of its topics before it adds one"
                )));
            }
            member => member.and_then(Member::registration).cloned(),
        };
        let is_new = |topic: &&String| set.is_none_or(|set| !set.topics.contains_key(*topic));
        check_room(sets, earlier.is_none().into(), topics.keys().filter(is_new).count())?;

        let address = &registration.location.address;
        let replaced = earlier.as_ref().filter(|earlier| earlier.link != registration.link);
        match replaced.map(|replaced| &replaced.location.address) {
            Some(other) if other != address => tracing::warn!(
                "broker {name} at {address} replaces the one at {other}; if both run, give each its own brokerName"
            ),
            _ if earlier.is_none() => tracing::info!("broker {name} registered at {address}"),
            _ => {}
        }
        let set = sets.entry(name.clone()).or_default();
        set.cluster.clone_from(cluster);
        if *id == MASTER {
            // Only graymq's brokers begin each connection with all of their topics.
            if replaced.is_some() && !registration.location.lanes.is_empty() {
                set.topics.clear();
            }
            let changed = earlier.is_none_or(|earlier| earlier.revision != registration.revision);
            for (topic, queues) in topics {
                if queues == TopicQueues::default() {
                    set.topics.remove(&topic);
                } else if changed || !set.topics.contains_key(&topic) {
                    set.topics.insert(topic, queues);
                }
            }
        }
        // A replica that becomes the master keeps its address.
        set.members.retain(|_, member| !member.is_at(address));
        set.members.insert(*id, Member::Registered { registration, heard: Instant::now() });
        Ok(())
    }

    /// The registration of the master of the brokers named `name`.
    pub fn master(&self, name: &str) -> Option<BrokerRegistration> {
        self.0.read().get(name)?.members.get(&MASTER)?.registration().cloned()
    }

    /// Notes a sign of life, and returns the broker's revision if it is registered.
    pub fn renew(&self, name: &str, address: &str) -> Option<Revision> {
        let mut sets = self.0.write();
        match sets.get_mut(name)?.members.values_mut().find(|member| member.is_at(address))? {
            Member::Attached(_) => None,
            Member::Registered { registration, heard } => {
                *heard = Instant::now();
                Some(registration.revision)
            }
        }
    }

    pub fn unregister(&self, broker: &str, address: &str) {
        self.remove("has unregistered", |name, member| name == broker && member.is_at(address));
    }

    /// Removes the brokers that registered over a connection that has closed.
    pub fn disconnect(&self, link: ConnectionId) {
        self.remove("has closed its connection", |_, member| {
            member.registration().is_some_and(|registration| registration.link == link)
        });
    }

    pub fn expire(&self) {
        self.remove("has been silent for too long", |_, member| {
            matches!(member, Member::Registered { registration, heard } if heard.elapsed() > registration.heartbeat_timeout)
        });
    }

    /// A set's routes go with its last member.
    fn remove(&self, reason: &str, gone: impl Fn(&str, &Member) -> bool) {
        self.0.write().retain(|name, set| {
            for _ in set.members.extract_if(.., |_, member| gone(name, member)) {
                tracing::info!("broker {name} {reason}");
            }
            !set.members.is_empty()
        });
    }
}

/// What clients and tools do.
impl Routes {
    /// The brokers that have `topic`, each with its queues.
    pub fn route(&self, topic: &str, from: &ClientView) -> Vec<(BrokerView, TopicQueues)> {
        let sets = self.0.read();
        let holders =
            sets.iter().filter_map(|(name, set)| Some((name, set, set.topics.get(topic)?)));
        holders.map(|(name, set, &queues)| (set.view(name, from), queues)).collect()
    }

    pub fn has(&self, broker: &str, topic: &TopicName) -> bool {
        self.0.read().get(broker).is_some_and(|set| set.topics.contains_key(topic.as_str()))
    }

    pub fn brokers(&self, from: &ClientView) -> Vec<BrokerView> {
        self.0.read().iter().map(|(name, set)| set.view(name, from)).collect()
    }

    /// The topics that are `chosen`, by their cluster and their queues on some broker.
    pub fn topics(&self, chosen: impl Fn(&str, TopicQueues) -> bool) -> BTreeSet<String> {
        let sets = self.0.read();
        let all = sets.values().flat_map(|set| set.topics.iter().map(move |topic| (set, topic)));
        all.filter(|(set, (_, queues))| chosen(&set.cluster, **queues))
            .map(|(_, (topic, _))| topic.clone())
            .collect()
    }

    /// Routes `topic` to these queues of these brokers, whatever the brokers have.
    pub fn put_topic(
        &self,
        topic: &str,
        queues: &BTreeMap<String, TopicQueues>,
    ) -> Result<(), Error> {
        check_name("topic", topic)?;
        let sets = &mut *self.0.write();
        if let Some(name) = queues.keys().find(|name| !sets.contains_key(*name)) {
            return Err(Error::Invalid(format!("no broker is named {}", excerpt(name))));
        }
        check_room(sets, 0, queues.len())?;
        for (name, set) in sets {
            set.topics.extend(queues.get(name).map(|&queues| (topic.to_owned(), queues)));
        }
        Ok(())
    }

    /// Removes a topic's route: in one cluster, or everywhere.
    pub fn delete_topic(&self, topic: &str, cluster: Option<&str>) {
        let mut sets = self.0.write();
        for set in sets.values_mut().filter(|set| cluster.is_none_or(|only| only == set.cluster)) {
            set.topics.remove(topic);
        }
    }

    /// Steers producers away from a broker or back to it, and counts its topics. As with Apache,
    /// this holds for a topic until the broker changes it.
    pub fn allow_writes(&self, broker: &str, allowed: bool) -> usize {
        let mut sets = self.0.write();
        let Some(set) = sets.get_mut(broker) else { return 0 };
        for TopicQueues { permission, .. } in set.topics.values_mut() {
            *permission = match allowed {
                true => Permission::READ_WRITE.0.cast_signed(),
                false => *permission & !Permission::WRITE.0.cast_signed(),
            };
        }
        set.topics.len()
    }
}

struct Attached {
    routes: Arc<Routes>,
    broker_name: String,
}

impl RouteSink for Attached {
    fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        if let Some(set) = self.routes.0.write().get_mut(&self.broker_name) {
            set.topics.extend(topics.iter().map(|(topic, queues)| (topic.to_string(), *queues)));
        }
    }

    /// The routes are in this process, so they are up to date already.
    fn wait_until_published(&self) {}

    fn restore(&self, topics: &[(TopicName, TopicQueues)]) {
        if let Some(set) = self.routes.0.write().get_mut(&self.broker_name) {
            for (topic, queues) in topics {
                set.topics.entry(topic.to_string()).or_insert(*queues);
            }
        }
    }

    fn withdraw(&self, topic: &TopicName) {
        if let Some(set) = self.routes.0.write().get_mut(&self.broker_name) {
            set.topics.remove(topic.as_str());
        }
    }

    fn find_queues(
        &self,
        topic: &TopicName,
    ) -> Pin<Box<dyn Future<Output = QueuesByBroker> + Send>> {
        let holder = |(name, set): (&String, &BrokerSet)| {
            Some((name.clone(), *set.topics.get(topic.as_str())?))
        };
        Box::pin(std::future::ready(self.routes.0.read().iter().filter_map(holder).collect()))
    }
}
