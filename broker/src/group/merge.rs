//! Merging an ended lane back into normal.
//!
//! Normal has long passed the messages that the lane left unconsumed, and moving its offset back
//! would repeat everything in between. So the broker appends a copy of each of them, in order, and
//! only this group's normal lane is served the copies. When no message is left, the range closes.
//! Later messages with the lane's mark go to normal as they are.
//!
//! A gateway can append nothing. There, normal [goes back](super::upstream) for the messages.

use graymq_commitlog::Entry;

use super::view::View;
use crate::filter::Filter;
use crate::model::{Lane, QueueKey, QueueOffset};

/// How much one step scans and copies at most, since the group serves no pull meanwhile.
const STEP_ENTRIES: u64 = 65_536;
const STEP_COPIES: usize = 1024;
const STEP_BYTES: u64 = 4 * 1024 * 1024;

/// An open range whose claim has ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Merge {
    pub queue: QueueKey,
    pub lane: Lane,
}

#[derive(Clone, Debug)]
pub(crate) enum MergeStep {
    /// Append a copy of each of `messages`, of which there may be none, and then call
    /// [`Group::copied`](super::Group::copied) with `read_until`.
    Copy { messages: Vec<Entry>, read_until: QueueOffset },
    /// The range has closed, or the merge cannot go on at present.
    Done,
}

/// What a merge must do next.
pub(super) enum NextStep {
    Copy { messages: Vec<Entry>, read_until: QueueOffset },
    Close { end: QueueOffset },
    LeaveUnread { end: QueueOffset },
    Stop,
}

/// The merges that can go on now.
pub(super) fn ready(view: View<'_>) -> impl Iterator<Item = Merge> {
    let ranges = view
        .routing
        .offsets
        .iter()
        .flat_map(|(queue, row)| row.open.keys().map(move |lane| (queue, lane)));
    ranges
        .filter(move |(queue, lane)| may_go_on(view, queue, lane))
        .map(|(queue, lane)| Merge { queue: queue.clone(), lane: lane.clone() })
}

/// A client that holds the lane's lock, or the messages of an orderly pop, may still be consuming.
/// The merge waits for it, since copies would overtake those messages.
fn may_go_on(view: View<'_>, queue: &QueueKey, lane: &Lane) -> bool {
    let now = view.cx.now;
    let inflight = || view.routing.offsets.inflight(lane, queue);
    view.cx.can_save
        && !view.routing.claims.has(lane, &queue.topic)
        && view.locks.holder(queue, lane, now.steady).is_none()
        && !inflight().is_some_and(|inflight| inflight.is_blocked(now.movable))
}

pub(super) fn next_step(view: View<'_>, Merge { queue, lane }: &Merge) -> NextStep {
    let Some(range) = view.routing.offsets.open_range(lane, queue) else { return NextStep::Stop };
    if !may_go_on(view, queue, lane) {
        return NextStep::Stop;
    }
    let bounds = view.cx.log.bounds(queue);
    if view.cx.log.is_upstream() {
        return NextStep::LeaveUnread { end: bounds.end };
    }
    let from = range.unread_from().clamp(bounds.start, bounds.end);
    let mut read_until = bounds.end.min(QueueOffset(from.0 + STEP_ENTRIES));

    // The lane's filter no longer counts. Normal's filter decides when it reads the copies.
    let filter = range.lane_filter(lane, Filter::default());
    let mut messages = Vec::new();
    let mut bytes = 0;
    for entry in filter.served(view.cx.log, queue, from..read_until) {
        if range.cursor.has_finished(entry.offset) {
            continue;
        }
        bytes += u64::from(entry.size);
        if messages.len() == STEP_COPIES || (bytes > STEP_BYTES && !messages.is_empty()) {
            read_until = entry.offset;
            break;
        }
        messages.push(entry);
    }
    if messages.is_empty() && read_until == bounds.end {
        // No pull has been past this end, so normal cannot have skipped anything after it.
        NextStep::Close { end: bounds.end }
    } else {
        NextStep::Copy { messages, read_until }
    }
}
