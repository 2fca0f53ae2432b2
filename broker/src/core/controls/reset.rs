//! Starting afresh with clients connected.
//!
//! Offsets never go back, since clients hold them. Each queue's start rises to its end instead and
//! becomes its *floor*, which from then on stands where offset 0 stood on a new broker: lower
//! offsets mean the floor, and new groups start there.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::core::Broker;
use crate::core::lanes::policy::POLICY_KEY;
use crate::error::Error;
use crate::gray::Policy;
use crate::group::Group;
use crate::model::LogPosition;
use crate::storage::{Change, Table};
use crate::sys::blocking;

/// Under this key the metadata has the log's start after the last reset.
pub(in crate::core) const RESET_KEY: &str = "reset_at";

impl Broker {
    /// Drops every message, pending or stored, and all claims, flags, rules and faults. Topics,
    /// groups, members and their locks stay, and so do the clock and a policy that name servers own.
    pub fn reset(&self) -> Result<(), Error> {
        self.faults.clear();
        let mut policy = Policy::default();
        policy.switch(self.settings().gray_enable);
        blocking(|| {
            let version = self.changing_policy.lock();
            let policy = if version.is_some() { Policy::clone(&self.policy()) } else { policy };
            let mut parking = self.parking.lock();
            let empty = || {
                self.log.clear()?;
                parking.forget_before(self.log.start());
                self.topics.reset_at.store(self.log.start().0, Ordering::Release);
                self.metadata.save(&[
                    Change::put(Table::State, RESET_KEY, &self.log.start()),
                    Change::put(Table::State, POLICY_KEY, &policy),
                ])?;
                self.policy.store(Arc::new(policy));
                Ok(())
            };
            self.with_all_groups(empty, Group::reset_to_start)
        })
    }

    /// Whether a reset has dropped the message at `position`.
    pub(in crate::core) fn was_reset(&self, position: LogPosition) -> bool {
        position.0 < self.topics.reset_at.load(Ordering::Acquire)
    }
}
