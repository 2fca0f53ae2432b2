//! The topic table. A change is stored and then published as a new table, so a send takes no lock.

mod built_in;
mod config;
mod topic;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;
use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
pub(crate) use config::TopicConfig;
use futures_util::future::BoxFuture;
use graymq_commitlog::{Queue, Store};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
pub(crate) use topic::{QueueState, Topic};

use crate::background::Wakeup;
use crate::config::Settings;
use crate::error::Error;
use crate::live_settings::LiveSettings;
use crate::model::{QueueId, QueueKey, QueueOffset, TopicName, system_topic};
use crate::route::{Permission, QueuesByBroker, RouteSink, TopicQueues};
use crate::storage::{Change, Metadata, Table};
use crate::sys::blocking;

const MAX_TOPICS: usize = 50_000;
/// The most queues of all topics together.
const MAX_QUEUES_IN_ALL: usize = 500_000;

pub(super) type TopicTable = HashMap<TopicName, Arc<Topic>>;

#[derive(Serialize, Deserialize)]
struct StoredTopic {
    config: TopicConfig,
    /// The most queues that it has ever had.
    queues: u32,
}

pub(crate) struct Topics {
    table: ArcSwap<TopicTable>,
    /// Held while a change is stored. Only requests that change topics wait for it.
    changing: Mutex<()>,
    /// The topics that have gained queues, until somebody takes the list.
    grown: Mutex<BTreeSet<TopicName>>,
    on_growth: Arc<Wakeup>,
    settings: Arc<LiveSettings>,
    log: Arc<Store>,
    metadata: Arc<dyn Metadata>,
    routes: Arc<dyn RouteSink>,
}

impl Topics {
    pub(super) fn open(
        settings: &Arc<LiveSettings>,
        log: &Arc<Store>,
        metadata: &Arc<dyn Metadata>,
        routes: Arc<dyn RouteSink>,
        on_growth: &Arc<Wakeup>,
    ) -> Result<Topics, Error> {
        let mut table = TopicTable::new();
        for (name, StoredTopic { config, queues }) in
            metadata.load::<TopicName, _>(Table::Topics)?
        {
            table.insert(name.clone(), Arc::new(Topic::new(name, config, queues, None, log)?));
        }
        Ok(Topics {
            table: ArcSwap::from_pointee(with_built_in_topics(&table, log, &settings.get())?),
            changing: Mutex::default(),
            grown: Mutex::default(),
            on_growth: Arc::clone(on_growth),
            settings: Arc::clone(settings),
            log: Arc::clone(log),
            metadata: Arc::clone(metadata),
            routes,
        })
    }

    pub fn get(&self, name: &str) -> Option<Arc<Topic>> {
        self.table.load().get(name).cloned()
    }

    /// The topic, or why there is none.
    pub fn require(&self, name: &str) -> Result<Arc<Topic>, Error> {
        match self.get(name) {
            Some(topic) => Ok(topic),
            None => Err(Error::NoSuchTopic(name.parse()?)),
        }
    }

    pub fn count(&self) -> usize {
        self.table.load().len()
    }

    /// Every topic, built-in ones included, in the order of their names.
    pub fn all(&self) -> Vec<Arc<Topic>> {
        let mut topics: Vec<_> = self.table.load().values().cloned().collect();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        topics
    }

    pub(super) fn snapshot(&self) -> Guard<Arc<TopicTable>> {
        self.table.load()
    }

    pub fn is_system_topic(&self, name: &str) -> bool {
        system_topic::is_reserved(name) || self.get(name).is_some_and(|topic| topic.is_built_in)
    }

    pub fn queue(&self, topic: &str, id: QueueId) -> Option<Queue> {
        Some(self.table.load().get(topic)?.queues.get(id as usize)?.queue.clone())
    }

    /// The queue that a client names. It may be one that its topic no longer uses.
    pub fn queue_key(&self, topic: &str, id: QueueId) -> Result<QueueKey, Error> {
        let topic = self.require(topic)?;
        Ok(QueueKey::new(&topic.name, topic.check_queue(id, topic.queue_count())?))
    }

    /// A queue's stored offsets. An unknown queue is an empty one, as on Apache.
    pub fn bounds(&self, topic: &str, id: QueueId) -> Range<QueueOffset> {
        self.queue(topic, id).map(|queue| queue.bounds()).unwrap_or_default()
    }

    /// Asks the name servers which brokers have `topic`.
    pub fn find_queues(&self, topic: &TopicName) -> BoxFuture<'static, QueuesByBroker> {
        self.routes.find_queues(topic)
    }

    pub(super) fn take_grown(&self) -> Vec<TopicName> {
        Vec::from_iter(std::mem::take(&mut *self.grown.lock()))
    }

    /// The topic, which is created with `config` if it does not exist.
    pub fn get_or_create(
        &self,
        name: &TopicName,
        config: impl FnOnce() -> TopicConfig,
    ) -> Result<Arc<Topic>, Error> {
        if let Some(topic) = self.get(name.as_str()) {
            return Ok(topic);
        }
        self.create_missing(&BTreeMap::from([(name.clone(), config())]))?;
        self.require(name.as_str())
    }

    /// Creates those of `topics` that do not exist, in one write.
    pub fn create_missing(&self, topics: &BTreeMap<TopicName, TopicConfig>) -> Result<(), Error> {
        let names = Vec::from_iter(topics.keys().cloned());
        self.put(&names, |name, old| Ok(old.unwrap_or(&topics[name]).clone()))
    }

    /// Creates or updates topics: all of them, or none. `configure` is given each one's present
    /// configuration, if it has one.
    pub fn put(
        &self,
        names: &[TopicName],
        configure: impl Fn(&TopicName, Option<&TopicConfig>) -> Result<TopicConfig, Error>,
    ) -> Result<(), Error> {
        if let Some(name) = names.iter().find(|name| self.is_system_topic(name.as_str())) {
            return Err(Error::Invalid(format!("{name} is a system topic and cannot be changed")));
        }
        self.change(|old_table| {
            let mut configs = BTreeMap::new();
            for name in names {
                let config = configure(name, old_table.get(name).map(|old| &old.config))?;
                config.layout()?;
                configs.insert(name.clone(), config);
            }
            // The log keeps every queue that it is asked for, so each refusal must come before that.
            check_room(old_table, &configs)?;
            let mut table = old_table.clone();
            let mut changes = Vec::new();
            let mut grown = Vec::new();
            for (name, config) in configs {
                let old = old_table.get(&name).map(Arc::as_ref);
                if old.is_some_and(|old| old.config == config) {
                    continue;
                }
                let topic = Topic::new(name.clone(), config.clone(), 0, old, &self.log)?;
                let queues = topic.queue_count();
                changes.push(Change::put(Table::Topics, &name, &StoredTopic { config, queues }));
                if queues > old.map_or(0, Topic::queue_count) {
                    grown.push(name.clone());
                }
                table.insert(name, Arc::new(topic));
            }
            self.metadata.save(&changes)?;
            let routes = self.routes_of(names.iter().map(|name| &table[name]));
            self.table.store(Arc::new(table));
            self.routes.publish(&routes);
            self.grown.lock().extend(grown);
            self.on_growth.wake();
            Ok(())
        })
    }

    /// Deletes a topic with its messages. `forget` is called before the name can be used again. An
    /// unknown topic is no error.
    pub fn delete(
        &self,
        name: &TopicName,
        forget: impl FnOnce() -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.change(|old_table| {
            let mut table = old_table.clone();
            if table.remove(name).is_none() {
                return Ok(());
            }
            // In this order, a crash leaves an empty topic, and never old messages in a new one.
            self.log.delete_topic(name.as_str())?;
            self.table.store(Arc::new(table));
            self.routes.withdraw(name);
            self.metadata.save(&[Change::delete(Table::Topics, name)])?;
            forget()
        })
    }

    /// Makes the built-in topics and all routes follow a change of the settings.
    pub fn apply_settings(&self) -> Result<(), Error> {
        self.change(|old_table| {
            let table = with_built_in_topics(old_table, &self.log, &self.settings.get())?;
            for name in old_table.keys().filter(|name| !table.contains_key(*name)) {
                self.routes.withdraw(name);
            }
            self.table.store(Arc::new(table));
            self.publish_all();
            Ok(())
        })
    }

    pub(super) fn publish_all(&self) {
        self.routes.publish(&self.routes_of(self.table.load().values()));
    }

    /// Brings back the routes that a name server was told to delete, of topics that still exist.
    pub(super) fn restore_routes(&self) {
        let _changing = self.changing.lock();
        self.routes.restore(&self.routes_of(self.table.load().values()));
    }

    /// Runs `change` under the lock. Then it waits, without the lock, for the name servers.
    fn change(&self, change: impl FnOnce(&TopicTable) -> Result<(), Error>) -> Result<(), Error> {
        blocking(|| {
            let changing = self.changing.lock();
            change(&self.table.load_full())?;
            drop(changing);
            self.routes.wait_until_published();
            Ok(())
        })
    }

    /// A route never allows more than `brokerPermission` does.
    fn routes_of<'a>(
        &self,
        topics: impl Iterator<Item = &'a Arc<Topic>>,
    ) -> Vec<(TopicName, TopicQueues)> {
        let allowed = self.settings.get().broker_permission | Permission::INHERIT.0;
        let route = |topic: &Arc<Topic>| {
            let mut queues = TopicQueues::from(&topic.config);
            queues.permission &= allowed.cast_signed();
            (topic.name.clone(), queues)
        };
        topics.map(route).collect()
    }
}

/// `old`, with the built-in topics that `settings` call for in place of those that it had.
fn with_built_in_topics(
    old: &TopicTable,
    log: &Store,
    settings: &Settings,
) -> Result<TopicTable, Error> {
    let mut table = old.clone();
    table.retain(|_, topic| !topic.is_built_in);
    for (name, config) in built_in::all(settings) {
        if let Entry::Vacant(entry) = table.entry(name.clone()) {
            let before = old.get(&name).map(Arc::as_ref);
            let topic = Topic::new(name, config, 0, before, log)?;
            entry.insert(Arc::new(Topic { is_built_in: true, ..topic }));
        }
    }
    Ok(table)
}

/// Refuses `configs` if they would take `table` past a limit.
fn check_room(table: &TopicTable, configs: &BTreeMap<TopicName, TopicConfig>) -> Result<(), Error> {
    let new_topics = configs.keys().filter(|name| !table.contains_key(*name)).count();
    Error::check_limit("topics", table.len() + new_topics, MAX_TOPICS)?;
    let new_queues = configs.iter().map(|(name, config)| {
        (config.queues() as usize).saturating_sub(table.get(name).map_or(0, |old| old.queues.len()))
    });
    let queues = table.values().map(|topic| topic.queues.len()).chain(new_queues).sum();
    Error::check_limit("queues in all", queues, MAX_QUEUES_IN_ALL)
}
