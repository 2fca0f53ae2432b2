//! The plain values that go into the store and come out of it.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A byte position in the log. A record's position is its identity for the life of the store.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct LogPosition(pub u64);

impl LogPosition {
    pub(crate) fn range(positions: &Range<u64>) -> Range<Self> {
        Self(positions.start)..Self(positions.end)
    }
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The number of a record within its queue, counted from 0.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(transparent)]
pub struct QueueOffset(pub u64);

impl fmt::Display for QueueOffset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The caller's own data about a record, kept in its queue entry so that filtering needs no log read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Label(pub [u64; 2]);

/// A consume queue's entry for one record: enough to filter it and to find it.
///
/// An offset whose record was lost to damage keeps an entry, of size 0 and with no tag or label,
/// so that the loss is seen: reading it gives [`Error::Damaged`](crate::Error::Damaged).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Its place in the queue.
    pub offset: QueueOffset,
    /// Its place in the log.
    pub position: LogPosition,
    /// The length of the record as clients get it.
    pub size: u32,
    /// The [`tag_hash`](crate::tag_hash) of its `TAGS` property, or 0.
    pub tag_hash: i32,
    /// The label that it was appended with.
    pub label: Label,
}

/// Where an append put one draft.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placed {
    /// Its queue entry.
    pub entry: Entry,
    /// The position just past it, for [`Store::when_durable`](crate::Store::when_durable).
    pub end: LogPosition,
}
