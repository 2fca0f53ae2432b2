//! Consume queues. A queue owns only its bounds; its entries are in the segments' indexes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::error::Error;
use crate::index::Slot;
use crate::log::Log;
use crate::manifest::SavedQueue;
use crate::model::{Entry, QueueOffset};
use crate::segment::Segment;

/// Entries are copied out in chunks that start at the size of a usual pull and then double.
const FIRST_CHUNK: u64 = 32;
const LARGEST_CHUNK: u64 = 1024;

/// A handle on one queue of a topic.
#[derive(Clone)]
pub struct Queue(Arc<State>);

/// Retention raises `start`. The other atomics change only under the writer's lock.
struct State {
    log: Arc<Log>,
    /// Tells this queue from every other, also from a deleted one of the same name.
    serial: u64,
    topic: String,
    id: u32,
    start: AtomicU64,
    end: AtomicU64,
    /// Runs ahead of `end` during an append.
    next_offset: AtomicU64,
    deleted: AtomicBool,
}

impl Queue {
    pub(crate) fn new(log: &Arc<Log>, saved: SavedQueue) -> Self {
        Self(Arc::new(State {
            log: Arc::clone(log),
            serial: saved.serial,
            topic: saved.topic,
            id: saved.id,
            start: saved.bounds.start.into(),
            end: saved.bounds.end.into(),
            next_offset: saved.bounds.end.into(),
            deleted: AtomicBool::new(false),
        }))
    }

    /// The topic's name.
    #[inline]
    pub fn topic(&self) -> &str {
        &self.0.topic
    }

    /// The queue's number within its topic.
    #[inline]
    pub fn id(&self) -> u32 {
        self.0.id
    }

    /// From the oldest offset that is kept to the one that the next record gets. Takes no lock.
    #[inline]
    pub fn bounds(&self) -> Range<QueueOffset> {
        // The start is read first, so that it is never past the end.
        QueueOffset(self.start())..QueueOffset(self.end())
    }

    /// The entries for those of `offsets` that are within the queue's bounds, in order. No lock is
    /// held between items, and entries that expire meanwhile may be passed over.
    pub fn entries(
        &self,
        offsets: Range<QueueOffset>,
    ) -> impl Iterator<Item = Result<Entry, Error>> + '_ {
        Entries {
            queue: self,
            unread: offsets.start.0..offsets.end.0.min(self.end()),
            chunk: Vec::new(),
            served: 0,
            chunk_len: FIRST_CHUNK,
        }
    }

    #[inline]
    fn start(&self) -> u64 {
        self.0.start.load(Ordering::Acquire)
    }

    #[inline]
    pub(crate) fn end(&self) -> u64 {
        self.0.end.load(Ordering::Acquire)
    }

    pub(crate) fn serial(&self) -> u64 {
        self.0.serial
    }

    pub(crate) fn saved(&self) -> SavedQueue {
        SavedQueue {
            serial: self.serial(),
            topic: self.0.topic.clone(),
            id: self.id(),
            bounds: self.start()..self.end(),
        }
    }

    /// Refuses a handle that cannot be appended to in `log`.
    pub(crate) fn check_live_in(&self, log: &Arc<Log>) -> Result<(), Error> {
        if self.0.deleted.load(Ordering::Relaxed) || !Arc::ptr_eq(&self.0.log, log) {
            return Err(Error::StaleQueue { topic: self.0.topic.clone(), id: self.id() });
        }
        Ok(())
    }

    pub(crate) fn take_offset(&self) -> u64 {
        let offset = self.0.next_offset.load(Ordering::Relaxed);
        self.0.next_offset.store(offset + 1, Ordering::Relaxed);
        offset
    }

    /// Shows readers every offset taken so far.
    pub(crate) fn publish(&self) {
        self.0.end.store(self.0.next_offset.load(Ordering::Relaxed), Ordering::Release);
    }

    pub(crate) fn raise_start(&self, start: u64) {
        self.0.start.fetch_max(start.min(self.end()), Ordering::Release);
    }

    pub(crate) fn mark_deleted(&self) {
        self.0.deleted.store(true, Ordering::Relaxed);
        self.raise_start(self.end());
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Queue")
            .field("topic", &self.topic())
            .field("id", &self.id())
            .field("bounds", &self.bounds())
            .finish()
    }
}

struct Entries<'a> {
    queue: &'a Queue,
    unread: Range<u64>,
    chunk: Vec<Entry>,
    served: usize,
    chunk_len: u64,
}

impl Entries<'_> {
    /// Replaces the chunk with the next, which is empty only at the end.
    fn read_chunk(&mut self) {
        self.chunk.clear();
        self.served = 0;
        if self.unread.is_empty() {
            return;
        }
        let log = &self.queue.0.log;
        let serial = self.queue.serial();
        let segments = log.segments();
        let from = self.unread.start.max(self.queue.start());
        let wanted = from..self.unread.end.min(from.saturating_add(self.chunk_len));
        if wanted.is_empty() {
            return;
        }

        let chunk = &mut self.chunk;
        chunk.reserve((wanted.end - from) as usize);
        let lost = |position: u64| move |offset: u64| Slot::default().entry(position, offset);
        match first_run_past(&segments, serial, from) {
            Some((segment, run)) if run.start <= from => segment.query_index(|index| {
                index.slots(serial, wanted.clone(), |slot| {
                    chunk.push(slot.entry(segment.base, from + chunk.len() as u64));
                })
            }),
            Some((segment, run)) => {
                chunk.extend((from..wanted.end.min(run.start)).map(lost(segment.base)))
            }
            None => chunk.extend(wanted.map(lost(log.end()))),
        }
        if self.chunk.is_empty() {
            // The index was rebuilt between the two queries, and no longer has this offset.
            return self.read_chunk();
        }
        self.unread.start = from + self.chunk.len() as u64;
        self.chunk_len = (self.chunk_len * 2).min(LARGEST_CHUNK);
    }
}

impl Iterator for Entries<'_> {
    type Item = Result<Entry, Error>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.served == self.chunk.len() {
            self.read_chunk();
        }
        let entry = *self.chunk.get(self.served)?;
        self.served += 1;
        Some(Ok(entry))
    }
}

/// The queue's first run that ends after `offset`: a binary search that steps over segments in
/// which the queue has nothing. It tries the newest segment first, as most readers are there.
fn first_run_past(
    segments: &[Arc<Segment>],
    queue_serial: u64,
    offset: u64,
) -> Option<(&Segment, Range<u64>)> {
    let mut found = None;
    let mut low = 0;
    let mut high = segments.len();
    let mut middle = high.checked_sub(1)?;
    while low < high {
        match (middle..high)
            .find_map(|at| Some((at, segments[at].query_index(|index| index.run(queue_serial))?)))
        {
            Some((at, run)) if run.end <= offset => low = at + 1,
            Some((at, run)) if run.start <= offset => return Some((&segments[at], run)),
            Some((at, run)) => {
                found = Some((&*segments[at], run));
                high = middle;
            }
            None => high = middle,
        }
        middle = low.midpoint(high);
    }
    found
}
