//! The record of messages that retention dropped before a group had consumed them.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;

use crate::group::{Finding, FindingKind, Lag};
use crate::model::{GroupName, Lane, Timestamp, TopicName};

/// How long the doctor shows a loss. The messages cannot be brought back, so the finding must end
/// by itself.
const SHOWN_FOR: Duration = Duration::from_hours(1);
/// The most losses that the doctor shows. The total still counts the others.
const MAX_SHOWN: usize = 10_000;
/// The most losses that one run of retention names in the log.
const MAX_LOGGED: usize = 20;
const ADVICE: &str = "consume faster, raise fileReservedTime or maxStoreBytes, or delete the group if it is no longer used";

#[derive(Default)]
pub(crate) struct RetentionLosses(Mutex<State>);

#[derive(Default)]
struct State {
    total: u64,
    recent: BTreeMap<(GroupName, Lane, TopicName), Loss>,
}

#[derive(Default)]
struct Loss {
    messages: u64,
    /// In steady time.
    shown_until: Timestamp,
}

impl RetentionLosses {
    /// Logs and counts the lag that each group has just lost. `now` is in steady time.
    pub(super) fn record(&self, dropped: Vec<(GroupName, Lag)>, now: Timestamp) {
        for (group, Lag { lane, topic, lag, .. }) in dropped.iter().take(MAX_LOGGED) {
            tracing::warn!("group {group}, lane {lane}: {}; {ADVICE}", problem(topic, *lag));
        }
        if dropped.len() > MAX_LOGGED {
            tracing::warn!("more groups or topics have lost messages; `graymq doctor` lists them");
        }
        let State { total, recent } = &mut *self.0.lock();
        recent.retain(|_, loss| now < loss.shown_until);
        for (group, Lag { lane, topic, lag, .. }) in dropped {
            *total += lag;
            let key = (group, lane, topic);
            if recent.len() < MAX_SHOWN || recent.contains_key(&key) {
                let loss = recent.entry(key).or_default();
                *loss = Loss { messages: loss.messages + lag, shown_until: now + SHOWN_FOR };
            }
        }
    }

    /// How many messages were lost since the start. Each counts once for each group that lost it.
    pub fn total(&self) -> u64 {
        self.0.lock().total
    }

    /// `now` is in steady time.
    pub fn findings(&self, now: Timestamp) -> Vec<Finding> {
        let state = self.0.lock();
        let shown = state.recent.iter().filter(|(_, loss)| now < loss.shown_until);
        let findings = shown.map(|((group, lane, topic), loss)| Finding {
            kind: FindingKind::StrandedBacklog,
            group: group.clone(),
            lane: lane.clone(),
            clients: Vec::new(),
            topic: Some(topic.clone()),
            problem: problem(topic, loss.messages),
            advice: ADVICE.to_owned(),
        });
        findings.collect()
    }

    pub fn clear_findings(&self) {
        self.0.lock().recent.clear();
    }
}

fn problem(topic: &TopicName, messages: u64) -> String {
    let plural = if messages == 1 { "" } else { "s" };
    format!("retention has dropped {messages} unconsumed message{plural} of topic {topic}")
}
