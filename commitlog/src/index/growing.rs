//! The index of a segment that is being written or scanned. Adding a record is two pushes.

use std::ops::{Range, RangeInclusive};

use rustc_hash::FxHashMap;

use super::rows::{Hashes, Key, Slot, part_of_run};
use crate::record::Frame;

/// The lower bound of the store times of a segment in which the clock went back. It is a true
/// bound, and it tells a search by time that it cannot use binary search there.
pub(crate) const UNORDERED: i64 = i64::MIN;
/// How many keys one step of a search compares. A step takes a few microseconds.
const KEYS_PER_STEP: usize = 8192;

pub(super) struct Run {
    pub first: u64,
    pub slots: Vec<Slot>,
}

impl Run {
    pub(super) fn starting_at(first: u64) -> Self {
        Self { first, slots: Vec::new() }
    }

    /// Adds the slot of `offset`, after one for each lost record before it.
    #[inline]
    pub(super) fn put(&mut self, offset: u64, slot: Slot) {
        while self.end() < offset {
            self.slots.push(Slot { at: slot.at, ..Slot::default() });
        }
        if self.end() == offset {
            self.slots.push(slot);
        }
    }

    fn end(&self) -> u64 {
        self.first + self.slots.len() as u64
    }
}

pub(crate) struct Growing {
    /// By queue serial. The store chooses those, so a quick hash is safe.
    pub(super) runs: FxHashMap<u64, Run>,
    /// In log order. A search reads them all, but searches are rare, and a hash table would cost
    /// each append a cache miss.
    pub(super) keys: Vec<Key>,
    min_store_time: i64,
    max_store_time: i64,
}

impl Growing {
    pub fn new() -> Self {
        Self {
            runs: FxHashMap::default(),
            keys: Vec::new(),
            min_store_time: i64::MAX,
            max_store_time: i64::MIN,
        }
    }

    #[inline]
    pub fn add(
        &mut self,
        queue_serial: u64,
        offset: u64,
        slot: Slot,
        key_hashes: &[u32],
        store_time: i64,
    ) {
        self.runs.entry(queue_serial).or_insert_with(|| Run::starting_at(offset)).put(offset, slot);
        for &hash in key_hashes {
            self.keys.push(Key::new(hash, slot.at));
        }
        let lower_bound = if store_time < self.max_store_time { UNORDERED } else { store_time };
        self.widen_store_times(lower_bound..=store_time);
    }

    #[inline]
    pub(super) fn widen_store_times(&mut self, times: RangeInclusive<i64>) {
        self.min_store_time = self.min_store_time.min(*times.start());
        self.max_store_time = self.max_store_time.max(*times.end());
    }

    /// Adds a record that was read back from the log.
    pub fn add_frame(&mut self, segment_base: u64, frame: &Frame<'_>) {
        let hashes = Hashes::of(frame.properties(), frame.trailer.keyed);
        let slot = Slot {
            at: (frame.position - segment_base) as u32,
            size: frame.size() as u32,
            tag_hash: hashes.tag,
            label: frame.trailer.label,
        };
        self.add(
            frame.trailer.queue_serial,
            frame.queue_offset(),
            slot,
            &hashes.keys,
            frame.store_time(),
        );
    }

    /// Starts a copy of the index for the records that start within `byte_range`. It has only
    /// their keys; [`Self::copy_run`] adds each queue. Appends can go on between the steps.
    pub fn start_part(&self, byte_range: &Range<u32>) -> Self {
        let keys = self.keys[rows_within(&self.keys, byte_range, |key| key.at())].to_vec();
        Self { runs: FxHashMap::default(), keys, ..*self }
    }

    pub fn queue_serials(&self) -> Vec<u64> {
        self.runs.keys().copied().collect()
    }

    /// Copies one queue's slots for the records that start within `byte_range` into `part`.
    pub fn copy_run(&self, queue_serial: u64, byte_range: &Range<u32>, part: &mut Self) {
        let Some(run) = self.runs.get(&queue_serial) else { return };
        let rows = rows_within(&run.slots, byte_range, |slot| slot.at);
        if !rows.is_empty() {
            let first = run.first + rows.start as u64;
            part.runs.insert(queue_serial, Run { first, slots: run.slots[rows].to_vec() });
        }
    }

    /// Where the last record starts.
    pub fn last_at(&self) -> Option<u32> {
        self.runs.values().filter_map(|run| run.slots.last()).map(|slot| slot.at).max()
    }

    pub(super) fn store_times(&self) -> RangeInclusive<i64> {
        self.min_store_time..=self.max_store_time
    }

    pub(super) fn run(&self, queue_serial: u64) -> Option<Range<u64>> {
        self.runs.get(&queue_serial).map(|run| run.first..run.end())
    }

    pub(super) fn run_ends(&self) -> Vec<(u64, u64)> {
        self.runs.iter().map(|(&serial, run)| (serial, run.end())).collect()
    }

    pub(super) fn slots(&self, queue_serial: u64, offsets: Range<u64>) -> &[Slot] {
        self.runs.get(&queue_serial).map_or(&[], |run| part_of_run(&run.slots, run.first, offsets))
    }

    pub(super) fn search_key(&self, hash: u32, row: usize, found: &mut Vec<u32>) -> Option<usize> {
        let end = self.keys.len().min(row + KEYS_PER_STEP);
        let keys = self.keys.get(row..end)?;
        found.extend(keys.iter().filter(|key| key.hash() == hash).map(|key| key.at()));
        (end < self.keys.len()).then_some(end)
    }
}

/// Which of `rows`, which are in log order, are of records that start within `byte_range`.
fn rows_within<T>(rows: &[T], byte_range: &Range<u32>, at: impl Fn(&T) -> u32) -> Range<usize> {
    let first_from = |byte: u32| rows.partition_point(|row| at(row) < byte);
    first_from(byte_range.start)..first_from(byte_range.end)
}
