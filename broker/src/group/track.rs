//! One group's progress on one queue: each lane's offset, and the ranges that divide the queue's
//! marked messages between normal and their lanes.
//!
//! A lane's ranges never overlap, only its last can be open, and none starts below what normal had
//! been sent when it opened. So every marked message is one lane's or normal's, never both.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::audience::{LaneFilter, OPEN_END, Share};
use super::window::Window;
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
    /// One past the furthest offset that a pull has been answered with since the broker started.
    #[serde(skip)]
    pub sent: Option<QueueOffset>,
    /// If the lane pops, how far it has got beyond `committed`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub window: Option<Window>,
}

impl Cursor {
    fn at(offset: QueueOffset) -> Cursor {
        Cursor { committed: Some(offset), ..Cursor::default() }
    }

    /// Whether the lane has committed or acknowledged the message at `offset`.
    pub fn has_finished(&self, offset: QueueOffset) -> bool {
        self.committed > Some(offset)
            || self.window.as_ref().is_some_and(|window| window.has_finished(offset))
    }

    /// One past the furthest offset that the lane is known to have been served.
    pub fn reached(&self) -> Option<QueueOffset> {
        self.committed.max(self.sent).max(self.window.as_ref().map(|window| window.end))
    }

    fn clamp_to(&mut self, queue_end: QueueOffset) {
        self.committed = self.committed.map(|committed| committed.min(queue_end));
        self.window.iter_mut().for_each(|window| window.confine_to(QueueOffset(0)..queue_end));
    }

    fn reset_to(&mut self, offset: QueueOffset) {
        *self = Cursor { reset_pending: true, ..Cursor::at(offset) };
    }
}

/// Whether an orderly lane may start, or would overtake messages with its mark that normal holds.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Gate {
    #[default]
    Unchecked,
    Waiting,
    Open,
}

/// The range in which a lane is being served, or merged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenRange {
    pub start: QueueOffset,
    pub cursor: Cursor,
    /// One past the last offset at which normal can have a message with this lane's mark: the
    /// range's start, or the end of the copies of a merge that a new claim stopped.
    pub normal_has_marks_until: QueueOffset,
    #[serde(skip)]
    pub gate: Gate,
}

impl OpenRange {
    pub fn audience(&self, lane: &Lane, filter: Filter) -> LaneFilter {
        LaneFilter::lane(Share::new(lane, self.start..OPEN_END), filter)
    }

    /// The first offset that the lane has not finished with.
    pub fn unread_from(&self) -> QueueOffset {
        self.cursor.committed.map_or(self.start, |committed| committed.max(self.start))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Track {
    pub normal: Cursor,
    /// A split chose normal's offset, and normal has not used the queue since.
    pub pinned: bool,
    /// The latest reset was made of a tool's commit, as an offline one is.
    pub reset_offline: bool,
    pub open: BTreeMap<Lane, OpenRange>,
    /// Oldest first. Normal must skip these for as long as it can seek back into them.
    closed: Vec<(Lane, Range<QueueOffset>)>,
}

impl Track {
    pub fn has_ranges(&self) -> bool {
        !self.open.is_empty() || !self.closed.is_empty()
    }

    /// Whether an orderly lane is waiting for normal to get on.
    pub fn has_waiting_lane(&self) -> bool {
        self.open.values().any(|range| range.gate == Gate::Waiting)
    }

    /// A lane's cursor. Only normal has one without an open range.
    pub fn cursor(&self, lane: &Lane) -> Option<&Cursor> {
        if lane.is_normal() {
            Some(&self.normal)
        } else {
            self.open.get(lane).map(|range| &range.cursor)
        }
    }

    pub fn cursor_mut(&mut self, lane: &Lane) -> Option<&mut Cursor> {
        if lane.is_normal() {
            Some(&mut self.normal)
        } else {
            self.open.get_mut(lane).map(|range| &mut range.cursor)
        }
    }

    /// The lanes that pop, with their windows.
    pub fn windows(&self) -> impl Iterator<Item = (&Lane, &Window)> {
        let cursors = self.open.iter().map(|(lane, range)| (lane, &range.cursor));
        let cursors = cursors.chain([(&Lane::NORMAL, &self.normal)]);
        cursors.filter_map(|(lane, cursor)| Some((lane, cursor.window.as_ref()?)))
    }

    /// Every range, closed or open, with its lane.
    pub fn ranges(&self) -> impl Iterator<Item = (&Lane, Range<QueueOffset>)> {
        let closed = self.closed.iter().map(|(lane, offsets)| (lane, offsets.clone()));
        closed.chain(self.open.iter().map(|(lane, range)| (lane, range.start..OPEN_END)))
    }

    /// What normal must skip when it reads on from `offset`.
    pub fn withheld_from(&self, offset: QueueOffset) -> Vec<Share> {
        let ahead = self.ranges().filter(|(_, offsets)| offsets.end > offset);
        ahead.map(|(lane, offsets)| Share::new(lane, offsets)).collect()
    }

    /// Opens a range for `lane` just past everything that normal may have seen, so that a split
    /// repeats nothing. A range that was being merged simply stays open.
    ///
    /// A group that is new to the queue is pinned at `pin` in both lanes. Otherwise normal would
    /// choose its start much later, at a promotion, and skip what arrived during the release.
    pub fn split(&mut self, lane: &Lane, pin: QueueOffset, queue_end: QueueOffset) {
        if let Some(range) = self.open.get_mut(lane) {
            range.gate = Gate::Unchecked;
            return;
        }
        let normal_reached = self.normal.reached().unwrap_or_else(|| {
            self.normal.committed = Some(pin);
            self.pinned = true;
            pin
        });
        let last_end = self
            .ranges()
            .filter(|(closed, _)| *closed == lane)
            .map(|(_, offsets)| offsets.end)
            .max();
        let start = normal_reached.max(last_end.unwrap_or_default()).min(queue_end);
        let range = OpenRange {
            start,
            cursor: Cursor::at(start),
            normal_has_marks_until: start,
            gate: Gate::Unchecked,
        };
        self.open.insert(lane.clone(), range);
    }

    /// Closes the lane's range. Its marks from `end` on are normal's.
    pub fn close(&mut self, lane: &Lane, end: QueueOffset) {
        if let Some(range) = self.open.remove(lane).filter(|range| range.start < end) {
            self.closed.push((lane.clone(), range.start..end));
        }
    }

    /// Moves every lane to `offset`. Closed ranges go, because nobody else could replay their
    /// messages.
    pub fn reset(&mut self, offset: QueueOffset) {
        self.normal.reset_to(offset);
        (self.pinned, self.reset_offline) = (false, false);
        self.closed.clear();
        for range in self.open.values_mut() {
            range.cursor.reset_to(offset);
            range.gate = Gate::Unchecked;
        }
    }

    /// Gives the choice of a start back to normal, if it never used the one that a split made.
    pub fn unpin(&mut self) {
        if std::mem::take(&mut self.pinned) {
            self.normal = Cursor::default();
        }
    }

    /// Drops the closed ranges that retention has passed, and tells whether there were any.
    pub fn forget_ranges_below(&mut self, queue_start: QueueOffset) -> bool {
        let before = self.closed.len();
        self.closed.retain(|(_, offsets)| offsets.end > queue_start);
        self.closed.len() != before
    }

    /// Pulls back whatever lies past the queue's end. A power cut can take the log's tail, whose
    /// offsets are then given to new messages, and nothing stored earlier may skip those.
    pub fn clamp_to(&mut self, queue_end: QueueOffset) {
        let clamp = |offset: &mut QueueOffset| *offset = (*offset).min(queue_end);
        self.normal.clamp_to(queue_end);
        for range in self.open.values_mut() {
            range.cursor.clamp_to(queue_end);
            clamp(&mut range.start);
            clamp(&mut range.normal_has_marks_until);
        }
        self.closed.retain_mut(|(_, offsets)| {
            clamp(&mut offsets.end);
            !offsets.is_empty()
        });
    }
}
