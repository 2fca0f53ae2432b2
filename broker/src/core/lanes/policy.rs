//! The policy in force on this broker: its own, or the last one that a name server gave it. Either
//! is stored here, so that no send or pull and no restart depends on anybody else.

use std::sync::Arc;

use crate::config::Settings;
use crate::core::Broker;
use crate::error::Error;
use crate::gray::{Policy, PolicyError};
use crate::storage::{Change, Metadata, MetadataError, Table, VersionedPolicy};

pub(in crate::core) const POLICY_KEY: &str = "gray_policy";
/// The version of a policy that name servers own; absent for the broker's own.
pub(in crate::core) const VERSION_KEY: &str = "gray_policy_version";

const LANES_OFF: &str = "lanes are off, by grayEnable=false or --apache-defaults";

pub(in crate::core) fn load_policy(
    metadata: &dyn Metadata,
    settings: &Settings,
) -> Result<Policy, MetadataError> {
    Ok(as_settings_allow(metadata.load_state(POLICY_KEY)?, settings))
}

/// Lanes that were live when they were last enabled must still hand their backlog over.
fn as_settings_allow(mut policy: Policy, settings: &Settings) -> Policy {
    policy.switch(policy.is_switched_on() && settings.gray_enable);
    policy
}

impl Broker {
    pub fn policy(&self) -> Arc<Policy> {
        self.policy.load_full()
    }

    /// Changes the broker's own policy.
    pub fn change_policy<T>(
        &self,
        change: impl FnOnce(&mut Policy) -> Result<T, PolicyError>,
    ) -> Result<T, Error> {
        self.check_own_policy()?;
        let _changing = self.changing_policy.lock();
        let mut policy = Policy::clone(&self.policy.load());
        let outcome = change(&mut policy)?;
        self.enforce(policy, None)?;
        Ok(outcome)
    }

    /// Refuses unless the policy is this broker's to change.
    pub(super) fn check_own_policy(&self) -> Result<(), Error> {
        let cause = if !self.settings().gray_enable {
            LANES_OFF
        } else if self.changing_policy.lock().is_some() {
            "this broker takes its flags and rules from its name servers; give --server the HTTP port of one of them"
        } else {
            return Ok(());
        };
        Err(Error::Inapplicable(cause.to_owned()))
    }

    /// Takes a name server's policy, unless it has the same or a later one from any of them.
    pub fn adopt_policy(&self, new: VersionedPolicy) -> Result<(), Error> {
        self.adopt(&mut self.changing_policy.lock(), new)
    }

    /// Takes a policy that was made from version `base`, or else returns the later one that it has.
    pub fn judge_policy(
        &self,
        base: u64,
        new: VersionedPolicy,
    ) -> Result<Option<VersionedPolicy>, Error> {
        if !self.settings().gray_enable {
            return Err(Error::Inapplicable(LANES_OFF.to_owned()));
        }
        let mut held = self.changing_policy.lock();
        let later = self.held_after(*held, base);
        if later.is_none() {
            self.adopt(&mut held, new)?;
        }
        Ok(later)
    }

    fn adopt(
        &self,
        held: &mut Option<u64>,
        VersionedPolicy { version, policy }: VersionedPolicy,
    ) -> Result<(), Error> {
        if *held >= Some(version) {
            return Ok(());
        }
        let policy = as_settings_allow(policy, &self.settings());
        if held.is_none()
            && ![&policy, &as_settings_allow(Policy::default(), &self.settings())]
                .contains(&&**self.policy.load())
        {
            tracing::warn!("the name servers' flags and rules replace this broker's own");
        }
        self.enforce(policy, Some(version))?;
        *held = Some(version);
        Ok(())
    }

    /// The name servers' policy that this broker has, if it is later than `version`.
    pub fn policy_after(&self, version: u64) -> Option<VersionedPolicy> {
        let held = self.changing_policy.lock();
        self.held_after(*held, version)
    }

    fn held_after(&self, held: Option<u64>, version: u64) -> Option<VersionedPolicy> {
        // With lanes off, it is no longer as it was given.
        let version = held.filter(|&held| held > version && self.settings().gray_enable)?;
        Some(VersionedPolicy { version, policy: Policy::clone(&self.policy.load()) })
    }

    /// Makes the policy in force the broker's own, as no name server will give it another.
    pub fn own_policy(&self) -> Result<(), Error> {
        let mut held = self.changing_policy.lock();
        if held.is_some() {
            self.metadata.save(&[Change::delete(Table::State, VERSION_KEY)])?;
            *held = None;
        }
        Ok(())
    }

    /// Puts `policy` in force: on disk, then for senders, then in every group.
    fn enforce(&self, policy: Policy, version: Option<u64>) -> Result<(), Error> {
        self.metadata.save(&[
            Change::put(Table::State, POLICY_KEY, &policy),
            Change::put(Table::State, VERSION_KEY, &version),
        ])?;
        self.policy.store(Arc::new(policy));
        for cell in self.groups.all() {
            self.tell_group(&cell, |group, cx| group.apply_policy(cx));
        }
        Ok(())
    }
}
