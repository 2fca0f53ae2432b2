//! Making one report of those that the brokers of a cluster give.
//!
//! A client is a member at every broker that it reads from, so members count once; queues and the
//! messages in them add up.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::traffic::{Total, Traffic};
use crate::group::{Finding, GroupStatus, LaneStatus, RollbackReport, Skipped, TopicStatus};
use crate::model::GroupName;

/// Adds what `all` does not have yet.
pub(super) fn extend_unique<T: PartialEq>(all: &mut Vec<T>, more: Vec<T>) {
    for item in more {
        if !all.contains(&item) {
            all.push(item);
        }
    }
}

/// One item for each key, in the order of the keys.
fn by_key<K: Ord, T>(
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
    let (mut broadcasting, mut lanes) = (false, Vec::new());
    for (broker, mut part) in parts {
        let topics = part.lanes.iter_mut().flat_map(|lane| &mut lane.topics);
        topics
            .flat_map(|topic| &mut topic.queues)
            .for_each(|queue| queue.broker = Some(broker.clone()));
        broadcasting |= part.broadcasting;
        lanes.extend(part.lanes);
    }
    let lanes = by_key(lanes, |status| (!status.lane.is_normal(), status.lane.clone()), add_lane);
    GroupStatus { group, broadcasting, lanes }
}

fn add_lane(sum: &mut LaneStatus, part: LaneStatus) {
    let changing = part.members.iter().filter(|member| member.changing_lane);
    let changing: HashSet<_> = changing.map(|member| &member.client_id).collect();
    sum.members
        .iter_mut()
        .for_each(|member| member.changing_lane |= changing.contains(&member.client_id));
    let known: HashSet<_> = sum.members.iter().map(|member| member.client_id.clone()).collect();
    sum.members
        .extend(part.members.into_iter().filter(|member| !known.contains(&member.client_id)));

    sum.strict |= part.strict;
    sum.owed += part.owed;
    sum.waiting_retries += part.waiting_retries;
    extend_unique(&mut sum.differences, part.differences);
    let topics = sum.topics.drain(..).chain(part.topics);
    sum.topics = by_key(topics, |status| status.topic.clone(), add_topic);
}

fn add_topic(sum: &mut TopicStatus, part: TopicStatus) {
    sum.claimed |= part.claimed;
    sum.owed += part.owed;
    sum.waits_for = sum.waits_for.take().or(part.waits_for);
    sum.queues.extend(part.queues);
}

/// Every broker finds the same mistake of a client's, but each has a backlog of its own.
pub(super) fn findings(parts: impl IntoIterator<Item = (String, Vec<Finding>)>) -> Vec<Finding> {
    let all = parts.into_iter().flat_map(|(broker, findings)| {
        findings.into_iter().map(move |finding| match finding.topic {
            Some(_) => {
                Finding { problem: format!("on broker {broker}, {}", finding.problem), ..finding }
            }
            None => finding,
        })
    });
    let key = |Finding { group, lane, kind, clients, topic, problem, .. }: &Finding| {
        let backlog = topic.as_ref().map(|_| problem.clone());
        (group.clone(), lane.clone(), *kind, BTreeSet::from_iter(clients.clone()), backlog)
    };
    by_key(all, key, |_, _| {})
}

pub(super) fn rollback(parts: Vec<(String, RollbackReport)>) -> RollbackReport {
    let handed_over = parts.iter().map(|(_, part)| part.handed_over).sum();
    let skipped = parts.into_iter().flat_map(|(_, part)| part.skipped);
    let add = |sum: &mut Skipped, part: Skipped| sum.messages += part.messages;
    RollbackReport { handed_over, skipped: by_key(skipped, |skipped| skipped.topic.clone(), add) }
}

pub(super) fn traffic(one: Traffic, other: Traffic) -> Traffic {
    let add = |one: Vec<Total>, other| {
        let key = |total: &Total| (total.group.clone(), total.topic.clone(), total.lane.clone());
        by_key(one.into_iter().chain(other), key, |sum: &mut Total, part: Total| {
            sum.messages += part.messages;
            sum.bytes += part.bytes;
        })
    };
    Traffic {
        uptime_millis: one.uptime_millis.min(other.uptime_millis),
        stored: add(one.stored, other.stored),
        delivered: add(one.delivered, other.delivered),
    }
}
