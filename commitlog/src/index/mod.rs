//! A segment's index: its part of every consume queue, and its keys.
//!
//! An index depends on its segment alone, so it is rebuilt, and expires, with no regard to others.
//! It is [`Growing`], in memory, while the segment is written, and then [`Packed`] into one file.
//! So the number of queues costs neither files nor syncs, and old messages cost no heap.
//! Until then the file is built up in [`Parts`], which spare a restart most of the segment.

mod growing;
mod packed;
mod parts;
mod rows;

use std::ops::{Range, RangeInclusive};

pub(crate) use self::growing::{Growing, UNORDERED};
pub(crate) use self::packed::Packed;
pub(crate) use self::parts::Parts;
pub(crate) use self::rows::{Corrupt, Hashes, Slot, key_hash};

/// Either form of an index. The offsets that one queue has in one segment are its *run*.
pub(crate) enum Index {
    Growing(Growing),
    Packed(Packed),
}

impl Index {
    /// The bounds of the store times; empty if there are no records. The lower bound is
    /// [`UNORDERED`] if a record has an earlier store time than one before it.
    pub fn store_times(&self) -> RangeInclusive<i64> {
        match self {
            Self::Growing(index) => index.store_times(),
            Self::Packed(index) => index.store_times(),
        }
    }

    pub fn run(&self, queue_serial: u64) -> Result<Option<Range<u64>>, Corrupt> {
        match self {
            Self::Growing(index) => Ok(index.run(queue_serial)),
            Self::Packed(index) => index.run(queue_serial),
        }
    }

    /// The serial of every queue in the segment, with the end of its run.
    pub fn run_ends(&self) -> Result<Vec<(u64, u64)>, Corrupt> {
        match self {
            Self::Growing(index) => Ok(index.run_ends()),
            Self::Packed(index) => index.run_ends(),
        }
    }

    /// Visits the slots from `offsets.start` on, as far as `offsets` and the run both go. Visits
    /// none if the run does not hold the first.
    pub fn slots(
        &self,
        queue_serial: u64,
        offsets: Range<u64>,
        visit: impl FnMut(Slot),
    ) -> Result<(), Corrupt> {
        match self {
            Self::Growing(index) => {
                index.slots(queue_serial, offsets).iter().copied().for_each(visit)
            }
            Self::Packed(index) => index.slots(queue_serial, offsets)?.for_each(visit),
        }
        Ok(())
    }

    /// One bounded step of a key search, which starts at `row` 0. It adds the records that have a
    /// key of this hash to `found`, oldest first, and returns the row for the next step, if any.
    pub fn search_key(
        &self,
        hash: u32,
        row: usize,
        found: &mut Vec<u32>,
    ) -> Result<Option<usize>, Corrupt> {
        match self {
            Self::Growing(index) => Ok(index.search_key(hash, row, found)),
            // The index may have been packed since the last step, so this replaces what was found.
            Self::Packed(index) => {
                *found = index.keyed(hash)?;
                Ok(None)
            }
        }
    }
}
