//! Merging an ended lane back into normal.
//!
//! Normal has long passed the messages that the lane left unread, and moving its offset back would
//! repeat everything in between. So the broker consumes the lane's rest itself: it appends a copy
//! of each message, in order, which only this group's normal lane is served. When none is left,
//! the range closes and later marks go to normal as they are.

use graymq_commitlog::Entry;

use super::Group;
use crate::filter::Filter;
use crate::group::audience::OPEN_END;
use crate::group::{Context, LogError, Save};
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
    /// [`Group::copied`] with `read_until`.
    Copy { messages: Vec<Entry>, read_until: QueueOffset },
    /// The range has closed, or a new claim has stopped the merge.
    Done,
}

impl Group {
    /// The merges that can go on now.
    pub fn merges(&self, cx: &Context<'_>) -> Vec<Merge> {
        let unclaimed = self.ledger.topics.iter().flat_map(|(topic, ledger)| {
            let open = ledger
                .tracks
                .iter()
                .flat_map(|(&id, track)| track.open.keys().map(move |lane| (id, lane)));
            let unclaimed = open.filter(|(_, lane)| !ledger.claims.contains_key(lane));
            unclaimed
                .map(|(id, lane)| Merge { queue: QueueKey::new(topic, id), lane: lane.clone() })
        });
        unclaimed.filter(|merge| self.may_merge(merge, cx)).collect()
    }

    /// Whoever has the lane's lock or an ordered pop may be consuming, and copies would overtake it.
    fn may_merge(&self, Merge { queue, lane }: &Merge, cx: &Context<'_>) -> bool {
        self.ledger.claim(&queue.topic, lane).is_none()
            && self.locks.holder(queue, lane, cx.now.wall).is_none()
            && !self.window(lane, queue).is_some_and(|window| window.is_blocked(cx.now.movable))
    }

    /// Whether a merge of `lane` has come as far as `offset`, and so may have copied the message there.
    pub fn may_have_copied(&self, queue: &QueueKey, lane: &Lane, offset: QueueOffset) -> bool {
        let range = self.ledger.track(queue).and_then(|track| track.open.get(lane));
        range.is_none_or(|range| offset < range.normal_has_marks_until)
    }

    pub fn merge_step(&mut self, merge: &Merge, cx: &Context<'_>) -> Result<MergeStep, LogError> {
        let Merge { queue, lane } = merge;
        let range = self.ledger.track(queue).and_then(|track| track.open.get(lane));
        let Some(range) = range.filter(|_| self.may_merge(merge, cx)) else {
            return Ok(MergeStep::Done);
        };
        let bounds = cx.log.bounds(queue);
        let from = range.unread_from().clamp(bounds.start, bounds.end);
        let mut read_until = bounds.end.min(QueueOffset(from.0 + STEP_ENTRIES));

        let (mut messages, mut bytes) = (Vec::new(), 0);
        // The lane's filter no longer counts: normal's decides when it reads the copies.
        for entry in range.audience(lane, Filter::default()).served(cx.log, queue, from..read_until)
        {
            let entry = entry?;
            if range.cursor.has_finished(entry.offset) {
                continue;
            }
            bytes += u64::from(entry.size);
            if messages.len() == STEP_COPIES || bytes > STEP_BYTES && !messages.is_empty() {
                read_until = entry.offset;
                break;
            }
            messages.push(entry);
        }
        if !messages.is_empty() || read_until < bounds.end {
            return Ok(MergeStep::Copy { messages, read_until });
        }
        // No pull has been past `bounds.end`, so whatever arrives from there on is safely normal's.
        self.ledger.track_mut(queue).close(lane, bounds.end);
        self.effects.redivide();
        Ok(MergeStep::Done)
    }

    /// Commits the lane's offset after a step's copies have been appended.
    pub fn copied(
        &mut self,
        Merge { queue, lane }: &Merge,
        read_until: QueueOffset,
        cx: &Context<'_>,
    ) {
        if let Some(range) = self.ledger.track_mut(queue).open.get_mut(lane) {
            range.cursor.committed = Some(read_until);
            range
                .cursor
                .window
                .iter_mut()
                .for_each(|window| window.confine_to(read_until..OPEN_END));
            range.normal_has_marks_until = cx.log.bounds(queue).end;
            // Saving flushes the log first, so the offset never passes a copy that could be lost.
            self.effects.save = Save::Now;
        }
    }
}
