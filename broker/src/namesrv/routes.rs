//! Which brokers there are, and which queues each has of each topic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::BoxFuture;
use parking_lot::RwLock;

use super::instance::{
    BrokerIdentity, BrokerInstance, BrokerRegistration, ClientView, ConnectionId, DataVersion,
    check_name,
};
use crate::error::Error;
use crate::model::{TopicName, excerpt};
use crate::route::{Advertiser, GrpcAddress, Permission, QueuesByBroker, RouteSink, TopicQueues};

/// The most broker processes.
pub(super) const MAX_BROKERS: usize = 1000;
/// The most topics, each counted once for every broker that has it.
const MAX_ROUTES: usize = 1_000_000;
const MASTER: u64 = 0;

/// A broker group as one client sees it: the address of its master and of each replica, by id.
#[derive(Clone, Debug)]
pub(crate) struct BrokerView {
    pub cluster: String,
    pub name: String,
    pub addresses: BTreeMap<u64, String>,
}

/// The brokers of one `brokerName`: a master, and perhaps replicas.
#[derive(Default)]
struct BrokerGroup {
    cluster: String,
    instances: BTreeMap<u64, BrokerInstance>,
    topics: BTreeMap<String, TopicQueues>,
}

impl BrokerGroup {
    fn view(&self, name: &str, view: &ClientView) -> BrokerView {
        BrokerView {
            cluster: self.cluster.clone(),
            name: name.to_owned(),
            addresses: self
                .instances
                .iter()
                .map(|(&id, broker)| (id, broker.address(view)))
                .collect(),
        }
    }
}

type BrokerGroups = BTreeMap<String, BrokerGroup>;

fn check_limits(groups: &BrokerGroups, new_brokers: usize, new_routes: usize) -> Result<(), Error> {
    let brokers: usize = groups.values().map(|group| group.instances.len()).sum();
    let routes: usize = groups.values().map(|group| group.topics.len()).sum();
    Error::check_limit("brokers", brokers + new_brokers, MAX_BROKERS)?;
    Error::check_limit("routes", routes + new_routes, MAX_ROUTES)
}

/// The broker groups, by name.
#[derive(Default)]
pub(crate) struct Routes(RwLock<BrokerGroups>);

/// Requests from brokers.
impl Routes {
    /// Registers a broker of the same process, and returns where it publishes its topics.
    pub fn attach(
        self: &Arc<Self>,
        broker: BrokerIdentity,
        advertiser: Arc<Advertiser>,
    ) -> Arc<dyn RouteSink> {
        let instances = [(broker.id, BrokerInstance::Local(advertiser))].into();
        let group = BrokerGroup { cluster: broker.cluster, instances, topics: BTreeMap::new() };
        self.0.write().insert(broker.name.clone(), group);
        Arc::new(LocalSink { routes: Arc::clone(self), broker_name: broker.name })
    }

    /// Adds or renews a broker of another process. Topics that it does not list stay as they are.
    /// Known topics are replaced only if its data version has changed.
    pub fn register(
        &self,
        BrokerIdentity { cluster, name, id }: &BrokerIdentity,
        registration: BrokerRegistration,
        topics: BTreeMap<String, TopicQueues>,
    ) -> Result<(), Error> {
        check_name("cluster name", cluster)?;
        check_name("broker name", name)?;
        registration.check()?;
        for topic in topics.keys() {
            check_name("topic", topic)?;
        }
        let groups = &mut *self.0.write();
        let group = groups.get(name);
        let earlier = match group.and_then(|group| group.instances.get(id)) {
            Some(BrokerInstance::Local(_)) => {
                return Err(Error::Inapplicable(format!(
                    "this name server's own broker is named {name}; choose another brokerName"
                )));
            }
            // One topic alone is an incremental registration, and a full one must come first.
            None if topics.len() == 1 => {
                return Err(Error::Inapplicable(format!(
                    "broker {name} must register all of its topics before it adds one"
                )));
            }
            instance => instance.and_then(BrokerInstance::registration).cloned(),
        };
        let is_new = |topic: &&String| group.is_none_or(|group| !group.topics.contains_key(*topic));
        let new_routes = topics.keys().filter(is_new).count();
        check_limits(groups, usize::from(earlier.is_none()), new_routes)?;

        let address = &registration.location.address;
        let replaced =
            earlier.as_ref().filter(|earlier| earlier.connection != registration.connection);
        match replaced.map(|replaced| &replaced.location.address) {
            Some(other) if other != address => tracing::warn!(
                "broker {name} at {address} replaces the one at {other}; if both run, give each its own brokerName"
            ),
            _ if earlier.is_none() => tracing::info!("broker {name} registered at {address}"),
            _ => {}
        }
        let group = groups.entry(name.clone()).or_default();
        group.cluster.clone_from(cluster);
        if *id == MASTER {
            // A graymq broker, which has lanes, sends all of its topics on a new connection. So the
            // topics from its old connection can be dropped.
            if replaced.is_some() && !registration.location.lanes.is_empty() {
                group.topics.clear();
            }
            let changed =
                earlier.is_none_or(|earlier| earlier.data_version != registration.data_version);
            for (topic, queues) in topics {
                if queues == TopicQueues::default() {
                    group.topics.remove(&topic);
                } else if changed || !group.topics.contains_key(&topic) {
                    group.topics.insert(topic, queues);
                }
            }
        }
        // A replica that becomes the master keeps its address.
        group.instances.retain(|_, instance| !instance.is_at(address));
        group.instances.insert(
            *id,
            BrokerInstance::Registered { registration, last_heartbeat: Instant::now() },
        );
        Ok(())
    }

    /// The registration of the master of the brokers named `name`.
    pub fn master(&self, name: &str) -> Option<BrokerRegistration> {
        self.0.read().get(name)?.instances.get(&MASTER)?.registration().cloned()
    }

    /// Notes a heartbeat, and returns the broker's data version if it is registered.
    pub fn renew(&self, name: &str, address: &str) -> Option<DataVersion> {
        let mut groups = self.0.write();
        match groups
            .get_mut(name)?
            .instances
            .values_mut()
            .find(|instance| instance.is_at(address))?
        {
            BrokerInstance::Local(_) => None,
            BrokerInstance::Registered { registration, last_heartbeat } => {
                *last_heartbeat = Instant::now();
                Some(registration.data_version)
            }
        }
    }

    pub fn unregister(&self, broker: &str, address: &str) {
        self.remove("has unregistered", |name, instance| name == broker && instance.is_at(address));
    }

    /// Removes the brokers that registered over a connection that has closed.
    pub fn disconnect(&self, connection: ConnectionId) {
        self.remove("has closed its connection", |_, instance| {
            instance
                .registration()
                .is_some_and(|registration| registration.connection == connection)
        });
    }

    /// Removes the brokers whose heartbeats have timed out.
    pub fn expire(&self) {
        self.remove("has been silent for too long", |_, instance| match instance {
            BrokerInstance::Local(_) => false,
            BrokerInstance::Registered { registration, last_heartbeat } => {
                last_heartbeat.elapsed() > registration.heartbeat_timeout
            }
        });
    }

    /// Removes the brokers that are `gone`. A group's routes are removed with its last broker.
    fn remove(&self, reason: &str, gone: impl Fn(&str, &BrokerInstance) -> bool) {
        self.0.write().retain(|name, group| {
            for _ in group.instances.extract_if(.., |_, instance| gone(name, instance)) {
                tracing::info!("broker {name} {reason}");
            }
            !group.instances.is_empty()
        });
    }
}

/// Requests from clients and admin tools.
impl Routes {
    /// The brokers that have `topic`, each with its queues.
    pub fn route(&self, topic: &str, view: &ClientView) -> Vec<(BrokerView, TopicQueues)> {
        let groups = self.0.read();
        let mut route = Vec::new();
        for (name, group) in groups.iter() {
            if let Some(&queues) = group.topics.get(topic) {
                route.push((group.view(name, view), queues));
            }
        }
        route
    }

    /// The gRPC ports of the masters that `chosen` accepts by their name.
    pub fn grpc_addresses(
        &self,
        view: &ClientView,
        chosen: impl Fn(&str) -> bool,
    ) -> BTreeMap<String, GrpcAddress> {
        let of_master = |(name, group): (&String, &BrokerGroup)| {
            Some((name.clone(), group.instances.get(&MASTER)?.grpc_address(view)?))
        };
        self.0.read().iter().filter(|(name, _)| chosen(name)).filter_map(of_master).collect()
    }

    pub fn has(&self, broker: &str, topic: &TopicName) -> bool {
        self.0.read().get(broker).is_some_and(|group| group.topics.contains_key(topic.as_str()))
    }

    pub fn brokers(&self, view: &ClientView) -> Vec<BrokerView> {
        self.0.read().iter().map(|(name, group)| group.view(name, view)).collect()
    }

    /// The topics that `chosen` accepts on at least one broker. It gets the broker's cluster and
    /// the topic's queues.
    pub fn topics(&self, chosen: impl Fn(&str, TopicQueues) -> bool) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for group in self.0.read().values() {
            let topics = group.topics.iter().filter(|(_, queues)| chosen(&group.cluster, **queues));
            names.extend(topics.map(|(topic, _)| topic.clone()));
        }
        names
    }

    /// Sets the route of `topic` on these brokers, even if they do not have the topic.
    pub fn put_topic(
        &self,
        topic: &str,
        queues: &BTreeMap<String, TopicQueues>,
    ) -> Result<(), Error> {
        check_name("topic", topic)?;
        let groups = &mut *self.0.write();
        if let Some(name) = queues.keys().find(|name| !groups.contains_key(*name)) {
            return Err(Error::Invalid(format!("no broker is named {}", excerpt(name))));
        }
        check_limits(groups, 0, queues.len())?;
        for (name, group) in groups {
            if let Some(&queues) = queues.get(name) {
                group.topics.insert(topic.to_owned(), queues);
            }
        }
        Ok(())
    }

    /// Removes a topic's route: in one cluster, or everywhere.
    pub fn delete_topic(&self, topic: &str, cluster: Option<&str>) {
        let mut groups = self.0.write();
        for group in
            groups.values_mut().filter(|group| cluster.is_none_or(|only| only == group.cluster))
        {
            group.topics.remove(topic);
        }
    }

    /// Removes or restores the write permission on all topics of a broker, and returns their
    /// number. As with Apache, this lasts for each topic until the broker changes that topic.
    pub fn allow_writes(&self, broker: &str, allowed: bool) -> usize {
        let mut groups = self.0.write();
        let Some(group) = groups.get_mut(broker) else { return 0 };
        for TopicQueues { permission, .. } in group.topics.values_mut() {
            *permission = if allowed {
                Permission::READ_WRITE.0.cast_signed()
            } else {
                *permission & !Permission::WRITE.0.cast_signed()
            };
        }
        group.topics.len()
    }
}

/// The sink of the broker in this process.
struct LocalSink {
    routes: Arc<Routes>,
    broker_name: String,
}

impl RouteSink for LocalSink {
    fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        if let Some(group) = self.routes.0.write().get_mut(&self.broker_name) {
            group.topics.extend(topics.iter().map(|(topic, queues)| (topic.to_string(), *queues)));
        }
    }

    /// The routes are in this process, so they are up to date already.
    fn wait_until_published(&self) {}

    fn restore(&self, topics: &[(TopicName, TopicQueues)]) {
        if let Some(group) = self.routes.0.write().get_mut(&self.broker_name) {
            for (topic, queues) in topics {
                group.topics.entry(topic.to_string()).or_insert(*queues);
            }
        }
    }

    fn withdraw(&self, topic: &TopicName) {
        if let Some(group) = self.routes.0.write().get_mut(&self.broker_name) {
            group.topics.remove(topic.as_str());
        }
    }

    fn find_queues(&self, topic: &TopicName) -> BoxFuture<'static, QueuesByBroker> {
        let queues_of = |(name, group): (&String, &BrokerGroup)| {
            Some((name.clone(), *group.topics.get(topic.as_str())?))
        };
        Box::pin(std::future::ready(self.routes.0.read().iter().filter_map(queues_of).collect()))
    }
}
