//! The rows that both forms of an index hold.

use std::ops::Range;

use smallvec::SmallVec;

use crate::model::{Entry, Label, LogPosition, QueueOffset};
use crate::properties::{Indexed, tag_hash};

/// A table fails its CRC, and the index must be rebuilt.
#[derive(Debug)]
pub(crate) struct Corrupt;

/// A queue entry as an index holds it. Size 0 stands for a lost record.
#[derive(Clone, Copy, Default)]
pub(crate) struct Slot {
    /// The distance from the start of the segment.
    pub at: u32,
    pub size: u32,
    pub tag_hash: i32,
    pub label: Label,
}

impl Slot {
    pub fn entry(&self, segment_base: u64, offset: u64) -> Entry {
        Entry {
            offset: QueueOffset(offset),
            position: LogPosition(segment_base + u64::from(self.at)),
            size: self.size,
            tag_hash: self.tag_hash,
            label: self.label,
        }
    }
}

/// What a record's properties add to the index.
pub(crate) struct Hashes {
    pub tag: i32,
    pub keys: SmallVec<[u32; 4]>,
}

impl Hashes {
    #[inline]
    pub fn of(properties: &str, keyed: bool) -> Self {
        let indexed = Indexed::of(properties);
        let mut keys = SmallVec::new();
        if keyed {
            indexed.for_each_key(|key| keys.push(key_hash(key)));
        }
        Self { tag: tag_hash(indexed.tags), keys }
    }

    /// The memory that the record takes in an index.
    pub fn index_bytes(&self) -> usize {
        size_of::<Slot>() + self.keys.len() * size_of::<Key>()
    }
}

pub(crate) fn key_hash(key: &str) -> u32 {
    crc32fast::hash(key.as_bytes())
}

/// A key's hash above its record's distance from the start of the segment, so that it sorts by both.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub u64);

impl Key {
    pub fn new(hash: u32, at: u32) -> Self {
        Self(u64::from(hash) << 32 | u64::from(at))
    }

    pub fn hash(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub fn at(self) -> u32 {
        self.0 as u32
    }
}

/// The part of a run's `slots`, which start at offset `first`, that `offsets` selects.
/// It is empty if the run starts after `offsets.start`.
pub(super) fn part_of_run<T>(slots: &[T], first: u64, offsets: Range<u64>) -> &[T] {
    if offsets.start < first {
        return &[];
    }
    let index = |offset: u64| offset.saturating_sub(first).min(slots.len() as u64) as usize;
    slots.get(index(offsets.start)..index(offsets.end)).unwrap_or_default()
}
