//! Merges the reports of a cluster's brokers into one report.
//!
//! A client is a member on every broker that it reads from, so each member is counted once. Queues
//! and their messages are added up.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use crate::group::{Finding, GroupStatus, LaneStatus, RollbackReport, Skipped, TopicStatus};
use crate::model::GroupName;

/// Appends the items of `more` that `all` does not contain.
pub(super) fn extend_unique<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

/// Merges the items that have the same key with `add`. The result is sorted by key.
pub(super) fn merge_by_key<K: Ord, T>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, T),
) -> Vec<T> {
    let mut merged = BTreeMap::new();
    for item in items {
        match merged.get_mut(&key(&item)) {
            Some(known) => add(known, item),
            None => _ = merged.insert(key(&item), item),
        }
    }
    merged.into_values().collect()
}

pub(super) fn status(
    group: GroupName,
    parts: impl IntoIterator<Item = (String, GroupStatus)>,
) -> GroupStatus {
    let mut broadcasting = false;
    let mut lanes = Vec::new();
    let mut paused = BTreeSet::new();
    for (broker, mut part) in parts {
        for topic in part.lanes.iter_mut().flat_map(|lane| &mut lane.topics) {
            for queue in &mut topic.queues {
                queue.broker = Some(broker.clone());
            }
        }
        broadcasting |= part.broadcasting;
        lanes.extend(part.lanes);
        paused.extend(part.paused);
    }
    let normal_first = |status: &LaneStatus| (!status.lane.is_normal(), status.lane.clone());
    let lanes = merge_by_key(lanes, normal_first, add_lane);
    GroupStatus { group, broadcasting, lanes, paused: Vec::from_iter(paused) }
}

fn add_lane(sum: &mut LaneStatus, part: LaneStatus) {
    let changing = part.members.iter().filter(|member| member.changing_lane);
    let changing: HashSet<_> = changing.map(|member| &member.client_id).collect();
    for member in &mut sum.members {
        member.changing_lane |= changing.contains(&member.client_id);
    }
    let known: HashSet<_> = sum.members.iter().map(|member| member.client_id.clone()).collect();
    sum.members
        .extend(part.members.into_iter().filter(|member| !known.contains(&member.client_id)));

    sum.strict |= part.strict;
    sum.lag += part.lag;
    sum.waiting_retries += part.waiting_retries;
    extend_unique(&mut sum.differences, part.differences);
    let topics = sum.topics.drain(..).chain(part.topics);
    sum.topics = merge_by_key(topics, |status| status.topic.clone(), add_topic);
}

fn add_topic(sum: &mut TopicStatus, part: TopicStatus) {
    sum.claimed |= part.claimed;
    sum.lag += part.lag;
    sum.waits_for = sum.waits_for.take().or(part.waits_for);
    sum.queues.extend(part.queues);
}

/// Every broker reports the same mistake of a client, so that is listed once. A backlog, which is a
/// finding with a topic, is listed for each broker.
pub(super) fn findings(parts: impl IntoIterator<Item = (String, Vec<Finding>)>) -> Vec<Finding> {
    let mut all = Vec::new();
    for (broker, findings) in parts {
        for mut finding in findings {
            if finding.topic.is_some() {
                finding.problem = format!("on broker {broker}, {}", finding.problem);
            }
            all.push(finding);
        }
    }
    let key = |finding: &Finding| {
        let clients = BTreeSet::from_iter(finding.clients.clone());
        let backlog = finding.topic.is_some().then(|| finding.problem.clone());
        (finding.group.clone(), finding.lane.clone(), finding.kind, clients, backlog)
    };
    merge_by_key(all, key, |_first, _repeat| {})
}

pub(super) fn rollback(parts: Vec<(String, RollbackReport)>) -> RollbackReport {
    let handed_over = parts.iter().map(|(_, part)| part.handed_over).sum();
    let skipped = parts.into_iter().flat_map(|(_, part)| part.skipped);
    let add = |sum: &mut Skipped, part: Skipped| sum.messages += part.messages;
    RollbackReport {
        handed_over,
        skipped: merge_by_key(skipped, |skipped| skipped.topic.clone(), add),
    }
}
