//! The consumer groups: one lock around each group's pure state, and the carrying out of its effects.

mod config;
mod saving;
mod upkeep;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::{Mutex, RwLock};
use tokio::sync::Notify;

pub(crate) use config::GroupConfig;

use super::traffic::Served;
use super::{Broker, Error, TopicConfig};
use crate::group::{Context, Group, Save, Timing};
use crate::model::GroupName;

const MAX_GROUPS: usize = 50_000;

struct GroupState {
    group: Group,
    /// Counts the changes that are worth storing.
    revision: u64,
    /// The last of them that had to be stored before anybody could rely on it.
    durable_revision: u64,
}

pub(super) struct GroupCell {
    pub name: GroupName,
    config: RwLock<Arc<GroupConfig>>,
    state: Mutex<GroupState>,
    saved_revision: AtomicU64,
    /// Notified when the group's held pulls must run again.
    pub changed: Arc<Notify>,
    pub served: Served,
}

impl GroupCell {
    fn new(group: Group, config: GroupConfig, revision: u64) -> Arc<GroupCell> {
        Arc::new(GroupCell {
            name: group.name().clone(),
            config: RwLock::new(Arc::new(config)),
            state: Mutex::new(GroupState { group, revision, durable_revision: 0 }),
            saved_revision: AtomicU64::new(0),
            changed: Arc::default(),
            served: Served::default(),
        })
    }

    pub fn config(&self) -> Arc<GroupConfig> {
        Arc::clone(&self.config.read())
    }

    fn is_deleted(&self) -> bool {
        self.config.read().deleted
    }

    /// A quick look at the group.
    pub fn peek<T>(&self, look: impl FnOnce(&Group) -> T) -> T {
        look(&self.state.lock().group)
    }
}

#[derive(Default)]
pub(super) struct Groups {
    cells: RwLock<HashMap<GroupName, Arc<GroupCell>>>,
    /// Held while groups are written, so that an older revision never replaces a newer one.
    saving: Mutex<()>,
}

impl Groups {
    pub fn get(&self, name: &str) -> Option<Arc<GroupCell>> {
        self.cells.read().get(name).cloned()
    }

    /// The group, or why there is none.
    pub fn require(&self, name: &str) -> Result<Arc<GroupCell>, Error> {
        match self.get(name).filter(|cell| !cell.is_deleted()) {
            Some(cell) => Ok(cell),
            None => Err(Error::NoSuchGroup(name.parse()?)),
        }
    }

    /// The groups that have not been deleted, in the order of their names.
    pub fn listed(&self) -> Vec<Arc<GroupCell>> {
        let mut cells = self.all();
        cells.retain(|cell| !cell.is_deleted());
        cells.sort_by(|a, b| a.name.cmp(&b.name));
        cells
    }

    pub fn all(&self) -> Vec<Arc<GroupCell>> {
        self.cells.read().values().cloned().collect()
    }

    /// Refuses a list of groups as a whole, if there is no room for those that are new.
    fn check_room(&self, names: &[GroupName]) -> Result<(), Error> {
        let cells = self.cells.read();
        let new: HashSet<_> = names.iter().filter(|name| !cells.contains_key(*name)).collect();
        Error::check_limit("groups", cells.len() + new.len(), MAX_GROUPS)
    }

    fn get_or_create(&self, name: &GroupName) -> Result<Arc<GroupCell>, Error> {
        let mut cells = self.cells.write();
        Error::check_limit(
            "groups",
            cells.len() + usize::from(!cells.contains_key(name)),
            MAX_GROUPS,
        )?;
        let new = || GroupCell::new(Group::new(name.clone()), GroupConfig::default(), 1);
        let cell = Arc::clone(cells.entry(name.clone()).or_insert_with(new));
        drop(cells);
        cell.reconfigure(|old| old.deleted.then(GroupConfig::default));
        // A deletion may have erased it in between.
        if cell.is_erased() { self.get_or_create(name) } else { Ok(cell) }
    }
}

impl Broker {
    /// The group that a client names, which is created if it is new and the settings allow that.
    pub(super) fn group_for_client(&self, name: &str) -> Result<Arc<GroupCell>, Error> {
        // Apache's tools read messages under this name, whatever the settings.
        const TOOLS_GROUP: &str = "TOOLS_CONSUMER";
        match self.groups.require(name) {
            Err(Error::NoSuchGroup(name))
                if self.settings().auto_create_subscription_group
                    || name.as_str() == TOOLS_GROUP =>
            {
                self.groups.get_or_create(&name)
            }
            found => found,
        }
    }

    /// Creates groups and routes their retry topics, which spares their clients a wait for the
    /// next route refresh before their first retry.
    pub fn declare_groups(&self, names: &[GroupName]) -> Result<(), Error> {
        names.iter().try_for_each(|name| self.groups.get_or_create(name).map(drop))?;
        let topics: Vec<_> = names.iter().map(GroupName::retry_topic).collect();
        self.put_topics(&topics, false, |_, old| {
            Ok(old.cloned().unwrap_or_else(|| TopicConfig::plain(1)))
        })
    }

    /// Every group's name, in order.
    pub fn group_names(&self) -> Vec<GroupName> {
        self.groups.listed().iter().map(|cell| cell.name.clone()).collect()
    }

    pub(super) fn with_context<T>(&self, decide: impl FnOnce(&Context<'_>) -> T) -> T {
        let settings = self.settings();
        let timing = Timing {
            grace: settings.gray_grace,
            sideline: settings.gray_lane_change,
            member_expiry: settings.channel_expired_timeout,
            retention: settings.file_reserved_time,
        };
        decide(&Context {
            log: &self.topics.view(&self.log),
            policy: &self.policy.load(),
            timing,
            now: self.now(),
        })
    }

    /// Runs `decide` on the group, and carries its effects out before anybody else sees the group.
    ///
    /// If a change that must be durable cannot be stored, the result is withheld, and so is every
    /// later one until it has been stored.
    pub(super) fn with_group<T>(
        &self,
        cell: &GroupCell,
        decide: impl FnOnce(&mut Group, &Context<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let mut state = cell.state.lock();
        let outcome = self.with_context(|cx| decide(&mut state.group, cx));
        let effects = state.group.take_effects();
        state.revision += u64::from(effects.save != Save::No);
        if effects.save == Save::Now {
            state.durable_revision = state.revision;
        }
        if effects.wake_pulls {
            cell.changed.notify_waiters();
        }
        let saved = self.save_if_it_must_be(cell, &state);
        for session in
            effects.notify.into_iter().filter_map(|connection| self.sessions.get(connection))
        {
            session.sink.rebalance(&cell.name);
        }
        saved.and(outcome)
    }

    /// Runs `event` and tells every group of it, with no group in use from start to end. The caller
    /// holds the lock on policy changes, since two of these could wait for each other.
    pub(super) fn with_all_groups(
        &self,
        event: impl FnOnce() -> Result<(), Error>,
        tell: impl Fn(&mut Group, &Context<'_>),
    ) -> Result<(), Error> {
        let cells = self.groups.all();
        let mut states: Vec<_> = cells.iter().map(|cell| cell.state.lock()).collect();
        event()?;
        self.with_context(|cx| states.iter_mut().for_each(|state| tell(&mut state.group, cx)));
        drop(states);
        // A group keeps its effects for whoever uses it next.
        cells.iter().map(|cell| self.with_group(cell, |_, _| Ok(()))).fold(Ok(()), Result::and)
    }

    /// Tells the group of something that has happened and has no caller to report a failure to.
    pub(super) fn tell_group(
        &self,
        cell: &GroupCell,
        event: impl FnOnce(&mut Group, &Context<'_>),
    ) {
        // A save that failed is tried again, and logged, by the housekeeper.
        _ = self.with_group(cell, |group, cx| {
            event(group, cx);
            Ok(())
        });
    }

    /// Runs a slow `report` on a clone of the group, so that no pull waits for it.
    pub(super) fn inspect_group<T>(
        &self,
        cell: &GroupCell,
        report: impl FnOnce(&Group, &Context<'_>) -> T,
    ) -> T {
        let group = cell.peek(Group::clone);
        self.with_context(|cx| report(&group, cx))
    }
}
