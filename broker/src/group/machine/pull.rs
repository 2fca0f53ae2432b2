//! Choosing the messages for one pull.

use std::ops::Range;

use graymq_commitlog::Entry;

use super::Group;
use crate::filter::Filter;
use crate::group::track::Gate;
use crate::group::{Caller, ConsumeFrom, Context, EntryLabel, GroupError, LaneFilter, LogError};
use crate::model::{Lane, QueueKey, QueueOffset, TopicName};

/// The most index entries that one pull looks at. It then answers with how far it got, and the
/// client asks again at once, so sparse marks cost round trips but never hold the group up.
const SCAN_LIMIT: u64 = 16_384;
/// The same for a SQL filter, which has to read each message.
const SQL_SCAN_LIMIT: u64 = 800;

#[derive(Clone, Debug)]
pub(crate) struct Pull {
    pub queue: QueueKey,
    pub offset: QueueOffset,
    /// The request's own filter. Without one, the lane's subscription table has it.
    pub filter: Option<Filter>,
    /// The version of the subscription that the client expects the table to have.
    pub version: i64,
    pub commit: Option<QueueOffset>,
    /// At least one message is served, whatever these say.
    pub max_messages: usize,
    pub max_bytes: u64,
}

/// A pull subscribes and commits when it arrives, and not again when it runs after a hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pass {
    First,
    AfterHold,
}

#[derive(Clone, Debug)]
pub(crate) enum Selected {
    Messages(Vec<Entry>),
    /// There were messages, but none for this caller.
    Skipped {
        /// Whether some were skipped for being another lane's, and not by the filter.
        by_lane: bool,
    },
    /// There is nothing to look at yet.
    Nothing,
    /// The offset is outside the queue, or has been reset.
    Moved,
}

#[derive(Clone, Debug)]
pub(crate) struct Selection {
    pub selected: Selected,
    /// Where the next pull starts.
    pub next: QueueOffset,
    pub bounds: Range<QueueOffset>,
    pub lane: Lane,
    /// Which arrivals are worth waking this pull for. If absent, only a change in the group is.
    pub audience: Option<LaneFilter>,
}

/// A held pull's use of a claim, which keeps it from lapsing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hold {
    pub lane: Lane,
    pub topic: TopicName,
}

impl Group {
    pub fn pull(
        &mut self,
        caller: &Caller,
        pull: &Pull,
        pass: Pass,
        cx: &Context<'_>,
    ) -> Result<Selection, GroupError> {
        let queue = &pull.queue;
        let seat = self.seat(caller, cx);
        if !self.may_use(&seat, queue, cx) {
            return Err(GroupError::MustAskForOffset);
        }
        let lane = seat.lane;
        let filter = match &pull.filter {
            Some(filter) => filter.clone(),
            None => self.subscribed_filter(caller, &lane, pull)?,
        };
        if pull.filter.is_some() && pass == Pass::First {
            if !self.claims(&lane, queue.topic.as_str()) {
                self.check_room_for(&lane)?;
            }
            self.subscribe(&lane, &queue.topic, &filter, self.consume_from(caller), cx);
        } else {
            self.complete_claims(&queue.topic, self.consume_from(caller), cx);
        }

        let bounds = cx.log.bounds(queue);
        let mut selection = Selection {
            selected: Selected::Nothing,
            next: pull.offset,
            bounds,
            lane,
            audience: None,
        };
        if let Some(reset) = self.take_reset(&selection.lane, queue) {
            return Ok(Selection { selected: Selected::Moved, next: reset, ..selection });
        }
        if let (Some(offset), Pass::First) = (pull.commit, pass) {
            self.store_offset(&selection.lane, queue, offset);
        }
        let next = pull.offset.clamp(selection.bounds.start, selection.bounds.end);
        if next != pull.offset {
            return Ok(Selection { selected: Selected::Moved, next, ..selection });
        }
        if self.is_served(&selection.lane, queue, cx)? {
            selection.audience = self.audience(&selection.lane, queue, pull.offset, filter, cx);
        }
        if let Some(audience) = &selection.audience {
            (selection.selected, selection.next) =
                select(audience, pull, selection.bounds.end, cx)?;
            self.note_sent(&selection.lane, queue, selection.next);
        }
        Ok(selection)
    }

    pub(super) fn consume_from(&self, caller: &Caller) -> ConsumeFrom {
        self.roster
            .get(caller.connection)
            .map(|member| member.consumer.consume_from)
            .unwrap_or_default()
    }

    /// The filter in the lane's own subscription table.
    fn subscribed_filter(
        &self,
        caller: &Caller,
        lane: &Lane,
        pull: &Pull,
    ) -> Result<Filter, GroupError> {
        let topic = &pull.queue.topic;
        let Some(subscription) = self.roster.table(lane).and_then(|table| table.get(topic)) else {
            return Err(GroupError::NotSubscribed {
                group: self.name.clone(),
                lane: lane.clone(),
                topic: topic.clone(),
            });
        };
        // Java raises the version at each rebalance and may skip the heartbeat that tells of it,
        // so holding the version against a client that has named the topic would stall it 30 s.
        let has_named_topic = || {
            self.roster.get(caller.connection).is_some_and(|member| member.filter(topic).is_some())
        };
        if subscription.version < pull.version && !has_named_topic() {
            return Err(GroupError::StaleSubscription);
        }
        Ok(subscription.filter.clone())
    }

    /// The offset that an operator has set, if this is the first pull since.
    pub(super) fn take_reset(&mut self, lane: &Lane, queue: &QueueKey) -> Option<QueueOffset> {
        let cursor =
            self.ledger.track_mut(queue).cursor_mut(lane).filter(|cursor| cursor.reset_pending)?;
        cursor.reset_pending = false;
        self.effects.save_later();
        cursor.committed
    }

    /// Whether `lane` may be served anything on `queue` at present.
    pub(super) fn is_served(
        &mut self,
        lane: &Lane,
        queue: &QueueKey,
        cx: &Context<'_>,
    ) -> Result<bool, LogError> {
        if lane.is_normal() || self.ledger.broadcasting {
            return Ok(true);
        }
        let range = self.ledger.track(queue).and_then(|track| track.open.get(lane));
        let Some(range) = range.filter(|_| self.ledger.claim(&queue.topic, lane).is_some()) else {
            return Ok(false);
        };
        if range.gate == Gate::Open || !self.ledger.topics[&queue.topic].orderly.contains_key(lane)
        {
            return Ok(true);
        }
        let waits = self.normal_is_owed_mark(lane, queue, range.normal_has_marks_until, cx)?;
        if let Some(range) = self.ledger.track_mut(queue).open.get_mut(lane) {
            range.gate = if waits { Gate::Waiting } else { Gate::Open };
        }
        Ok(!waits)
    }

    /// Whether normal has yet to consume a message or copy marked `lane` below `until`. An orderly
    /// lane would overtake it.
    fn normal_is_owed_mark(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        until: QueueOffset,
        cx: &Context<'_>,
    ) -> Result<bool, LogError> {
        if self.normal_ignores(&queue.topic) {
            return Ok(false);
        }
        let mark = EntryLabel::marked(lane);
        let mut owed = self.owed(&Lane::NORMAL, queue, until, cx);
        let first = owed.find(|entry| {
            entry.as_ref().map_or(true, |entry| EntryLabel::from(entry.label).has_mark_of(mark))
        });
        Ok(first.transpose()?.is_some())
    }

    /// Whether normal has members, and none of them reads `topic`.
    pub(in crate::group) fn normal_ignores(&self, topic: &TopicName) -> bool {
        self.roster.has_members(&Lane::NORMAL)
            && self.roster.members_of(&Lane::NORMAL).all(|member| member.filter(topic).is_none())
            && self.ledger.topics.get(topic).is_none_or(|ledger| ledger.normal_filter.is_none())
    }

    pub(super) fn note_sent(&mut self, lane: &Lane, queue: &QueueKey, until: QueueOffset) {
        let track = self.ledger.track_mut(queue);
        if lane.is_normal() && std::mem::take(&mut track.pinned) {
            self.effects.save_later();
        }
        if let Some(cursor) = track.cursor_mut(lane) {
            cursor.sent = cursor.sent.max(Some(until));
        }
    }

    /// A pull that carries its own filter is being held. Such a client may have no other way to
    /// show that it is still there.
    pub fn begin_hold(&mut self, hold: Hold) {
        *self.holds.entry(hold).or_default() += 1;
    }

    pub fn end_hold(&mut self, hold: &Hold, cx: &Context<'_>) {
        self.renew_claim(hold, cx);
        match self.holds.get_mut(hold) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.holds.remove(hold)),
        }
    }
}

/// Scans from the pull's offset, and returns what it found and where to go on.
pub(super) fn select(
    audience: &LaneFilter,
    pull: &Pull,
    end: QueueOffset,
    cx: &Context<'_>,
) -> Result<(Selected, QueueOffset), LogError> {
    if pull.offset == end {
        return Ok((Selected::Nothing, end));
    }
    let limit = if audience.filter().needs_properties() { SQL_SCAN_LIMIT } else { SCAN_LIMIT };
    let mut next = end.min(QueueOffset(pull.offset.0 + limit));
    let (mut chosen, mut bytes, mut by_lane) = (Vec::new(), 0, false);
    for entry in cx.log.entries(&pull.queue, pull.offset..next) {
        let entry = entry?;
        if !chosen.is_empty() && bytes + u64::from(entry.size) > pull.max_bytes {
            next = entry.offset;
            break;
        }
        if audience.wants(&entry, cx.log)? {
            if chosen.is_empty() {
                chosen.reserve(pull.max_messages);
            }
            bytes += u64::from(entry.size);
            chosen.push(entry);
            // Looking at even one more entry would have the log read another chunk of its index.
            if chosen.len() >= pull.max_messages {
                next = QueueOffset(entry.offset.0 + 1);
                break;
            }
        } else {
            by_lane |= !audience.verdict(&entry).is_served();
        }
    }
    Ok((
        if chosen.is_empty() { Selected::Skipped { by_lane } } else { Selected::Messages(chosen) },
        next,
    ))
}
