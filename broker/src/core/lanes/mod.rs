//! Operating a release: changing the policy, promoting, rolling back, and asking how it stands.

mod explain;
mod merge;
pub(super) mod policy;
mod promote;

pub(crate) use explain::Explanation;
pub(crate) use promote::{PromoteOptions, PromotionReport};

use super::{Broker, Error};
use crate::group::{Finding, GroupStatus, RollbackReport};
use crate::model::{GroupName, Lane, TopicName};
use crate::sys::blocking;

impl Broker {
    /// Ends a lane's claims now. Its backlog reaches normal shortly after.
    pub fn rollback(&self, group: &GroupName, lane: &Lane) -> Result<RollbackReport, Error> {
        let cell = self.groups.require(group.as_str())?;
        blocking(|| self.with_group(&cell, |group, cx| Ok(group.rollback(lane, cx)?)))
    }

    /// Drops a group's offsets on a topic that it no longer reads, and counts what it was owed.
    pub fn abandon(&self, group: &GroupName, topic: &TopicName) -> Result<u64, Error> {
        self.topics.require(topic.as_str())?;
        let cell = self.groups.require(group.as_str())?;
        blocking(|| self.with_group(&cell, |group, cx| Ok(group.abandon(topic, cx)?)))
    }

    pub fn status(&self, group: &GroupName) -> Result<GroupStatus, Error> {
        let cell = self.groups.require(group.as_str())?;
        blocking(|| {
            let mut status = self.inspect_group(&cell, |group, cx| group.status(cx))?;
            let retries = self.waiting_retries(&cell)?;
            for lane in &mut status.lanes {
                lane.waiting_retries = retries.get(&lane.lane).copied().unwrap_or_default();
            }
            Ok(status)
        })
    }

    /// What is wrong with any group, in the order of their names.
    pub fn diagnose(&self) -> Result<Vec<Finding>, Error> {
        let mut findings = Vec::new();
        for cell in self.groups.all().iter().filter(|cell| cell.peek(|group| group.is_active())) {
            findings.extend(blocking(|| self.inspect_group(cell, |group, cx| group.diagnose(cx)))?);
        }
        findings.sort_by(|a, b| a.group.cmp(&b.group));
        Ok(findings)
    }
}
