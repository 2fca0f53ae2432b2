//! The decisions of a gateway that need messages which no client has pulled.
//!
//! They are read on a clone of the group. A result counts only if the group has not changed since.

use super::Relay;
use crate::filter::Filter;
use crate::group::effects::Save;
use crate::group::lane_filter::{LaneFilter, LaneRange};
use crate::group::offsets::Gate;
use crate::group::orderly;
use crate::group::queue_offsets::{OpenRange, QueueOffsets};
use crate::group::scan_cache::search;
use crate::group::view::View;
use crate::model::{Lane, QueueKey, QueueOffset};

#[derive(Debug)]
pub(crate) struct LookAhead {
    queue: QueueKey,
    finding: Finding,
}

#[derive(Debug)]
enum Finding {
    /// A lane without members has no message below `until`. Its offset can move there, so that it
    /// does not hold the upstream offset back.
    LaneIsEmpty { lane: Lane, range: OpenRange, until: QueueOffset },
    /// The unread ranges have no message below `until`.
    UnreadIsEmpty { ranges: Vec<LaneRange>, until: QueueOffset },
    /// How far the search has got that an orderly lane waits for.
    Gate { lane: Lane, range: OpenRange, gate: Gate },
}

pub(in crate::group) fn look_ahead(view: View<'_>) -> Vec<LookAhead> {
    let mut results = Vec::new();
    for (queue, row) in view.routing.offsets.iter() {
        let lanes = row.open.iter().filter_map(|(lane, range)| in_lane(view, queue, lane, range));
        let findings = lanes.chain(in_unread_ranges(view, queue, row));
        results.extend(findings.map(|finding| LookAhead { queue: queue.clone(), finding }));
    }
    results
}

fn in_lane(view: View<'_>, queue: &QueueKey, lane: &Lane, range: &OpenRange) -> Option<Finding> {
    let View { routing, members, cx, .. } = view;
    if !members.has_subscriber(lane, &queue.topic)
        && !routing.claims.has_held_pull(lane, &queue.topic)
    {
        let (from, filter) = (range.unread_from(), range.lane_filter(lane, Filter::default()));
        let offsets = from..cx.log.bounds(queue).end.max(from);
        let until = search(cx.log, queue, offsets, |entry| filter.wants(entry, cx.log)).stop;
        return (until > from).then(|| Finding::LaneIsEmpty {
            lane: lane.clone(),
            range: range.clone(),
            until,
        });
    }
    let is_waiting =
        matches!(routing.offsets.gate(lane, queue), Gate::Searching(_) | Gate::Waiting(_));
    is_waiting.then(|| {
        let gate = orderly::search(routing, members, lane, queue, range, cx);
        Finding::Gate { lane: lane.clone(), range: range.clone(), gate }
    })
}

fn unread_ranges(row: &QueueOffsets) -> Vec<LaneRange> {
    row.unread_ranges().map(|(_, range)| range).collect()
}

fn in_unread_ranges(view: View<'_>, queue: &QueueKey, row: &QueueOffsets) -> Option<Finding> {
    let (span, log) = (row.unread_span()?, view.cx.log);
    let ranges = unread_ranges(row);
    let filters =
        Vec::from_iter(ranges.iter().map(|it| LaneFilter::lane(it.clone(), Filter::default())));
    let is_left = |entry: &_| filters.iter().any(|filter| filter.wants(entry, log));
    let until = search(log, queue, span.clone(), is_left).stop;
    (until > span.start).then_some(Finding::UnreadIsEmpty { ranges, until })
}

pub(super) fn take(relay: &mut Relay<'_>, LookAhead { queue, finding }: LookAhead) {
    let offsets = &mut relay.routing.offsets;
    let Some(row) = offsets.get(&queue) else { return };
    match finding {
        Finding::LaneIsEmpty { lane, range, until } if row.open.get(&lane) == Some(&range) => {
            if let Some(cursor) = offsets.table().change(&queue, Save::Later).cursor_mut(&lane) {
                cursor.committed = Some(until);
            }
        }
        Finding::UnreadIsEmpty { ranges, until } if unread_ranges(row) == ranges => {
            relay.finish_unread_below(&queue, until);
        }
        Finding::Gate { lane, range, gate } => {
            let is_same =
                |now: &OpenRange| (now.start, &now.sharing) == (range.start, &range.sharing);
            let has_unread = row.unread_span().is_some();
            if row.open.get(&lane).is_some_and(is_same) && !has_unread {
                relay.effects.wake_pulls |= matches!(gate, Gate::Open);
                offsets.set_gate(&lane, &queue, gate);
            }
        }
        Finding::LaneIsEmpty { .. } | Finding::UnreadIsEmpty { .. } => {}
    }
}
