//! What time alone changes in a group, and when it next does so.

use std::time::Duration;

use super::effects::Deadline;
use super::release::{Watch, progress};
use super::view::{ClaimState, View};
use super::{merge, unread_retries};
use crate::model::{Lane, Timestamp, TopicName};

/// How often a group with lanes checks whether saving works again.
const SAVE_RETRY: Duration = Duration::from_secs(1);

/// The claims that nothing keeps any more.
pub(super) fn lapsed_claims(view: View<'_>) -> Vec<(Lane, TopicName)> {
    let claims = view.routing.claims.iter();
    claims
        .filter(|(topic, lane, claim)| view.claim_state(lane, topic, claim) == ClaimState::Lapsed)
        .map(|(topic, lane, _)| (lane.clone(), topic.clone()))
        .collect()
}

/// The broadcast lanes that have no member, each with the movable time at which it lapses.
fn unused_broadcast_lanes(view: View<'_>) -> impl Iterator<Item = (&Lane, Timestamp)> {
    let header = &view.routing.header;
    let unused = header.broadcast_lanes().filter(move |lane| !view.members.has_members(lane));
    unused.map(move |lane| (lane, header.last_used(lane) + view.cx.timing.grace))
}

pub(super) fn lapsed_broadcast_lanes(view: View<'_>) -> Vec<Lane> {
    let lapsed = unused_broadcast_lanes(view).filter(|(_, ends)| *ends <= view.cx.now.movable);
    lapsed.map(|(lane, _)| lane.clone()).collect()
}

/// When the group next needs a tick. `last_tick` is in movable time.
pub(super) fn next(view: View<'_>, watch: &Watch, last_tick: Timestamp) -> Deadline {
    let View { members, locks, callers, routing, cx, .. } = view;
    let mut deadline = Deadline::default();
    let expiries = [
        members.next_expiry(cx.timing.member_expiry),
        locks.next_expiry(),
        callers.next_tick(members, locks, cx),
        routing.claims.next_expiry(),
    ];
    for expiry in expiries.into_iter().flatten() {
        deadline.by_steady(expiry);
    }
    add_leases(view, last_tick, &mut deadline);
    if cx.can_save {
        add_lanes(view, &mut deadline);
        progress::add_deadlines(routing, members, watch, &mut deadline, cx);
    } else if view.all_lanes().iter().any(|lane| !lane.is_normal())
        || routing.header.release().is_some()
        || progress::is_behind(routing, cx)
    {
        deadline.by_steady(cx.now.steady + SAVE_RETRY);
    }
    deadline
}

fn add_leases(view: View<'_>, last_tick: Timestamp, deadline: &mut Deadline) {
    for (queue, row) in view.routing.offsets.iter() {
        for (lane, inflight) in row.inflights() {
            let Some(due) = inflight.due() else { continue };
            // An ordered lease is not retried. It needs only one tick, which wakes the held pops.
            let needs_tick = if inflight.ordered {
                due > last_tick
            } else {
                view.routing.consumes(lane, &queue.topic)
            };
            if needs_tick {
                deadline.by_movable(due);
            }
        }
    }
}

/// Adds the lapses of claims, and the copying that can go on.
fn add_lanes(view: View<'_>, deadline: &mut Deadline) {
    for (topic, lane, claim) in view.routing.claims.iter() {
        match view.claim_state(lane, topic, claim) {
            ClaimState::Grace { left } if !view.is_strict(lane) => {
                deadline.by_movable(view.cx.now.movable + left);
            }
            ClaimState::Lapsed => deadline.at_once(),
            // Only a call can change any other state, and that call asks for a tick.
            _ => {}
        }
    }
    for (_, ends) in unused_broadcast_lanes(view) {
        deadline.by_movable(ends);
    }
    if merge::ready(view).next().is_some() || !unread_retries::queues(view).is_empty() {
        deadline.at_once();
    }
}
