//! The parts of Apache's record layout that the rest of the broker needs as typed values.

use graymq_commitlog::Record;
pub(crate) use graymq_remoting::messages::OffsetId;

use crate::model::{QueueId, property, system_topic};

const COMPRESSED: i32 = 0x1;
const TRANSACTION_BITS: i32 = 0xc;
const TRANSACTION_COMMITTED: i32 = 0x8;
const CODEC_BITS: i32 = 0x700;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Compression {
    Zlib,
    Lz4,
    Zstd,
    Unknown,
}

/// A record's `sysFlag`. Bits that mean nothing to the broker are stored as the producer set them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct RecordFlags(i32);

impl RecordFlags {
    pub fn from_bits(bits: i32) -> RecordFlags {
        RecordFlags(bits)
    }

    pub fn of(record: &Record) -> RecordFlags {
        RecordFlags(record.sys_flag())
    }

    pub(super) fn bits(self) -> i32 {
        self.0
    }

    /// How the producer has compressed the body.
    pub fn compression(self) -> Option<Compression> {
        (self.0 & COMPRESSED != 0).then_some(match (self.0 & CODEC_BITS) >> 8 {
            0 | 3 => Compression::Zlib,
            1 => Compression::Lz4,
            2 => Compression::Zstd,
            _ => Compression::Unknown,
        })
    }

    pub fn without_transaction_state(self) -> RecordFlags {
        RecordFlags(self.0 & !TRANSACTION_BITS)
    }

    pub fn committed(self) -> RecordFlags {
        RecordFlags(self.0 | TRANSACTION_COMMITTED)
    }
}

/// The id that is made of a record's broker address and log position.
pub(crate) fn offset_id(record: &Record) -> OffsetId {
    OffsetId { store_host: record.store_host(), log_position: record.position().0 }
}

/// The topic and queue that a record was sent to. A pending message is stored in a system topic,
/// and names them in its properties.
pub(crate) fn destination_of(record: &Record) -> (&str, QueueId) {
    match record.property(property::REAL_TOPIC) {
        Some(topic) if system_topic::is_internal(record.topic()) => {
            let queue = record.property(property::REAL_QUEUE).and_then(|queue| queue.parse().ok());
            (topic, queue.unwrap_or(0))
        }
        _ => (record.topic(), record.queue_id()),
    }
}
