//! The stored row of one queue: each lane's offset, and the ranges that divide the queue's marked
//! messages between normal and their lanes.
//!
//! A lane's ranges never overlap, and only its last range can be open. No range starts below the
//! offset that normal had been sent when it opened. So a marked message belongs either to its lane
//! or to normal, and never to both. The same holds for each message of a range that a release shares.

use std::collections::BTreeMap;
use std::iter;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::inflight::PopInflight;
use super::lane_filter::{LaneFilter, LaneRange, OPEN_END};
use super::release::Sharing;
use crate::filter::Filter;
use crate::model::{Lane, QueueOffset};

/// How far one lane has got on one queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Cursor {
    /// The next offset to consume, as the lane last said.
    pub committed: Option<QueueOffset>,
    /// An operator has set `committed` and no pull has been told yet. Until then, commits come
    /// from clients that still hold the old offset.
    pub reset_pending: bool,
    /// If the lane pops, how far it has got beyond `committed`.
    #[serde(rename = "window", skip_serializing_if = "Option::is_none")]
    pub inflight: Option<PopInflight>,
}

impl Cursor {
    fn at(offset: QueueOffset) -> Cursor {
        Cursor { committed: Some(offset), ..Cursor::default() }
    }

    /// Whether the lane has committed or acknowledged the message at `offset`.
    pub fn has_finished(&self, offset: QueueOffset) -> bool {
        self.committed > Some(offset)
            || self.inflight.as_ref().is_some_and(|inflight| inflight.has_finished(offset))
    }

    /// One past the furthest offset that the lane has committed or popped.
    pub fn reached(&self) -> Option<QueueOffset> {
        self.committed.max(self.inflight.as_ref().map(|inflight| inflight.end))
    }

    fn clamp_to(&mut self, queue_end: QueueOffset) {
        self.committed = self.committed.map(|committed| committed.min(queue_end));
        if let Some(inflight) = &mut self.inflight {
            inflight.confine_to(QueueOffset(0)..queue_end);
        }
    }

    fn reset_to(&mut self, offset: QueueOffset) {
        *self = Cursor { reset_pending: true, ..Cursor::at(offset) };
    }
}

/// The range in which a lane is being served, or merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenRange {
    pub start: QueueOffset,
    pub cursor: Cursor,
    /// One past the last offset at which normal can have a message with this lane's mark. It is
    /// the range's start, or the end of the copies that a merge has made.
    pub normal_has_marks_until: QueueOffset,
    /// Present if the lane is, or was, the canary of a release.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sharing: Option<Arc<Sharing>>,
}

impl OpenRange {
    fn messages(&self, lane: &Lane) -> LaneRange {
        LaneRange::new(lane, self.start..OPEN_END, self.sharing.clone())
    }

    pub fn lane_filter(&self, lane: &Lane, filter: Filter) -> LaneFilter {
        LaneFilter::lane(self.messages(lane), filter)
    }

    /// The first offset that the lane has not finished with.
    pub fn unread_from(&self) -> QueueOffset {
        self.cursor.committed.map_or(self.start, |committed| committed.max(self.start))
    }
}

/// A range whose lane has ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ClosedRange {
    start: QueueOffset,
    end: QueueOffset,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    sharing: Option<Arc<Sharing>>,
}

impl ClosedRange {
    fn messages(&self, lane: &Lane) -> LaneRange {
        LaneRange::new(lane, self.start..self.end, self.sharing.clone())
    }
}

/// The stored row of one queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct QueueOffsets {
    pub(super) normal: Cursor,
    /// A split chose normal's offset, and normal has not used the queue since.
    pub(super) pinned: bool,
    /// The latest reset was an offline one, which a tool makes by committing.
    pub(super) reset_offline: bool,
    pub(super) open: BTreeMap<Lane, OpenRange>,
    /// Oldest first. Normal must skip these for as long as it can seek back into them.
    closed: Vec<(Lane, ClosedRange)>,
    /// In a gateway, what ended lanes have left unconsumed. Normal goes back for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    unread: Vec<(Lane, ClosedRange)>,
    /// Present while a gateway writes the upstream broker's offset, and passes no commit on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) upstream: Option<UpstreamOffset>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct UpstreamOffset {
    /// What the upstream broker had when it was last read or written.
    pub seen: Option<QueueOffset>,
}

impl QueueOffsets {
    pub(super) fn has_ranges(&self) -> bool {
        !self.open.is_empty() || !self.closed.is_empty() || !self.unread.is_empty()
    }

    /// Whether normal has an offset that it chose itself.
    pub(super) fn was_read_by_normal(&self) -> bool {
        self.normal.committed.is_some() && !self.pinned
    }

    /// A lane's cursor. Only normal has one without an open range.
    pub(super) fn cursor(&self, lane: &Lane) -> Option<&Cursor> {
        if lane.is_normal() {
            Some(&self.normal)
        } else {
            self.open.get(lane).map(|range| &range.cursor)
        }
    }

    pub(super) fn cursor_mut(&mut self, lane: &Lane) -> Option<&mut Cursor> {
        if lane.is_normal() {
            Some(&mut self.normal)
        } else {
            self.open.get_mut(lane).map(|range| &mut range.cursor)
        }
    }

    /// Every cursor with its lane. Normal's is the last.
    fn cursors(&self) -> impl Iterator<Item = (&Lane, &Cursor)> {
        let others = self.open.iter().map(|(lane, range)| (lane, &range.cursor));
        others.chain(iter::once((&Lane::NORMAL, &self.normal)))
    }

    /// The lanes that have an offset here.
    pub(super) fn lanes(&self) -> impl Iterator<Item = &Lane> {
        self.cursors().filter(|(_, cursor)| cursor.committed.is_some()).map(|(lane, _)| lane)
    }

    /// The lanes that pop, with their unacknowledged messages.
    pub(super) fn inflights(&self) -> impl Iterator<Item = (&Lane, &PopInflight)> {
        self.cursors().filter_map(|(lane, cursor)| Some((lane, cursor.inflight.as_ref()?)))
    }

    /// Every range that ends after `offset`, closed or open, with its lane.
    pub(super) fn ranges_from(
        &self,
        offset: QueueOffset,
    ) -> impl Iterator<Item = (&Lane, LaneRange)> {
        let closed = self.closed.iter().filter(move |(_, range)| range.end > offset);
        let closed = closed.map(|(lane, range)| (lane, range.messages(lane)));
        closed.chain(self.open.iter().map(|(lane, range)| (lane, range.messages(lane))))
    }

    /// Opens a range for `lane` just past everything that normal may have seen, so that a split
    /// repeats nothing. `normal_sent` is how far normal's pulls have been answered.
    ///
    /// A group that is new to the queue is pinned at `pin` in both lanes. Otherwise normal would
    /// choose its start much later, at a promotion, and skip what arrived during the release.
    pub(super) fn split(
        &mut self,
        lane: &Lane,
        normal_sent: Option<QueueOffset>,
        pin: QueueOffset,
        queue_end: QueueOffset,
    ) {
        let normal_reached = self.normal.reached().max(normal_sent);
        if normal_reached.is_none() {
            self.normal.committed = Some(pin);
            self.pinned = true;
        }
        let own_ranges = self.closed.iter().chain(&self.unread).filter(|(ended, _)| ended == lane);
        let last_end = own_ranges.map(|(_, range)| range.end).max().unwrap_or_default();
        let start = normal_reached.unwrap_or(pin).max(last_end).min(queue_end);
        let cursor = Cursor::at(start);
        let range = OpenRange { start, cursor, normal_has_marks_until: start, sharing: None };
        self.open.insert(lane.clone(), range);
    }

    /// Closes the lane's range. Messages with its mark from `end` on belong to normal.
    pub(super) fn close(&mut self, lane: &Lane, end: QueueOffset) {
        if let Some(OpenRange { start, sharing, .. }) = self.open.remove(lane)
            && start < end
        {
            self.closed.push((lane.clone(), ClosedRange { start, end, sharing }));
        }
    }

    /// Closes the lane's range at its first unconsumed offset. The rest of it, up to `queue_end`, is
    /// an unread range.
    pub(super) fn close_at_first_unread(&mut self, lane: &Lane, queue_end: QueueOffset) {
        let Some(range) = self.open.get(lane) else { return };
        let start = range.unread_from().min(queue_end);
        if start < queue_end {
            let sharing = range.sharing.clone();
            self.unread.push((lane.clone(), ClosedRange { start, end: queue_end, sharing }));
        }
        self.close(lane, start);
    }

    pub(super) fn unread_ranges(&self) -> impl Iterator<Item = (&Lane, LaneRange)> {
        self.unread.iter().map(|(lane, range)| (lane, range.messages(lane)))
    }

    /// From the start of the first unread range to the end of the last.
    pub(super) fn unread_span(&self) -> Option<Range<QueueOffset>> {
        let ranges = || self.unread.iter().map(|(_, range)| range);
        Some(ranges().map(|range| range.start).min()?..ranges().map(|range| range.end).max()?)
    }

    /// Records that no message of an unread range is left below `offset`.
    pub(super) fn finish_unread_below(&mut self, offset: QueueOffset) {
        self.unread.retain_mut(|(_, range)| {
            range.start = range.start.max(offset);
            range.start < range.end
        });
    }

    /// The offset below which every lane has consumed all that is for it.
    pub(super) fn lowest_committed(&self) -> Option<QueueOffset> {
        let lanes = self.open.values().map(OpenRange::unread_from);
        let unread = self.unread_span().map(|span| span.start);
        Some(lanes.chain(unread).fold(self.normal.committed?, QueueOffset::min))
    }

    /// Whether anything but normal's offset decides [`Self::lowest_committed`], or soon will.
    pub fn has_several_offsets(&self) -> bool {
        !self.open.is_empty() || !self.unread.is_empty() || self.normal.reset_pending
    }

    /// Moves every lane to `offset`. The closed ranges are deleted, because only normal is left to
    /// replay their messages.
    pub(super) fn reset(&mut self, offset: QueueOffset, offline: bool) {
        self.normal.reset_to(offset);
        self.pinned = false;
        self.reset_offline = offline;
        self.closed.clear();
        self.unread.clear();
        for range in self.open.values_mut() {
            range.cursor.reset_to(offset);
        }
    }

    /// The row for a queue that has been emptied and now begins at `start`. Only the lanes that
    /// `has_claim` chooses keep a range.
    pub(super) fn emptied(&self, start: QueueOffset, has_claim: impl Fn(&Lane) -> bool) -> Self {
        let mut row = QueueOffsets { pinned: self.pinned, ..QueueOffsets::default() };
        row.normal.committed = self.normal.committed.map(|_| start);
        for lane in self.open.keys().filter(|lane| has_claim(lane)) {
            row.split(lane, None, start, start);
        }
        row
    }

    pub(super) fn has_range_below(&self, queue_start: QueueOffset) -> bool {
        self.closed.iter().any(|(_, range)| range.end <= queue_start)
    }

    /// Drops the closed ranges whose messages retention has dropped.
    pub(super) fn forget_ranges_below(&mut self, queue_start: QueueOffset) {
        self.closed.retain(|(_, range)| range.end > queue_start);
    }

    /// Lowers every offset that lies past the queue's end. A power cut can lose the end of the
    /// log. New messages then get those offsets again, and must not be skipped.
    pub(super) fn clamp_to(&mut self, queue_end: QueueOffset) {
        self.normal.clamp_to(queue_end);
        for range in self.open.values_mut() {
            range.cursor.clamp_to(queue_end);
            range.start = range.start.min(queue_end);
            range.normal_has_marks_until = range.normal_has_marks_until.min(queue_end);
            if let Some(sharing) = &mut range.sharing {
                Arc::make_mut(sharing).clamp_to(queue_end);
            }
        }
        for ranges in [&mut self.closed, &mut self.unread] {
            ranges.retain_mut(|(_, range)| {
                range.end = range.end.min(queue_end);
                range.start < range.end
            });
        }
    }
}
