//! Whether a lane may be served on a queue. An orderly lane must not overtake normal.

use graymq_commitlog::Entry;

use super::context::Context;
use super::lane_filter::EntryLabel;
use super::members::Members;
use super::offsets::Gate;
use super::queue_offsets::OpenRange;
use super::routing::Routing;
use super::scan_cache::{self, EmptyScan, Search};
use crate::model::{Lane, QueueKey};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Granted,
    /// The request may be held. A change in the group wakes it.
    Denied,
    /// The search stopped at its limit. The request must run again at once.
    Undecided,
}

pub(super) fn check(
    routing: &mut Routing,
    members: &Members,
    lane: &Lane,
    queue: &QueueKey,
    cx: &Context<'_>,
) -> Access {
    if lane.is_normal() || routing.header.is_broadcasting() {
        return Access::Granted;
    }
    let Some(range) = routing.offsets.open_range(lane, queue) else { return Access::Denied };
    if !routing.claims.has(lane, &queue.topic) {
        return Access::Denied;
    }
    let is_orderly = routing.claims.is_orderly(lane, &queue.topic)
        || range.sharing.as_ref().is_some_and(|sharing| sharing.is_orderly());
    if !is_orderly || matches!(routing.offsets.gate(lane, queue), Gate::Open) {
        return Access::Granted;
    }
    let gate = search(routing, members, lane, queue, range, cx);
    let access = match gate {
        Gate::Open => Access::Granted,
        Gate::Waiting(_) => Access::Denied,
        Gate::Unchecked | Gate::Searching(_) => Access::Undecided,
    };
    routing.offsets.set_gate(lane, queue, gate);
    access
}

/// Searches for a message or copy marked `lane` that normal has yet to consume. In a release, any
/// message before the last step counts, since its key may have moved to the canary.
///
/// It goes on where the last search stopped, and looks at no more entries than a pull does.
pub(super) fn search(
    routing: &Routing,
    members: &Members,
    lane: &Lane,
    queue: &QueueKey,
    range: &OpenRange,
    cx: &Context<'_>,
) -> Gate {
    if routing.normal_ignores(members, &queue.topic) {
        return Gate::Open;
    }
    let uncommitted = routing.offsets.uncommitted(&Lane::NORMAL, queue, cx.log);
    let filter = routing.filter_of(members, &Lane::NORMAL, &queue.topic);
    let Some(filter) = routing.lane_filter(&Lane::NORMAL, queue, uncommitted.start, filter, cx)
    else {
        return Gate::Open;
    };
    let from = match routing.offsets.gate(lane, queue) {
        Gate::Searching(scan) | Gate::Waiting(scan) => scan.skip(&filter, uncommitted.start),
        Gate::Unchecked | Gate::Open => uncommitted.start,
    };
    let last_step = range.sharing.as_ref().and_then(|sharing| sharing.last_step());
    let end = uncommitted.end.min(range.normal_has_marks_until.max(last_step.unwrap_or_default()));
    if routing.offsets.get(queue).is_some_and(|row| row.unread_span().is_some()) {
        return Gate::Waiting(EmptyScan { filter, offsets: from..from });
    } else if from >= end {
        return Gate::Open;
    }
    let stop = filter.scan_end(from..end);

    let mark = EntryLabel::marked(lane);
    let normal = routing.offsets.cursor(&Lane::NORMAL, queue);
    let must_come_first = |entry: &Entry| {
        (last_step.is_some() || EntryLabel::from(entry.label).has_mark_of(mark))
            && !normal.is_some_and(|cursor| cursor.has_finished(entry.offset))
            && filter.wants(entry, cx.log)
    };
    let Search { stop, has_found } = scan_cache::search(cx.log, queue, from..stop, must_come_first);
    let scan = EmptyScan { filter, offsets: uncommitted.start..stop };
    match has_found {
        true => Gate::Waiting(scan),
        false if stop < end => Gate::Searching(scan),
        false => Gate::Open,
    }
}
