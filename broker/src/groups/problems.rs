//! Logging each of the doctor's findings when it first appears.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::table::Groups;
use crate::group::{Finding, FindingKind};
use crate::model::{ClientId, GroupName, Lane, LogPosition, TopicName};

/// After a round of checks, the next one waits this many times as long as that round took.
const PAUSE_FACTOR: u32 = 100;

/// What makes a finding the same one again, though its numbers change.
type FindingKey = (FindingKind, Lane, Option<TopicName>, Vec<ClientId>);

#[derive(Default)]
pub(super) struct ProblemLog {
    /// The groups that have a finding or may get one, each with those that have been logged.
    watched: BTreeMap<GroupName, BTreeSet<FindingKey>>,
    /// Where the log ended at the last check. Without a new message, no watched group has news.
    log_end: LogPosition,
}

impl ProblemLog {
    /// Checks the groups that have changed, and returns how long to wait before the next call.
    pub fn check(&mut self, groups: &Groups) -> Duration {
        let mut names = std::mem::take(&mut groups.ticking.lock().to_diagnose);
        let began = Instant::now();
        let log_end = groups.env.log.end();
        if std::mem::replace(&mut self.log_end, log_end) != log_end {
            names.extend(self.watched.keys().cloned());
        }
        for name in names {
            self.check_group(groups, name);
        }
        began.elapsed() * PAUSE_FACTOR
    }

    fn check_group(&mut self, groups: &Groups, name: GroupName) {
        let logged = self.watched.remove(&name).unwrap_or_default();
        let Some(handle) = groups.get(name.as_str()) else { return };
        let (findings, may_get_one) =
            groups.inspect(&handle, |group, cx| match group.is_active() {
                true => (group.diagnose(cx), group.has_problem_to_watch(cx)),
                false => (Vec::new(), false),
            });
        let mut present = BTreeSet::new();
        for Finding { kind, lane, clients, topic, problem, advice, .. } in findings {
            let key = (kind, lane.clone(), topic, clients);
            if !logged.contains(&key) {
                tracing::warn!("group {name}, lane {lane}: {problem}; {advice}");
            }
            present.insert(key);
        }
        if may_get_one || !present.is_empty() {
            self.watched.insert(name, present);
        }
    }
}
