//! The table of groups, and the one place where a group's effects are carried out.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use arc_swap::ArcSwap;
use parking_lot::{Mutex, RwLock};

use super::config::GroupConfig;
use super::deadlines::Deadlines;
use super::handle::{GroupHandle, GroupState, Revision};
use super::merge;
use super::message_log::MessageLog;
use super::rows::{self, LoadedGroup};
use super::saver::Saver;
use super::sessions::Sessions;
use super::unconfirmed::Unconfirmed;
use crate::background::Wakeup;
use crate::clock::Clock;
use crate::config::Settings;
use crate::error::Error;
use crate::gray::Policy;
use crate::group::{Context, Deadline, Group, Relay, Save, Timing};
use crate::live_settings::LiveSettings;
use crate::model::{GroupName, LogPosition, Timestamp};
use crate::storage::Metadata;
use crate::sys::blocking;

const MAX_GROUPS: usize = 50_000;

/// What the decisions of all groups depend on.
#[derive(Clone)]
pub(crate) struct Environment {
    pub settings: Arc<LiveSettings>,
    pub clock: Arc<Clock>,
    /// Only [`PolicyStore`](super::PolicyStore) changes it.
    pub policy: Arc<ArcSwap<Policy>>,
    pub sessions: Arc<Sessions>,
    pub log: Arc<dyn MessageLog>,
}

/// What the ticks have found out, so that later work can visit only the groups that it concerns.
#[derive(Default)]
pub(super) struct TickResults {
    pub with_claims: BTreeSet<GroupName>,
    /// The groups that may have a problem that has not been logged.
    pub to_diagnose: BTreeSet<GroupName>,
}

/// A group's lock is taken before the table's, the saver's queue, the deadlines and the sessions.
pub(crate) struct Groups {
    pub(super) env: Environment,
    pub(super) saver: Saver,
    pub(super) deadlines: Deadlines,
    /// Held for a whole round of ticks.
    pub(super) ticking: Mutex<TickResults>,
    handles: RwLock<HashMap<GroupName, Arc<GroupHandle>>>,
    always_allowed: Mutex<BTreeSet<&'static str>>,
}

impl Groups {
    /// Loads the groups. `wakeup` is that of the thread which ticks them.
    pub fn open(
        env: Environment,
        metadata: Arc<dyn Metadata>,
        wakeup: Arc<Wakeup>,
    ) -> Result<Groups, Error> {
        let loaded = rows::load(&*metadata)?;
        let groups = Groups {
            env,
            saver: Saver::new(metadata),
            deadlines: Deadlines::new(wakeup),
            ticking: Mutex::default(),
            handles: RwLock::default(),
            always_allowed: Mutex::default(),
        };
        groups.restore(loaded)?;
        Ok(groups)
    }

    fn restore(&self, loaded: BTreeMap<GroupName, LoadedGroup>) -> Result<(), Error> {
        let mut is_durable = true;
        for (name, LoadedGroup { config, stored }) in loaded {
            let group = self.with_context(|cx| Group::restore(name.clone(), stored, cx));
            let handle = GroupHandle::new(group, config);
            self.handles.write().insert(name, Arc::clone(&handle));
            self.tell(&handle, |group, cx| merge::resume(&*self.env.log, group, cx));
            is_durable &= handle.lock().saving.is_durable();
        }
        // Offsets past a lost end of the log have been moved back. That must be on disk before new
        // messages take those offsets.
        if is_durable { Ok(()) } else { self.save() }
    }

    /// The group, even if it has been deleted and is only kept for its offsets or members.
    pub fn get(&self, name: &str) -> Option<Arc<GroupHandle>> {
        self.handles.read().get(name).cloned()
    }

    /// The group, or why there is none.
    pub fn require(&self, name: &str) -> Result<Arc<GroupHandle>, Error> {
        match self.get(name).filter(|handle| !handle.is_deleted()) {
            Some(handle) => Ok(handle),
            None => Err(Error::NoSuchGroup(name.parse()?)),
        }
    }

    /// The group that a client names. A new one is created if the settings allow that.
    pub fn for_client(&self, name: &str) -> Result<Arc<GroupHandle>, Error> {
        match self.require(name) {
            Err(Error::NoSuchGroup(name))
                if self.env.settings.get().auto_create_subscription_group
                    || self.always_allowed.lock().contains(name.as_str()) =>
            {
                self.get_or_create(&name)
            }
            found => found,
        }
    }

    /// Lets clients create the group of this name, whatever the settings say.
    pub fn always_allow(&self, name: &'static str) {
        self.always_allowed.lock().insert(name);
    }

    pub fn all(&self) -> Vec<Arc<GroupHandle>> {
        self.handles.read().values().cloned().collect()
    }

    /// The groups that have not been deleted, in the order of their names.
    pub fn listed(&self) -> Vec<Arc<GroupHandle>> {
        let mut handles = self.all();
        handles.retain(|handle| !handle.is_deleted());
        handles.sort_by(|a, b| a.name.cmp(&b.name));
        handles
    }

    /// Refuses a list of groups as a whole, if there is no room for those that are new.
    pub fn check_room(&self, names: &[GroupName]) -> Result<(), Error> {
        let handles = self.handles.read();
        let new: HashSet<_> = names.iter().filter(|name| !handles.contains_key(*name)).collect();
        Error::check_limit("groups", handles.len() + new.len(), MAX_GROUPS)
    }

    /// A deleted group comes back with the default configuration, and with the offsets that it kept.
    pub fn get_or_create(&self, name: &GroupName) -> Result<Arc<GroupHandle>, Error> {
        loop {
            let handle = self.entry(name)?;
            let mut state = handle.lock();
            // A deletion may have erased the group since it was found.
            if !state.saving.is_erased() {
                if handle.is_deleted() {
                    handle.set_config(&mut state, GroupConfig::default());
                    self.saver.note_change(&handle, &mut state, Save::Later);
                }
                drop(state);
                return Ok(handle);
            }
        }
    }

    /// The group's handle. A new one counts as deleted until it is given a configuration.
    fn entry(&self, name: &GroupName) -> Result<Arc<GroupHandle>, Error> {
        let mut handles = self.handles.write();
        if !handles.contains_key(name) {
            Error::check_limit("groups", handles.len() + 1, MAX_GROUPS)?;
        }
        let new = || GroupHandle::new(Group::new(name.clone()), GroupConfig::of_deleted_group());
        Ok(Arc::clone(handles.entry(name.clone()).or_insert_with(new)))
    }

    /// The change is stored with the next save.
    pub fn set_config(&self, handle: &Arc<GroupHandle>, config: GroupConfig) {
        let mut state = handle.lock();
        handle.set_config(&mut state, config);
        self.saver.note_change(handle, &mut state, Save::Later);
    }

    /// Removes a deleted group altogether, unless it still has members, claims or offsets.
    pub fn erase_if_unused(&self, handle: &Arc<GroupHandle>) {
        let mut state = handle.lock();
        let is_used = state.group.is_active() || state.group.topics_with_offsets().next().is_some();
        if handle.is_deleted() && !is_used && !state.saving.is_erased() {
            // It is queued first, so its rows are deleted before a new group's are written.
            self.saver.note_change(handle, &mut state, Save::Later);
            state.saving.erase();
            self.deadlines.remove(&handle.name, &mut state.deadline);
            self.handles.write().remove(&handle.name);
        }
    }

    pub fn with_context<T>(&self, decide: impl FnOnce(&Context<'_>) -> T) -> T {
        let settings = self.env.settings.get();
        decide(&Context {
            log: &*self.env.log.view(),
            policy: &self.env.policy.load(),
            timing: Timing::from(&**settings),
            now: self.env.clock.now(),
            can_save: !self.saver.is_failing(),
        })
    }

    /// Lets the group decide on a client's request.
    pub fn update<T>(
        &self,
        handle: &Arc<GroupHandle>,
        decide: impl FnOnce(&mut Group, &Context<'_>) -> Result<T, Error>,
    ) -> Result<Unconfirmed<T>, Error> {
        let mut state = handle.lock();
        let value = self.apply(handle, &mut state, decide)?;
        Ok(state.saving.hold_back(value))
    }

    /// Makes an operator's change, and blocks until it is on disk.
    pub fn update_and_save<T>(
        &self,
        handle: &Arc<GroupHandle>,
        change: impl FnOnce(&mut Group, &Context<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let changed = self.update(handle, change)?;
        self.save()?;
        // Another thread's save may have taken the change, failed, and undone it.
        changed.confirmed_now()
    }

    /// Tells the group of something that has happened, and that nobody awaits an answer to.
    pub fn tell(&self, handle: &Arc<GroupHandle>, event: impl FnOnce(&mut Group, &Context<'_>)) {
        self.apply(handle, &mut handle.lock(), event);
    }

    /// Makes one of a gateway's calls, whose result is not for a client.
    pub fn relay<T>(&self, handle: &Arc<GroupHandle>, call: impl FnOnce(&mut Relay<'_>) -> T) -> T {
        self.apply(handle, &mut handle.lock(), |group, cx| call(&mut group.relay(cx)))
    }

    /// Tells every group of `event`. No group is in use from the start of `cause` until then. The
    /// caller holds the lock of the policy, since two of these calls could wait for each other.
    pub(super) fn pause_all(
        &self,
        cause: impl FnOnce() -> Result<(), Error>,
        event: impl Fn(&mut Group, &Context<'_>),
    ) -> Result<(), Error> {
        let handles = self.all();
        let mut states: Vec<_> = handles.iter().map(|handle| handle.lock()).collect();
        cause()?;
        for (handle, state) in handles.iter().zip(&mut states) {
            self.apply(handle, state, &event);
        }
        Ok(())
    }

    /// Runs a slow `report` on a clone of the group, so that no pull waits for it.
    pub fn inspect<T>(
        &self,
        handle: &GroupHandle,
        report: impl FnOnce(&Group, &Context<'_>) -> T,
    ) -> T {
        let group = handle.peek(Group::clone);
        let log = self.env.log.view_for_report();
        blocking(|| self.with_context(|cx| report(&group, &Context { log: &*log, ..*cx })))
    }

    /// How long ago the message at `position` was stored. It is zero if the message is gone.
    pub fn age_of(&self, position: LogPosition) -> Duration {
        let stored = self.env.log.store_time(position);
        stored.map(|stored| self.env.clock.wall().since(stored)).unwrap_or_default()
    }

    /// Calls the locked group, and carries out its effects.
    pub(super) fn apply<T>(
        &self,
        handle: &Arc<GroupHandle>,
        state: &mut GroupState,
        call: impl FnOnce(&mut Group, &Context<'_>) -> T,
    ) -> T {
        let outcome = self.with_context(|cx| call(&mut state.group, cx));
        let effects = state.group.take_effects();
        if effects.save != Save::No {
            self.saver.note_change(handle, state, effects.save);
        }
        self.schedule(handle, state, effects.deadline);
        if effects.wake_pulls {
            handle.wake_pulls();
        }
        for session in effects.notify.into_iter().filter_map(|id| self.env.sessions.get(id)) {
            session.callbacks.rebalance(&handle.name);
        }
        outcome
    }

    pub(super) fn schedule(&self, handle: &GroupHandle, state: &mut GroupState, by: Deadline) {
        if !state.saving.is_erased() {
            self.deadlines.bring_forward(&handle.name, &mut state.deadline, by);
        }
    }

    /// Whether some change is not saved yet that replies must wait for.
    pub fn has_replies_waiting(&self) -> bool {
        self.saver.is_urgent()
    }

    /// Blocks until every change so far is on disk.
    pub fn save(&self) -> Result<(), Error> {
        blocking(|| {
            self.saver.save(&*self.env.log, |handle, saved| self.finish_save(handle, saved))
        })
    }

    fn finish_save(&self, handle: &Arc<GroupHandle>, saved: Result<Revision, &Arc<Error>>) {
        let state = &mut *handle.lock();
        match saved {
            Ok(revision) => {
                state.group.saved();
                if state.saving.saved(revision) {
                    // A merge may have been waiting for this.
                    let at_once = Deadline { steady: Some(Timestamp(0)), movable: None };
                    self.schedule(handle, state, at_once);
                }
            }
            Err(cause) => {
                // Taking a canary's join back lets normal go on while the disk is full.
                let undone = state.saving.is_durable()
                    || self.apply(handle, state, Group::undo_unsaved_claims);
                state.saving.failed(cause, undone);
                self.saver.note_change(handle, state, Save::Later);
            }
        }
    }

    pub fn note_delivery(&self, handle: &GroupHandle) {
        handle.advanced_at_delivery.store(self.env.clock.advanced_millis(), Ordering::Relaxed);
    }

    /// How far tests have moved the clock since the group last got a message.
    pub fn advanced_since_delivery(&self, handle: &GroupHandle) -> Duration {
        let then = handle.advanced_at_delivery.load(Ordering::Relaxed);
        let millis = self.env.clock.advanced_millis().saturating_sub(then);
        Duration::from_millis(millis.try_into().unwrap_or(0))
    }

    /// Makes the thread for ticks look at the clock again.
    pub fn clock_changed(&self) {
        self.deadlines.wakeup.wake();
    }

    /// How long it is until some group needs a tick.
    pub(super) fn time_to_next_tick(&self) -> Duration {
        let Deadline { steady, movable } = self.deadlines.next();
        let clock = &self.env.clock;
        let steady = steady.map_or(Duration::MAX, |due| due.since(clock.now().steady));
        steady.min(movable.map_or(Duration::MAX, |due| clock.time_until(due)))
    }
}

impl From<&Settings> for Timing {
    fn from(settings: &Settings) -> Timing {
        Timing {
            grace: settings.gray_grace,
            lane_change: settings.gray_lane_change,
            member_expiry: settings.channel_expired_timeout,
            retention: settings.file_reserved_time,
        }
    }
}
