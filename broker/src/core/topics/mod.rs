//! The topic table. A change is stored, then published as a new table, so a send takes no lock.

pub(crate) mod built_in;
mod config;
mod log_view;
mod topic;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arc_swap::ArcSwap;
use graymq_commitlog::Store;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub(crate) use config::TopicConfig;
pub(super) use log_view::LogView;
pub(super) use topic::{Slot, Topic};

use super::controls::RESET_KEY;
use crate::config::Settings;
use crate::core::Broker;
use crate::error::Error;
use crate::model::TopicName;
use crate::route::{Permission, TopicQueues};
use crate::storage::{Change, Metadata, Table};

const MAX_TOPICS: usize = 50_000;
/// The most queues of all topics together.
const MAX_QUEUES_IN_ALL: usize = 500_000;

type TopicTable = HashMap<TopicName, Arc<Topic>>;

#[derive(Serialize, Deserialize)]
struct StoredTopic {
    config: TopicConfig,
    /// The most queues that it has ever had.
    queues: u32,
}

pub(super) struct Topics {
    table: ArcSwap<TopicTable>,
    changing: Mutex<()>,
    /// Where the log started after the last reset.
    pub reset_at: AtomicU64,
}

impl Topics {
    pub fn load(
        metadata: &dyn Metadata,
        log: &Store,
        settings: &Settings,
    ) -> Result<Topics, Error> {
        let mut table = TopicTable::new();
        for (name, StoredTopic { config, queues }) in
            metadata.load::<TopicName, _>(Table::Topics)?
        {
            table.insert(name.clone(), Arc::new(Topic::new(name, config, queues, None, log)?));
        }
        let table = with_built_in_topics(&table, log, settings)?;
        let reset_at = AtomicU64::new(metadata.load_state(RESET_KEY)?);
        Ok(Topics { table: ArcSwap::from_pointee(table), changing: Mutex::default(), reset_at })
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

    pub fn all(&self) -> Vec<Arc<Topic>> {
        self.table.load().values().cloned().collect()
    }

    pub fn view<'a>(&self, log: &'a Store) -> LogView<'a> {
        LogView { topics: self.table.load(), log, reset_at: self.reset_at.load(Ordering::Acquire) }
    }
}

/// `old`, with the built-in topics that `settings` call for in place of those that it had.
fn with_built_in_topics(
    old: &TopicTable,
    log: &Store,
    settings: &Settings,
) -> Result<TopicTable, Error> {
    let mut table = old.clone();
    table.retain(|_, topic| !topic.built_in);
    for (name, config) in built_in::all(settings) {
        if let Entry::Vacant(place) = table.entry(name.clone()) {
            let before = old.get(&name).map(|old| &**old);
            let topic = Topic::new(name, config, 0, before, log)?;
            place.insert(Arc::new(Topic { built_in: true, ..topic }));
        }
    }
    Ok(table)
}

/// Refuses `configs` if they would take `table` past a limit.
fn check_room(table: &TopicTable, configs: &BTreeMap<TopicName, TopicConfig>) -> Result<(), Error> {
    let new_topics = configs.keys().filter(|name| !table.contains_key(*name)).count();
    Error::check_limit("topics", table.len() + new_topics, MAX_TOPICS)?;
    let new_queues = configs.iter().map(|(name, config)| {
        (config.queues() as usize).saturating_sub(table.get(name).map_or(0, |old| old.slots.len()))
    });
    let queues = table.values().map(|topic| topic.slots.len()).chain(new_queues).sum();
    Error::check_limit("queues in all", queues, MAX_QUEUES_IN_ALL)
}

impl Broker {
    pub fn topic_config(&self, topic: &str) -> Result<TopicConfig, Error> {
        Ok(self.topics.require(topic)?.config.clone())
    }

    /// Every topic, built-in ones included, by name.
    pub fn topic_configs(&self) -> Vec<(TopicName, TopicConfig)> {
        let table = self.topics.table.load();
        let mut all: Vec<_> =
            table.iter().map(|(name, topic)| (name.clone(), topic.config.clone())).collect();
        all.sort_by(|(a, _), (b, _)| a.cmp(b));
        all
    }

    pub fn is_system_topic(&self, topic: &str) -> bool {
        built_in::is_reserved(topic) || self.topics.get(topic).is_some_and(|topic| topic.built_in)
    }

    /// Whether no rule could ever mark a message of `topic`.
    pub fn is_unmarkable(&self, topic: &TopicName) -> bool {
        topic.is_retry()
            || self.topics.get(topic.as_str()).is_some_and(|topic| !topic.takes_marks())
    }

    /// Creates or updates topics. `configure` is given each one's present configuration, if any.
    ///
    /// Moving the gray queues moves keys between queues, which reorders a backlog. While some
    /// group has one, that takes `force`.
    pub fn put_topics(
        &self,
        names: &[TopicName],
        force: bool,
        configure: impl Fn(&TopicName, Option<&TopicConfig>) -> Result<TopicConfig, Error>,
    ) -> Result<(), Error> {
        if let Some(name) = names.iter().find(|name| self.is_system_topic(name.as_str())) {
            return Err(Error::Invalid(format!("{name} is a system topic and cannot be changed")));
        }
        let _changing = self.topics.changing.lock();
        let mut table = TopicTable::clone(&self.topics.table.load());
        let mut configs = BTreeMap::new();
        for name in names {
            let old = table.get(name).map(|old| &old.config);
            let config = configure(name, old)?;
            config.layout()?;
            if old.is_some_and(|old| old.gray_queue_size != config.gray_queue_size) && !force {
                self.refuse_under_backlog(name)?;
            }
            configs.insert(name.clone(), config);
        }
        // The log keeps every queue that it is asked for, so each refusal must come before that.
        check_room(&table, &configs)?;
        let mut changes = Vec::new();
        for (name, config) in &configs {
            let old = table.get(name).map(|old| &**old);
            if old.is_some_and(|old| old.config == *config) {
                continue;
            }
            let topic = Topic::new(name.clone(), config.clone(), 0, old, &self.log)?;
            let stored = StoredTopic { config: config.clone(), queues: topic.slots.len() as u32 };
            changes.push(Change::put(Table::Topics, name, &stored));
            table.insert(name.clone(), Arc::new(topic));
        }
        self.metadata.save(&changes)?;
        self.topics.table.store(Arc::new(table));
        self.announce(configs.into_iter().collect());
        Ok(())
    }

    /// Makes sure that topics exist, each with its number of queues if it names one.
    pub fn declare_topics(&self, topics: &BTreeMap<TopicName, Option<u32>>) -> Result<(), Error> {
        let names: Vec<_> = topics.keys().cloned().collect();
        let settings = self.settings();
        self.put_topics(&names, false, |name, old| {
            Ok(TopicConfig::resized(name, old, topics[name], &settings))
        })
    }

    fn refuse_under_backlog(&self, topic: &TopicName) -> Result<(), Error> {
        for cell in self.groups.all() {
            if self.inspect_group(&cell, |group, cx| group.has_backlog(topic, cx))? {
                return Err(Error::Inapplicable(format!(
                    "changing the gray queues of {topic} moves keys to other queues, and group {} has unread messages that they would overtake; let it catch up, or force it",
                    cell.name,
                )));
            }
        }
        Ok(())
    }

    /// The topic, which is created with `config` if it does not exist.
    pub(super) fn ensure_topic(
        &self,
        name: &TopicName,
        config: impl Fn() -> TopicConfig,
    ) -> Result<Arc<Topic>, Error> {
        if let Some(topic) = self.topics.get(name.as_str()) {
            return Ok(topic);
        }
        self.put_topics(std::slice::from_ref(name), false, |_, old| {
            Ok(old.cloned().unwrap_or_else(&config))
        })?;
        self.topics.require(name.as_str())
    }

    /// Deletes a topic with its messages and every group's offsets. An unknown one is no error.
    pub fn delete_topic(&self, name: &TopicName) -> Result<(), Error> {
        if self.is_system_topic(name.as_str()) {
            return Err(Error::Invalid(format!("{name} is a system topic and cannot be deleted")));
        }
        // A pop of a new topic of this name would be served the old one's retries.
        for cell in self.groups.all().iter().filter(|_| !name.is_retry()) {
            if let Ok(retries) = cell.name.pop_retry_topic(name)
                && self.topics.get(retries.as_str()).is_some()
                && retries.retry_suffix().is_none_or(|group| self.groups.get(group).is_none())
            {
                self.delete_topic(&retries)?;
            }
        }
        let _changing = self.topics.changing.lock();
        let mut table = TopicTable::clone(&self.topics.table.load());
        if table.remove(name).is_none() {
            return Ok(());
        }
        // In this order, a crash leaves an empty topic and never messages for its successor.
        crate::sys::blocking(|| self.log.delete_topic(name.as_str()))?;
        self.topics.table.store(Arc::new(table));
        self.routes.withdraw(name);
        self.routes.wait_until_published();
        self.metadata.save(&[Change::delete(Table::Topics, name)])?;
        self.groups.all().iter().try_for_each(|cell| {
            self.with_group(cell, |group, _| {
                group.forget_topic(name);
                Ok(())
            })
        })
    }

    pub(super) fn refresh_built_in_topics(&self) -> Result<(), Error> {
        {
            let _changing = self.topics.changing.lock();
            let old = self.topics.table.load_full();
            let new = with_built_in_topics(&old, &self.log, &self.settings())?;
            old.keys()
                .filter(|name| !new.contains_key(*name))
                .for_each(|name| self.routes.withdraw(name));
            self.topics.table.store(Arc::new(new));
        }
        self.publish_routes();
        Ok(())
    }

    /// Tells the name servers of every topic.
    pub(super) fn publish_routes(&self) {
        let _changing = self.topics.changing.lock();
        self.announce(self.topic_configs());
    }

    /// Brings back the routes that a name server was told to delete, of topics that still exist.
    pub(super) fn restore_routes(&self) {
        let _changing = self.topics.changing.lock();
        self.routes.restore(&self.as_routed(self.topic_configs()));
    }

    fn announce(&self, topics: Vec<(TopicName, TopicConfig)>) {
        self.routes.publish(&self.as_routed(topics));
        self.routes.wait_until_published();
    }

    fn as_routed(
        &self,
        mut topics: Vec<(TopicName, TopicConfig)>,
    ) -> Vec<(TopicName, TopicQueues)> {
        let allowed = self.settings().broker_permission | Permission::INHERIT.0;
        topics.iter_mut().for_each(|(_, config)| config.permission.0 &= allowed);
        topics.into_iter().map(|(name, config)| (name, (&config).into())).collect()
    }
}
