//! The lane policy in force on this broker: its own, or the last one that a name server gave it.
//! Both are stored here, so that no send, pull or restart depends on a name server.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Environment;
use super::table::Groups;
use crate::config::Settings;
use crate::error::Error;
use crate::gray::{Policy, PolicyError, PromotedClient};
use crate::group::Group;
use crate::storage::{Change, Metadata, MetadataError, Table, VersionedPolicy};
use crate::sys::blocking;

pub(super) const POLICY_KEY: &str = "gray_policy";
const VERSION_KEY: &str = "gray_policy_version";
const LANES_OFF: &str = "lanes are off, by grayEnable=false or --apache-defaults";
/// Longer than a client takes to reconnect.
const ABSENCE_WHEN_FULL: Duration = Duration::from_mins(10);

pub(crate) struct PolicyStore {
    groups: Arc<Groups>,
    metadata: Arc<dyn Metadata>,
    /// The policy's version if name servers own it, and `None` if this broker does. The lock is
    /// held during a change, so that changes apply in one order everywhere.
    version: Mutex<Option<u64>>,
}

/// `grayEnable=false` turns the switch off, and has no releases. Lanes that were live then hand their backlog over.
fn limited_by(settings: &Settings, policy: Policy) -> Policy {
    if settings.gray_enable { policy } else { policy.without_lanes() }
}

impl PolicyStore {
    /// The policy that was in force when the broker last ran.
    pub fn load_policy(
        metadata: &dyn Metadata,
        settings: &Settings,
    ) -> Result<Policy, MetadataError> {
        Ok(limited_by(settings, metadata.load_state(POLICY_KEY)?))
    }

    pub fn open(
        groups: Arc<Groups>,
        metadata: Arc<dyn Metadata>,
    ) -> Result<PolicyStore, MetadataError> {
        Ok(PolicyStore { groups, version: Mutex::new(metadata.load_state(VERSION_KEY)?), metadata })
    }

    pub fn current(&self) -> Arc<Policy> {
        self.groups.env.policy.load_full()
    }

    fn lanes_are_on(&self) -> bool {
        self.groups.env.settings.get().gray_enable
    }

    /// Runs `work` under the lock for changes. Both may wait for the disk.
    fn locked<T>(&self, work: impl FnOnce(&mut Option<u64>) -> T) -> T {
        blocking(|| work(&mut self.version.lock()))
    }

    /// Changes the broker's own policy.
    pub fn change<T>(
        &self,
        change: impl FnOnce(&mut Policy) -> Result<T, PolicyError>,
    ) -> Result<T, Error> {
        self.check_is_own()?;
        self.locked(|_| {
            let mut policy = Policy::clone(&self.current());
            let outcome = change(&mut policy)?;
            self.enforce(policy, None)?;
            Ok(outcome)
        })
    }

    /// The promoted clients that this broker has not seen for `fileReservedTime`. By then retention
    /// has dropped the messages that their offsets point at. If the policy has no room for
    /// `new_flags` more flags, a much shorter absence is enough.
    pub fn departed_clients(&self, new_flags: usize) -> BTreeSet<PromotedClient> {
        let Environment { settings, clock, .. } = &self.groups.env;
        let policy = self.current();
        let mut absence = settings.get().file_reserved_time;
        if !policy.has_room_for_flags(new_flags) {
            absence = absence.min(ABSENCE_WHEN_FULL);
        }
        let since = clock.wall() - absence;
        let has_departed = |PromotedClient { group, client, at }: &&PromotedClient| {
            let was_seen = |group: &Group| group.has_seen_since(client, since);
            *at < since && !self.groups.get(group.as_str()).is_some_and(|it| it.peek(was_seen))
        };
        policy.promoted().iter().filter(has_departed).cloned().collect()
    }

    /// Removes the flags of departed clients, if the policy is this broker's own.
    pub fn expire_promotions(&self) -> Result<(), Error> {
        if self.check_is_own().is_err() {
            return Ok(());
        }
        let departed = self.departed_clients(0);
        if departed.is_empty() {
            return Ok(());
        }
        self.change(|policy| {
            policy.expire_promotions(&departed);
            Ok(())
        })
    }

    /// Refuses unless the policy is this broker's to change.
    pub fn check_is_own(&self) -> Result<(), Error> {
        let cause = if !self.lanes_are_on() {
            LANES_OFF
        } else if self.locked(|version| version.is_some()) {
            "this broker takes its flags and rules from its name servers; give --server the HTTP port of one of them"
        } else {
            return Ok(());
        };
        Err(Error::Inapplicable(cause.to_owned()))
    }

    /// Takes a name server's policy, unless the broker has that version or a later one.
    pub fn adopt(&self, new: VersionedPolicy) -> Result<(), Error> {
        self.locked(|version| self.adopt_locked(version, new))
    }

    /// Takes a policy that was made from version `base`. If the broker has a later version than
    /// `base`, it returns that one instead.
    pub fn adopt_if_based_on(
        &self,
        base: u64,
        new: VersionedPolicy,
    ) -> Result<Option<VersionedPolicy>, Error> {
        if !self.lanes_are_on() {
            return Err(Error::Inapplicable(LANES_OFF.to_owned()));
        }
        self.locked(|version| match self.later_than_locked(*version, base) {
            Some(later) => Ok(Some(later)),
            None => self.adopt_locked(version, new).map(|()| None),
        })
    }

    fn adopt_locked(&self, version: &mut Option<u64>, new: VersionedPolicy) -> Result<(), Error> {
        if *version >= Some(new.version) {
            return Ok(());
        }
        let settings = self.groups.env.settings.get();
        let policy = limited_by(&settings, new.policy);
        let current = self.current();
        if version.is_none()
            && *current != policy
            && *current != limited_by(&settings, Policy::default())
        {
            tracing::warn!("the name servers' flags and rules replace this broker's own");
        }
        self.enforce(policy, Some(new.version))?;
        *version = Some(new.version);
        Ok(())
    }

    /// The name servers' policy that this broker has, if it is later than version `other`.
    pub fn later_than(&self, other: u64) -> Option<VersionedPolicy> {
        self.locked(|version| self.later_than_locked(*version, other))
    }

    fn later_than_locked(&self, version: Option<u64>, other: u64) -> Option<VersionedPolicy> {
        // With lanes off, the broker's copy differs from what it was given.
        let version = version.filter(|&version| version > other && self.lanes_are_on())?;
        Some(VersionedPolicy { version, policy: Policy::clone(&self.current()) })
    }

    /// Makes the policy in force the broker's own, as no name server will give it another.
    pub fn take_ownership(&self) -> Result<(), Error> {
        self.locked(|version| {
            if version.is_some() {
                self.metadata.save(&[Change::delete(Table::State, VERSION_KEY)])?;
                *version = None;
            }
            Ok(())
        })
    }

    /// Starts all groups again at the start of the queues that `clear_log` empties. The broker's own
    /// policy goes back to the default, and a name server's stays.
    pub fn reset(&self, clear_log: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        self.locked(|version| {
            let env = &self.groups.env;
            let clear = || {
                clear_log()?;
                if version.is_none() {
                    self.store(limited_by(&env.settings.get(), Policy::default()), None)?;
                }
                Ok(())
            };
            self.groups.pause_all(clear, Group::reset_to_start)
        })
    }

    /// Puts `policy` in force: on disk, then for senders, then in every group.
    fn enforce(&self, policy: Policy, version: Option<u64>) -> Result<(), Error> {
        self.store(policy, version)?;
        for handle in self.groups.all() {
            self.groups.tell(&handle, Group::apply_policy);
        }
        // The policy is in force even if this fails, and the groups' own thread logs the failure.
        _ = self.groups.save();
        Ok(())
    }

    fn store(&self, policy: Policy, version: Option<u64>) -> Result<(), Error> {
        self.metadata.save(&[
            Change::put(Table::State, POLICY_KEY, &policy),
            Change::put(Table::State, VERSION_KEY, &version),
        ])?;
        self.groups.env.policy.store(Arc::new(policy));
        Ok(())
    }
}
