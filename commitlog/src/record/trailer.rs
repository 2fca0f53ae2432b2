//! The trailer that follows each record in the log, and its checksum.

use super::layout::{Cursor, checked_field};
use crate::model::{Label, LogPosition};

pub(crate) const TRAILER_BYTES: usize = 36;

const KEYED: u8 = 1;
const SETTLES: u8 = 2;
const STARTS_BATCH: u8 = 4;
const ENDS_BATCH: u8 = 8;
/// The queue's serial shares a word with the flags, which take its top byte.
const SERIAL_BITS: u32 = 56;

/// A store's secret. Without it nobody can write a body that passes for a frame.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Salt(pub u32);

impl Salt {
    /// The check over a whole frame. It carries on from the body's CRC, which the record needs
    /// anyway, so that the body is read once.
    #[inline]
    pub fn frame_crc(
        self,
        position: u64,
        body_crc: u32,
        before_body: &[u8],
        after_body: &[u8],
    ) -> u32 {
        let seed = body_crc ^ self.0 ^ position as u32 ^ (position >> 32) as u32;
        let mut hasher = crc32fast::Hasher::new_with_initial(seed);
        hasher.update(before_body);
        hasher.update(after_body);
        hasher.finalize()
    }
}

/// What the store keeps about a record besides what clients get.
#[derive(Clone, Copy)]
pub(crate) struct Trailer {
    pub label: Label,
    pub settles: Option<LogPosition>,
    pub queue_serial: u64,
    pub keyed: bool,
    pub starts_batch: bool,
    pub ends_batch: bool,
}

impl Trailer {
    /// Writes all but the CRC.
    #[inline]
    pub fn put(&self, out: &mut Cursor<'_>) {
        let bit = |set: bool, bit: u8| if set { bit } else { 0 };
        let flags = bit(self.keyed, KEYED)
            | bit(self.settles.is_some(), SETTLES)
            | bit(self.starts_batch, STARTS_BATCH)
            | bit(self.ends_batch, ENDS_BATCH);
        out.put(&self.label.0[0].to_be_bytes());
        out.put(&self.label.0[1].to_be_bytes());
        out.put(&self.settles.unwrap_or_default().0.to_be_bytes());
        out.put(&(u64::from(flags) << SERIAL_BITS | self.queue_serial).to_be_bytes());
    }

    pub(super) fn decode(bytes: &[u8]) -> Self {
        let word = |index: usize| u64::from_be_bytes(checked_field(bytes, index * 8));
        let flags = (word(3) >> SERIAL_BITS) as u8;
        Self {
            label: Label([word(0), word(1)]),
            settles: (flags & SETTLES != 0).then(|| LogPosition(word(2))),
            queue_serial: word(3) & ((1 << SERIAL_BITS) - 1),
            keyed: flags & KEYED != 0,
            starts_batch: flags & STARTS_BATCH != 0,
            ends_batch: flags & ENDS_BATCH != 0,
        }
    }
}
