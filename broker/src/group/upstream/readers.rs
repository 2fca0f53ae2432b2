//! How far each of normal's connections has read each queue, and its way through the unread ranges.
//!
//! A client follows a "pull again" answer to any offset, and keeps the messages that it has cached.
//! So it is sent back to the start of the unread ranges. Up to where it had been, it is served only
//! their messages. None of this is stored: a new connection goes back again, which only repeats.
//!
//! A client that was sent back goes on committing its old offset. So its commits prove nothing about
//! the unread ranges until they pass their end.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use crate::group::pull::Pass;
use crate::model::{QueueKey, QueueOffset, SessionId, Timestamp};

/// One connection on one queue.
#[derive(Clone, Debug, Default)]
struct Reader {
    /// It has asked for its offset on this connection, so it began with an empty cache.
    has_asked: bool,
    /// How far it has read without a gap since then. A pull from further on is left over from before.
    read_until: Option<QueueOffset>,
    was_sent_back: bool,
    /// Orderly and Lite consumers commit lower offsets while they go back. Those do not count.
    lowest_commit: Option<QueueOffset>,
    trip: Option<Trip>,
}

/// A reader's way through the unread ranges.
#[derive(Clone, Debug)]
struct Trip {
    /// Where the unread ranges began.
    start: QueueOffset,
    /// It has been served their messages below this offset.
    served_until: QueueOffset,
    /// Normal had consumed, or this reader had been served, all other messages below this offset.
    known_until: QueueOffset,
    /// The lowest offset from which it has been sent back.
    turned_at: Option<QueueOffset>,
    /// When it first pulled past the unread ranges, in steady time.
    at_end_since: Option<Timestamp>,
}

impl Trip {
    fn new(start: QueueOffset, known_until: QueueOffset) -> Trip {
        Trip { start, served_until: start, known_until, turned_at: None, at_end_since: None }
    }

    /// Below this offset, it is served only the messages of unread ranges.
    fn had_reached(&self) -> QueueOffset {
        self.known_until.max(self.turned_at.unwrap_or_default())
    }
}

/// What a pull of normal must know of its queue.
pub(super) struct Position {
    pub offset: QueueOffset,
    pub pass: Pass,
    pub committed: Option<QueueOffset>,
    pub unread: Option<Range<QueueOffset>>,
    /// In steady time.
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub(in crate::group) struct Readers(Arc<BTreeMap<QueueKey, BTreeMap<SessionId, Reader>>>);

impl Readers {
    fn get(&self, session: SessionId, queue: &QueueKey) -> Option<&Reader> {
        self.0.get(queue)?.get(&session)
    }

    fn entry(&mut self, session: SessionId, queue: &QueueKey) -> &mut Reader {
        Arc::make_mut(&mut self.0).entry(queue.clone()).or_default().entry(session).or_default()
    }

    pub(super) fn disconnect(&mut self, session: SessionId) {
        if self.0.values().any(|readers| readers.contains_key(&session)) {
            Arc::make_mut(&mut self.0).retain(|_, readers| {
                readers.remove(&session);
                !readers.is_empty()
            });
        }
    }

    pub(super) fn forget_queue(&mut self, queue: &QueueKey) {
        Arc::make_mut(&mut self.0).remove(queue);
    }

    /// The queue has a new unread range, so every reader must go through them again.
    pub fn begin_again(&mut self, queue: &QueueKey) {
        let readers = Arc::make_mut(&mut self.0).get_mut(queue).into_iter().flatten();
        for trip in readers.filter_map(|(_, reader)| reader.trip.as_mut()) {
            *trip = Trip::new(QueueOffset(0), trip.had_reached());
        }
    }

    pub(super) fn note_asked(&mut self, session: SessionId, queue: &QueueKey) {
        *self.entry(session, queue) = Reader { has_asked: true, ..Reader::default() };
    }

    /// The offset at which the reader must pull instead, if there is one.
    pub(super) fn redirect(
        &mut self,
        session: SessionId,
        queue: &QueueKey,
        Position { offset, pass, committed, unread, now }: Position,
    ) -> Option<QueueOffset> {
        let reader = self.entry(session, queue);
        if reader.has_asked && pass == Pass::First {
            reader.read_until.get_or_insert(offset);
        }
        let Some(unread) = unread else {
            reader.trip.take_if(|trip| !(trip.start..trip.had_reached()).contains(&offset));
            return reader.trip.as_ref().map(Trip::had_reached);
        };
        reader.lowest_commit = reader.lowest_commit.max(committed);
        let trip =
            reader.trip.get_or_insert(Trip::new(unread.start, committed.unwrap_or_default()));
        if offset < trip.start {
            // It has chosen to read earlier messages again.
            *trip = Trip::new(offset, QueueOffset(0));
        }
        trip.served_until = trip.served_until.max(unread.start);
        if trip.served_until >= unread.end {
            if pass == Pass::First && offset >= unread.end {
                trip.at_end_since.get_or_insert(now);
            }
            return (unread.end..trip.had_reached()).contains(&offset).then(|| trip.had_reached());
        }
        if offset <= trip.served_until {
            return None;
        }
        let reached = if reader.has_asked { reader.read_until.unwrap_or_default() } else { offset };
        trip.turned_at = Some(trip.turned_at.unwrap_or(offset).min(offset).min(reached));
        reader.was_sent_back = true;
        Some(trip.served_until)
    }

    /// The offsets among which the reader is served only the messages of unread ranges.
    pub(super) fn passed(&self, session: SessionId, queue: &QueueKey) -> Range<QueueOffset> {
        let trip = self.get(session, queue).and_then(|reader| reader.trip.as_ref());
        trip.map(|trip| trip.start..trip.had_reached()).unwrap_or_default()
    }

    pub(super) fn is_going_back(
        &self,
        session: SessionId,
        queue: &QueueKey,
        at: QueueOffset,
    ) -> bool {
        self.passed(session, queue).contains(&at)
    }

    /// A pull among `offsets` has been answered.
    pub(super) fn note_served(
        &mut self,
        session: SessionId,
        queue: &QueueKey,
        offsets: Range<QueueOffset>,
    ) {
        let Reader { read_until, trip, .. } = self.entry(session, queue);
        let ends = [read_until.as_mut(), trip.as_mut().map(|trip| &mut trip.served_until)];
        for end in ends.into_iter().flatten().filter(|end| offsets.start <= **end) {
            *end = offsets.end.max(*end);
        }
    }

    /// The offset below which this commit proves the `unread` ranges consumed.
    pub(super) fn proved_by_commit(
        &self,
        session: SessionId,
        queue: &QueueKey,
        commit: QueueOffset,
        unread: &Range<QueueOffset>,
    ) -> QueueOffset {
        if commit > unread.end {
            return commit;
        }
        let reader = self.get(session, queue).filter(|it| it.has_asked && !it.was_sent_back);
        let trip = reader.and_then(|reader| reader.trip.as_ref());
        trip.map(|trip| commit.min(trip.served_until)).unwrap_or_default()
    }

    /// Whether a commit is only the position that the reader had while it went back.
    pub(super) fn is_from_going_back(
        &mut self,
        session: SessionId,
        queue: &QueueKey,
        commit: QueueOffset,
    ) -> bool {
        let Some(lowest) = self.get(session, queue).and_then(|it| it.lowest_commit) else {
            return false;
        };
        if commit >= lowest {
            self.entry(session, queue).lowest_commit = None;
        }
        commit < lowest
    }

    /// The readers that have pulled past the unread ranges, each with the time when it first did.
    pub(super) fn at_end(&self) -> impl Iterator<Item = (SessionId, &QueueKey, Timestamp)> {
        self.0.iter().flat_map(|(queue, readers)| {
            readers.iter().filter_map(move |(&session, reader)| {
                Some((session, queue, reader.trip.as_ref()?.at_end_since?))
            })
        })
    }
}
