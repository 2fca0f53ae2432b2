//! How a store is run, and how long it keeps records.

use std::ops::RangeInclusive;
use std::time::Duration;

use crate::error::Error;
use crate::model::LogPosition;

/// How appends reach the disk. In both modes an append that has returned survives a process kill,
/// and survives a power cut once [`Store::durable_end`](crate::Store::durable_end) has passed it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlushMode {
    /// Appends are copied into the mapping and synced in the background.
    Async {
        /// The time between syncs.
        interval: Duration,
    },
    /// For callers that wait for each append with [`Store::when_durable`](crate::Store::when_durable)
    /// or [`Store::flush`](crate::Store::flush). Appends use a write call, which makes small syncs
    /// much cheaper; they do not themselves wait for the disk.
    Sync,
}

/// How a store is run. Any of these may change between two runs on the same folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    /// The size of a new segment, from 4 KiB to 1 GiB. One append must fit in one segment.
    pub segment_bytes: u64,
    /// How appends reach the disk.
    pub flush: FlushMode,
    /// The most that an in-memory store holds in records and indexes. A store on disk ignores it.
    /// Records that settle earlier ones may use an eighth more.
    pub memory_limit_bytes: u64,
}

impl Options {
    const SEGMENT_BYTES: RangeInclusive<u64> = 4 << 10..=1 << 30;
    const DEFAULT_FLUSH_INTERVAL: Duration = Duration::from_millis(500);

    pub(crate) fn check(&self) -> Result<(), Error> {
        if !Self::SEGMENT_BYTES.contains(&self.segment_bytes) {
            return Err(Error::InvalidOption {
                reason: "the segment size must be from 4 KiB to 1 GiB",
            });
        }
        if self.flush_interval().is_zero() {
            return Err(Error::InvalidOption {
                reason: "the flush interval must be more than zero",
            });
        }
        Ok(())
    }

    /// How long an append that nobody waits for may stay unsynced.
    pub(crate) fn flush_interval(&self) -> Duration {
        match self.flush {
            FlushMode::Async { interval } => interval,
            FlushMode::Sync => Self::DEFAULT_FLUSH_INTERVAL,
        }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 128 << 20,
            flush: FlushMode::Async { interval: Self::DEFAULT_FLUSH_INTERVAL },
            memory_limit_bytes: 1 << 30,
        }
    }
}

/// What [`Store::expire`](crate::Store::expire) may drop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// A segment is dropped when all its records were stored before this time. A segment with a
    /// store time that is ahead of the system's clock is dropped when a later segment is that old.
    pub stored_before: i64,
    /// The oldest segments are dropped, except the last, while the log is longer than this.
    pub max_bytes: Option<u64>,
    /// Nothing at or past this position is dropped, whatever the other two say.
    pub keep_from: Option<LogPosition>,
}
