//! How a popped message's lease ends: it is acknowledged, renewed, or runs out and is retried.

use super::context::Context;
use super::effects::{Effects, Save};
use super::inflight::{Lease, PopInflight, Renewal};
use super::members::ConsumeFrom;
use super::routing::Routing;
use crate::model::{Lane, QueueKey, QueueOffset, Timestamp, TopicName};

/// How many messages one step retries at most, since the group serves nobody meanwhile.
pub(super) const STEP_RETRIES: usize = 256;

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

/// Changes the leases of the lane that has the lease `id`. A lease that has ended stays ended.
fn change(
    routing: &mut Routing,
    queue: &QueueKey,
    id: LeaseId,
    effects: &mut Effects,
    change: impl FnOnce(&mut PopInflight, Lease),
) {
    let Some(row) = routing.offsets.get(queue) else { return };
    let found = row.inflights().find_map(|(lane, inflight)| {
        let lease = inflight.lease(id.offset).filter(|lease| lease.since == id.since)?;
        Some((lane.clone(), lease))
    });
    let Some((lane, lease)) = found else { return };
    let offsets = &mut routing.offsets;
    offsets.change_inflight(&lane, queue, Save::Later, effects, |inflight| change(inflight, lease));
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
    change(routing, queue, id, effects, |inflight, _| inflight.finish(id.offset));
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
    change(routing, queue, id, effects, |inflight, lease| {
        inflight.grant(id.offset, Lease { since, until: now + invisible, put_back, ..lease });
    });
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
