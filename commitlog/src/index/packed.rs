//! The index of a finished segment: a header and three sorted tables, searched in place.
//!
//! Opening checks the header alone, so that a restart does not read the indexes of the whole log.
//! Each table is checked before its first use.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, OnceLock};

use bytes::{Buf, BufMut, Bytes};

use super::growing::Growing;
use super::rows::{Corrupt, Key, Slot, part_of_run};
use crate::mapping::Mapping;
use crate::model::Label;
use crate::record::Salt;

const HEADER_BYTES: usize = 64;
const RUN_BYTES: usize = 24;
const SLOT_BYTES: usize = 28;
const KEY_BYTES: usize = 8;

/// Rows of `N` bytes.
struct Table<const N: usize> {
    bytes: Bytes,
    crc: u32,
    intact: OnceLock<bool>,
}

impl<const N: usize> Table<N> {
    /// Takes the table that `header` describes next off the front of `tables`.
    fn take(header: &mut &[u8], tables: &mut Bytes) -> Option<Self> {
        let len = (header.get_u32() as usize).checked_mul(N).filter(|&len| len <= tables.len())?;
        Some(Self { bytes: tables.split_to(len), crc: header.get_u32(), intact: OnceLock::new() })
    }

    fn rows(&self) -> Result<&[[u8; N]], Corrupt> {
        let intact = *self.intact.get_or_init(|| crc32fast::hash(&self.bytes) == self.crc);
        if intact { Ok(self.bytes.as_chunks().0) } else { Err(Corrupt) }
    }
}

struct Run {
    queue_serial: u64,
    offsets: Range<u64>,
    rows: Range<usize>,
}

impl Run {
    fn decode(row: &[u8; RUN_BYTES]) -> Self {
        let mut row = &row[..];
        let queue_serial = row.get_u64();
        let first = row.get_u64();
        let first_row = row.get_u32() as usize;
        let len = row.get_u32() as usize;
        Self { queue_serial, offsets: first..first + len as u64, rows: first_row..first_row + len }
    }
}

pub(crate) struct Packed {
    store_times: RangeInclusive<i64>,
    runs: Table<RUN_BYTES>,
    slots: Table<SLOT_BYTES>,
    keys: Table<KEY_BYTES>,
    /// The mapped file that holds the tables, or `None` if they are on the heap.
    file: Option<Arc<Mapping>>,
}

impl Packed {
    /// The file form of `index`, for the segment that covers `span`.
    pub fn encode(index: &Growing, span: Range<u64>, salt: Salt) -> Vec<u8> {
        let mut runs: Vec<_> = index.runs.iter().collect();
        runs.sort_unstable_by_key(|(serial, _)| **serial);
        let mut keys = index.keys.clone();
        keys.sort_unstable();
        let slot_count = runs.iter().map(|(_, run)| run.slots.len()).sum();
        let tables = [(runs.len(), RUN_BYTES), (slot_count, SLOT_BYTES), (keys.len(), KEY_BYTES)];

        let mut bytes = Vec::with_capacity(
            HEADER_BYTES + tables.iter().map(|(rows, len)| rows * len).sum::<usize>(),
        );
        bytes.resize(HEADER_BYTES, 0);
        let mut first_row = 0;
        for (serial, run) in &runs {
            bytes.put_u64(**serial);
            bytes.put_u64(run.first);
            bytes.put_u32(first_row);
            bytes.put_u32(run.slots.len() as u32);
            first_row += run.slots.len() as u32;
        }
        for slot in runs.iter().flat_map(|(_, run)| &run.slots) {
            bytes.put_u32(slot.at);
            bytes.put_u32(slot.size);
            bytes.put_i32(slot.tag_hash);
            bytes.put_u64(slot.label.0[0]);
            bytes.put_u64(slot.label.0[1]);
        }
        keys.iter().for_each(|key| bytes.put_u64(key.0));

        let mut header = Vec::with_capacity(HEADER_BYTES);
        header.put_u32(salt.0);
        header.put_u64(span.start);
        header.put_u64(span.end);
        header.put_i64(*index.store_times().start());
        header.put_i64(*index.store_times().end());
        let mut at = HEADER_BYTES;
        for (rows, len) in tables {
            header.put_u32(rows as u32);
            header.put_u32(crc32fast::hash(&bytes[at..at + rows * len]));
            at += rows * len;
        }
        header.put_u32(crc32fast::hash(&header));
        bytes[..HEADER_BYTES].copy_from_slice(&header);
        bytes
    }

    /// The index in `bytes`, if it has the right length and is that of the segment that covers `span`.
    pub fn open(mut bytes: Bytes, span: Range<u64>, salt: Salt) -> Option<Self> {
        let (index, covered) = Self::take(&mut bytes, salt)?;
        (covered == span && bytes.is_empty()).then_some(index)
    }

    /// Like [`Self::open`], for a mapped file.
    pub fn of_file(file: &Arc<Mapping>, span: Range<u64>, salt: Salt) -> Option<Self> {
        let index = Self::open(file.share(0..file.published().len()), span, salt)?;
        let index = Self { file: Some(Arc::clone(file)), ..index };
        // Reading the header has mapped the pages around it too.
        index.release_pages();
        Some(index)
    }

    /// Takes an index off the front of `bytes`, and tells what range of the log it covers.
    pub(super) fn take(bytes: &mut Bytes, salt: Salt) -> Option<(Self, Range<u64>)> {
        let header: [u8; HEADER_BYTES] = *bytes.first_chunk()?;
        let (mut header, crc) = header.split_last_chunk()?;
        if crc32fast::hash(header) != u32::from_be_bytes(*crc) || Salt(header.get_u32()) != salt {
            return None;
        }
        bytes.advance(HEADER_BYTES);
        let span = header.get_u64()..header.get_u64();
        let index = Self {
            store_times: header.get_i64()..=header.get_i64(),
            runs: Table::take(&mut header, bytes)?,
            slots: Table::take(&mut header, bytes)?,
            keys: Table::take(&mut header, bytes)?,
            file: None,
        };
        Some((index, span))
    }

    /// Checks every table.
    pub fn is_intact(&self) -> bool {
        self.runs.rows().is_ok() && self.slots.rows().is_ok() && self.keys.rows().is_ok()
    }

    pub fn release_pages(&self) {
        if let Some(file) = &self.file {
            file.release_pages();
        }
    }

    pub(super) fn store_times(&self) -> RangeInclusive<i64> {
        self.store_times.clone()
    }

    fn find_run(&self, queue_serial: u64) -> Result<Option<Run>, Corrupt> {
        let rows = self.runs.rows()?;
        let found = rows.binary_search_by_key(&queue_serial, |row| Run::decode(row).queue_serial);
        Ok(found.ok().map(|at| Run::decode(&rows[at])))
    }

    pub(super) fn run(&self, queue_serial: u64) -> Result<Option<Range<u64>>, Corrupt> {
        Ok(self.find_run(queue_serial)?.map(|run| run.offsets))
    }

    /// The serial and the run of every queue.
    pub(super) fn runs(&self) -> Result<impl Iterator<Item = (u64, Range<u64>)>, Corrupt> {
        Ok(self.runs.rows()?.iter().map(Run::decode).map(|run| (run.queue_serial, run.offsets)))
    }

    pub(super) fn run_ends(&self) -> Result<Vec<(u64, u64)>, Corrupt> {
        Ok(self.runs()?.map(|(serial, offsets)| (serial, offsets.end)).collect())
    }

    pub(super) fn keys(&self) -> Result<impl Iterator<Item = Key>, Corrupt> {
        Ok(self.keys.rows()?.iter().map(|row| Key(u64::from_be_bytes(*row))))
    }

    pub(super) fn slots(
        &self,
        queue_serial: u64,
        offsets: Range<u64>,
    ) -> Result<impl Iterator<Item = Slot>, Corrupt> {
        let rows = match self.find_run(queue_serial)? {
            Some(run) => part_of_run(
                self.slots.rows()?.get(run.rows).ok_or(Corrupt)?,
                run.offsets.start,
                offsets,
            ),
            None => &[],
        };
        Ok(rows.iter().map(|row| {
            let mut row = &row[..];
            Slot {
                at: row.get_u32(),
                size: row.get_u32(),
                tag_hash: row.get_i32(),
                label: Label([row.get_u64(), row.get_u64()]),
            }
        }))
    }

    pub(super) fn keyed(&self, hash: u32) -> Result<Vec<u32>, Corrupt> {
        let rows = self.keys.rows()?;
        let decode = |row: &[u8; KEY_BYTES]| Key(u64::from_be_bytes(*row));
        let first = rows.partition_point(|row| decode(row).hash() < hash);
        Ok(rows[first..]
            .iter()
            .map(decode)
            .take_while(|key| key.hash() == hash)
            .map(Key::at)
            .collect())
    }
}
