//! Each lane's offsets: asking for them, committing them, resetting them, and what they leave owed.

use std::ops::Range;

use graymq_commitlog::Entry;

use super::Group;
use crate::filter::Filter;
use crate::group::audience::{OPEN_END, Share};
use crate::group::track::Track;
use crate::group::{Caller, Context, LaneFilter, LogError};
use crate::model::{Lane, QueueKey, QueueOffset, TopicName};

/// Who makes a commit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Committer {
    Consumer,
    /// An admin tool, which resets an offline group by committing for it.
    Tool,
}

impl Group {
    /// The stored offset of the caller's lane; normal's, if that lane has no open range.
    pub fn offset(
        &mut self,
        caller: &Caller,
        queue: &QueueKey,
        cx: &Context<'_>,
    ) -> Option<QueueOffset> {
        let seat = self.seat(caller, cx);
        self.note_asked(&seat, queue, cx);
        if self.ledger.topics.contains_key(&queue.topic) {
            self.complete_claims(&queue.topic, self.consume_from(caller), cx);
        }
        let track = self.ledger.track(queue)?;
        track.cursor(&seat.lane).unwrap_or(&track.normal).committed
    }

    pub fn commit(
        &mut self,
        caller: &Caller,
        committer: Committer,
        queue: &QueueKey,
        offset: QueueOffset,
        cx: &Context<'_>,
    ) {
        // A plain commit is dropped while a reset is pending, as on Apache. But a tool's second
        // offline reset must count, though its first has deleted the ranges.
        let needs_reset =
            |track: &Track| track.has_ranges() || track.normal.reset_pending && track.reset_offline;
        let offset = offset.max(cx.log.floor(queue));
        match committer {
            Committer::Tool if self.ledger.track(queue).is_some_and(needs_reset) => {
                self.reset(queue, offset);
                self.ledger.track_mut(queue).reset_offline = true;
            }
            Committer::Tool => self.store_offset(&Lane::NORMAL, queue, offset),
            Committer::Consumer => {
                let seat = self.seat(caller, cx);
                if self.may_use(&seat, queue, cx) {
                    self.store_offset(&seat.lane, queue, offset);
                }
            }
        }
    }

    pub(super) fn store_offset(&mut self, lane: &Lane, queue: &QueueKey, offset: QueueOffset) {
        // While a range is being merged, the lane's offset is also how far the copying has got.
        let merging = !lane.is_normal() && self.ledger.claim(&queue.topic, lane).is_none();
        let track = self.ledger.track_mut(queue);
        track.pinned &= !lane.is_normal();
        let Some(cursor) = track.cursor_mut(lane) else { return };
        if cursor.reset_pending
            || cursor.committed == Some(offset)
            || merging && cursor.committed > Some(offset)
        {
            return;
        }
        // Whoever commits has consumed all before, and pops must go on from there.
        (cursor.committed, cursor.window) = (Some(offset), None);
        self.effects.save_later();
        self.effects.wake_pulls |= lane.is_normal() && track.has_waiting_lane();
    }

    /// Moves every lane to `offset`. Each learns of it from its next pull.
    pub fn reset(&mut self, queue: &QueueKey, offset: QueueOffset) {
        self.ledger.track_mut(queue).reset(offset);
        self.effects.redivide();
    }

    /// The topics on which some lane has an offset.
    pub fn topics_with_offsets(&self) -> impl Iterator<Item = &TopicName> {
        let has_offset = |track: &Track| track.normal.committed.is_some() || !track.open.is_empty();
        self.ledger
            .topics
            .iter()
            .filter(move |(_, ledger)| ledger.tracks.values().any(has_offset))
            .map(|(topic, _)| topic)
    }

    /// Whether some lane that has an offset on `topic` is owed a message there.
    pub fn has_backlog(&self, topic: &TopicName, cx: &Context<'_>) -> Result<bool, LogError> {
        let tracks = self.ledger.topics.get(topic).into_iter().flat_map(|ledger| &ledger.tracks);
        let mut owed = tracks.flat_map(|(&id, track)| {
            let lanes = track.open.keys().chain(track.normal.committed.map(|_| &Lane::NORMAL));
            lanes.flat_map(move |lane| self.owed(lane, &QueueKey::new(topic, id), OPEN_END, cx))
        });
        Ok(owed.next().transpose()?.is_some())
    }

    /// The one offset that Apache's tools see: the first that some lane would still be served.
    pub fn offset_for_tools(
        &self,
        queue: &QueueKey,
        cx: &Context<'_>,
    ) -> Result<Option<QueueOffset>, LogError> {
        let Some(track) = self.ledger.track(queue) else { return Ok(None) };
        if !track.has_ranges() {
            return Ok(track.normal.committed);
        }
        let mut first = cx.log.bounds(queue).end;
        for lane in track.open.keys().chain([&Lane::NORMAL]) {
            let unread = self.unread(lane, queue, cx).start..first;
            let audience = self.audience(lane, queue, unread.start, Filter::default(), cx);
            if let Some(entry) =
                audience.and_then(|audience| audience.served(cx.log, queue, unread).next())
            {
                first = entry?.offset;
            }
        }
        Ok(Some(first))
    }

    /// One past the furthest offset that any lane has been sent since the broker started.
    pub fn pulled_offset(&self, queue: &QueueKey) -> Option<QueueOffset> {
        let track = self.ledger.track(queue)?;
        track.open.values().map(|range| range.cursor.sent).fold(track.normal.sent, Option::max)
    }

    /// What `lane` is served on `queue` from `offset` on. A lane without a range has no audience.
    pub(in crate::group) fn audience(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        offset: QueueOffset,
        filter: Filter,
        cx: &Context<'_>,
    ) -> Option<LaneFilter> {
        let whole_queue = |lane| Share::new(lane, QueueOffset(0)..OPEN_END);
        let track = self.ledger.track(queue);
        Some(match (self.ledger.broadcasting, lane.is_normal()) {
            (true, true) => {
                let lanes =
                    self.ledger.broadcast_lanes.keys().chain(cx.policy.strict_lanes(&self.name));
                LaneFilter::normal(None, lanes.map(whole_queue).collect(), filter)
            }
            (true, false) => LaneFilter::lane(whole_queue(lane), filter),
            (false, true) => {
                let withheld = track.map(|track| track.withheld_from(offset)).unwrap_or_default();
                LaneFilter::normal(Some(&self.name), withheld, filter)
            }
            (false, false) => track?.open.get(lane)?.audience(lane, filter),
        })
    }

    /// The offsets that `lane` has not committed.
    pub(in crate::group) fn unread(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        cx: &Context<'_>,
    ) -> Range<QueueOffset> {
        let bounds = cx.log.bounds(queue);
        let committed = self.ledger.track(queue).and_then(|track| track.cursor(lane)?.committed);
        committed.unwrap_or_default().max(bounds.start)..bounds.end
    }

    /// What `lane` takes from `topic`, as far as anyone knows; everything, if nobody does.
    pub(in crate::group) fn filter_of(&self, lane: &Lane, topic: &TopicName) -> Filter {
        let live = self
            .roster
            .table(lane)
            .and_then(|table| table.get(topic))
            .map(|subscription| &subscription.filter);
        let remembered = if lane.is_normal() {
            self.ledger.topics.get(topic).and_then(|ledger| ledger.normal_filter.as_ref())
        } else {
            self.ledger.claim(topic, lane).and_then(|claim| claim.filter.as_ref())
        };
        live.or(remembered).cloned().unwrap_or_default()
    }

    /// The messages below `until` that `lane` is owed: it would be served them, they pass its
    /// filter, and it has neither committed nor acknowledged them.
    pub(in crate::group) fn owed<'a>(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        until: QueueOffset,
        cx: &Context<'a>,
    ) -> impl Iterator<Item = Result<Entry, LogError>> + use<'a> {
        let unread = self.unread(lane, queue, cx);
        let audience =
            self.audience(lane, queue, unread.start, self.filter_of(lane, &queue.topic), cx);
        let window = self.window(lane, queue).cloned().unwrap_or_default();
        audience
            .map(|audience| audience.served(cx.log, queue, unread.start..unread.end.min(until)))
            .into_iter()
            .flatten()
            .filter(move |entry| {
                !entry.as_ref().is_ok_and(|entry| window.has_finished(entry.offset))
            })
    }
}

/// How many entries there are, unless one cannot be read.
pub(in crate::group) fn count(
    mut entries: impl Iterator<Item = Result<Entry, LogError>>,
) -> Result<u64, LogError> {
    entries.try_fold(0, |count, entry| entry.map(|_| count + 1))
}
