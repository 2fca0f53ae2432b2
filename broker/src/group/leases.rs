//! How a popped message's lease ends: it is acknowledged, renewed, or runs out and is retried.

use std::time::Duration;

use super::context::Context;
use super::effects::{Effects, Save};
use super::inflight::{Lease, PopInflight, Renewal};
use super::members::ConsumeFrom;
use super::routing::Routing;
use crate::model::{Lane, QueueKey, QueueOffset, SessionId, Timestamp, TopicName};

/// How many messages one step retries at most, since the group serves nobody meanwhile.
pub(super) const STEP_RETRIES: usize = 256;
/// The longest that a member may hold a message, as on Apache's proxy.
const MAX_HOLD: Duration = Duration::from_hours(3);
/// How long a message stays invisible after its holder has gone. Its last acknowledgements may
/// still be on their way.
pub(super) const AFTER_HOLD: Duration = Duration::from_secs(1);

/// How a receipt names a lease. It names no lane, since its holder may have changed lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaseId {
    pub offset: QueueOffset,
    pub since: Timestamp,
}

/// Names a lane and a queue where leases have run out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ExpiredLeases {
    pub queue: QueueKey,
    pub lane: Lane,
    /// The topic that was popped: the queue's own, unless that is a retry topic.
    pub topic: TopicName,
}

/// The lease `id` and its lane, unless it has ended.
pub(super) fn find(routing: &Routing, queue: &QueueKey, id: LeaseId) -> Option<(Lane, Lease)> {
    routing.offsets.get(queue)?.inflights().find_map(|(lane, inflight)| {
        let lease = inflight.lease(id.offset).filter(|lease| lease.since == id.since)?;
        Some((lane.clone(), lease))
    })
}

/// Changes the leases of the lane that has the lease `id`. A lease that has ended stays ended.
fn change(
    routing: &mut Routing,
    queue: &QueueKey,
    id: LeaseId,
    save: Save,
    effects: &mut Effects,
    change: impl FnOnce(&mut PopInflight, Lease),
) {
    let Some((lane, lease)) = find(routing, queue, id) else { return };
    let offsets = &mut routing.offsets;
    offsets.change_inflight(&lane, queue, save, effects, |inflight| change(inflight, lease));
    // A merge may be waiting for this lease.
    if !routing.consumes(&lane, &queue.topic) {
        effects.deadline.at_once();
    }
}

pub(super) fn acknowledge(
    routing: &mut Routing,
    queue: &QueueKey,
    id: LeaseId,
    effects: &mut Effects,
) {
    change(routing, queue, id, Save::Later, effects, |inflight, _| inflight.finish(id.offset));
}

/// Gives a lease new times.
pub(super) fn renew(
    routing: &mut Routing,
    queue: &QueueKey,
    id: LeaseId,
    Renewal { since, invisible, put_back }: Renewal,
    now: Timestamp,
    effects: &mut Effects,
) {
    change(routing, queue, id, Save::Later, effects, |inflight, lease| {
        let until = now + invisible;
        inflight.grant(
            id.offset,
            Lease { since, until, put_back, holder: None, is_renewed: true, ..lease },
        );
    });
}

/// Lets the `limit` soonest of the renewed leases run out now, and tells how many there were.
pub(super) fn hasten_renewed(
    routing: &mut Routing,
    limit: usize,
    now: Timestamp,
    effects: &mut Effects,
) -> usize {
    let mut chosen = Vec::new();
    for (queue, row) in routing.offsets.iter() {
        let leases = row.inflights().flat_map(|(_, inflight)| inflight.leases());
        let renewed = leases.filter(|(_, lease)| lease.is_renewed);
        chosen.extend(renewed.map(|(offset, lease)| (queue.clone(), offset, lease)));
    }
    chosen.sort_by_key(|(_, _, lease)| lease.until);
    chosen.truncate(limit);
    for (queue, offset, Lease { since, .. }) in &chosen {
        let id = LeaseId { offset: *offset, since: *since };
        change(routing, queue, id, Save::Later, effects, |inflight, lease| {
            inflight.grant(id.offset, Lease { until: now, is_renewed: false, ..lease });
        });
    }
    chosen.len()
}

/// Ends the lease of a message whose dead letter has been appended to the log.
pub(super) fn give_up(routing: &mut Routing, queue: &QueueKey, id: LeaseId, effects: &mut Effects) {
    change(routing, queue, id, Save::AfterFlush, effects, |inflight, _| inflight.finish(id.offset));
}

/// Lets the leases that a member holds run out `after` from now.
pub(super) fn release_held_by(
    routing: &mut Routing,
    session: SessionId,
    after: Duration,
    effects: &mut Effects,
    cx: &Context<'_>,
) {
    let of_session = |inflight: &PopInflight| {
        inflight.leases().filter(|(_, lease)| lease.holder == Some(session)).collect()
    };
    release(routing, of_session, after, effects, cx);
}

/// Lets the leases run out that have been held for too long.
pub(super) fn release_overdue(routing: &mut Routing, effects: &mut Effects, cx: &Context<'_>) {
    // Messages are leased in the order of their queue, so the oldest holds come first.
    let overdue = |inflight: &PopInflight| {
        let held = inflight.leases().filter(|(_, lease)| lease.holder.is_some());
        held.take_while(|(_, lease)| lease.since + MAX_HOLD <= cx.now.wall).collect()
    };
    release(routing, overdue, AFTER_HOLD, effects, cx);
}

fn release(
    routing: &mut Routing,
    choose: impl Fn(&PopInflight) -> Vec<(QueueOffset, Lease)>,
    after: Duration,
    effects: &mut Effects,
    cx: &Context<'_>,
) {
    let mut chosen = Vec::new();
    for (queue, row) in routing.offsets.iter() {
        let leases = row.inflights().flat_map(|(_, inflight)| choose(inflight));
        chosen.extend(leases.map(|(offset, lease)| (queue.clone(), offset, lease.since)));
    }
    for (queue, offset, since) in chosen {
        let renewal = Renewal { since, invisible: after, put_back: false };
        renew(routing, &queue, LeaseId { offset, since }, renewal, cx.now.movable, effects);
    }
}

fn is_due(inflight: &PopInflight, now: Timestamp) -> bool {
    inflight.due().is_some_and(|due| due <= now)
}

/// Whether the leases of some orderly pop have run out, so that the next pop may have them.
pub(super) fn any_orderly_expired(routing: &Routing, now: Timestamp) -> bool {
    let mut inflights = routing.offsets.iter().flat_map(|(_, row)| row.inflights());
    inflights.any(|(_, inflight)| inflight.ordered && is_due(inflight, now))
}

/// Whether expired leases lead to retries. Those of an orderly pop are served again in place, and
/// those of a lane without a claim are left to its merge.
fn are_retried(routing: &Routing, lane: &Lane, queue: &QueueKey, inflight: &PopInflight) -> bool {
    !inflight.ordered && routing.consumes(lane, &queue.topic)
}

/// The lanes and queues that have messages to retry.
pub(super) fn expired(routing: &Routing, now: Timestamp) -> Vec<ExpiredLeases> {
    let mut expired = Vec::new();
    for (queue, row) in routing.offsets.iter() {
        for (lane, inflight) in row.inflights() {
            if is_due(inflight, now) && are_retried(routing, lane, queue, inflight) {
                let topic = routing.group.popped_topic(&queue.topic).unwrap_or(queue.topic.clone());
                expired.push(ExpiredLeases { queue: queue.clone(), lane: lane.clone(), topic });
            }
        }
    }
    expired
}

/// Prepares `retry_topic`, and returns the leases that one step is to retry there.
pub(super) fn begin_retries(
    routing: &mut Routing,
    ExpiredLeases { queue, lane, .. }: &ExpiredLeases,
    retry_topic: &TopicName,
    cx: &Context<'_>,
) -> Vec<(QueueOffset, Lease)> {
    // The retry topic may be new. Its messages must count as lag before anyone pops it.
    routing.complete_claims(retry_topic, ConsumeFrom::First, cx);
    let retries = QueueKey::new(retry_topic, 0);
    routing.offsets.start_normal_at(&retries, cx.log.first_offset(&retries));
    match routing.offsets.inflight(lane, queue) {
        Some(inflight) if are_retried(routing, lane, queue, inflight) => {
            inflight.expired(cx.now.movable).take(STEP_RETRIES).collect()
        }
        _ => Vec::new(),
    }
}

/// Ends the lease of a message whose retry has been appended to the log.
pub(super) fn finish_retry(
    routing: &mut Routing,
    ExpiredLeases { queue, lane, .. }: &ExpiredLeases,
    offset: QueueOffset,
    effects: &mut Effects,
) {
    let finish = |inflight: &mut PopInflight| inflight.finish(offset);
    routing.offsets.change_inflight(lane, queue, Save::AfterFlush, effects, finish);
    // A pop that was held before the retry topic existed is not watching that topic.
    effects.wake_pulls = true;
}
