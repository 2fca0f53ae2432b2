//! Finding stored messages without consuming them: by key, position or time.

use std::ops::{Range, RangeInclusive};

use graymq_commitlog::{Entry, Error as LogError, Queue, Record};

use crate::core::Broker;
use crate::error::Error;
use crate::model::{LogPosition, QueueOffset, Timestamp};

/// The most messages that a key query returns, as on Apache.
const MAX_KEY_MATCHES: usize = 64;
/// The most bytes that it returns, so that the answer fits one frame.
const MAX_KEY_MATCH_BYTES: usize = 15 * 1024 * 1024;
/// The most index entries that are listed at once.
const MAX_INDEX_ENTRIES: usize = 100_000;

/// How much the log holds.
#[derive(Clone, Debug)]
pub(crate) struct LogFigures {
    pub positions: Range<LogPosition>,
    pub unflushed_bytes: u64,
    /// When its first record was stored.
    pub oldest: Option<Timestamp>,
}

/// Which side of a point in time to look on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Boundary {
    FirstAtOrAfter,
    LastAtOrBefore,
}

/// A record, unless it has expired or is damaged. Neither can be served, and stopping at one would
/// cost the messages after it too.
pub(super) fn unless_gone(read: Result<Record, LogError>) -> Result<Option<Record>, LogError> {
    match read {
        Ok(record) => Ok(Some(record)),
        Err(LogError::Expired { .. }) => Ok(None),
        Err(error @ (LogError::Damaged { .. } | LogError::NoRecord { .. })) => {
            tracing::error!("a message is skipped: {error}");
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

impl Broker {
    fn queue(&self, topic: &str, queue: i32) -> Option<Queue> {
        Some(self.topics.get(topic)?.slots.get(usize::try_from(queue).ok()?)?.queue.clone())
    }

    /// A queue's stored offsets. An unknown queue is an empty one, as on Apache.
    pub fn bounds(&self, topic: &str, queue: i32) -> Range<QueueOffset> {
        self.queue(topic, queue).map(|queue| queue.bounds()).unwrap_or_default()
    }

    /// The message at an offset.
    pub fn record_at(
        &self,
        topic: &str,
        queue: i32,
        offset: QueueOffset,
    ) -> Result<Option<Record>, Error> {
        let Some(queue) = self.queue(topic, queue) else { return Ok(None) };
        let Some(entry) = queue.entries(offset..QueueOffset(offset.0.saturating_add(1))).next()
        else {
            return Ok(None);
        };
        Ok(unless_gone(self.log.read(&entry?))?)
    }

    /// Up to `count` entries of a queue's index, from `first` on.
    pub fn index_entries(
        &self,
        topic: &str,
        queue: i32,
        first: QueueOffset,
        count: usize,
    ) -> Result<Vec<Entry>, Error> {
        Error::check_limit("index entries in one listing", count, MAX_INDEX_ENTRIES)?;
        self.queue_key(topic, queue)?;
        let Some(queue) = self.queue(topic, queue) else { return Ok(Vec::new()) };
        Ok(queue
            .entries(first..QueueOffset(first.0.saturating_add(count as u64)))
            .collect::<Result<_, _>>()?)
    }

    pub fn record_by_position(&self, position: LogPosition) -> Result<Record, Error> {
        Ok(self.log.read_at(position)?)
    }

    /// The newest messages that have `key` as their id or among their keys.
    pub fn records_by_key(
        &self,
        topic: &str,
        key: &str,
        store_times: RangeInclusive<i64>,
        limit: usize,
    ) -> Result<Vec<Record>, Error> {
        let mut records =
            self.log.find_by_key(topic, key, store_times, limit.min(MAX_KEY_MATCHES))?;
        let mut bytes = 0;
        records.retain(|record| {
            let is_first = bytes == 0;
            bytes += record.bytes().len();
            is_first || bytes <= MAX_KEY_MATCH_BYTES
        });
        Ok(records)
    }

    pub fn offset_at_time(
        &self,
        topic: &str,
        queue: i32,
        store_time: i64,
        boundary: Boundary,
    ) -> Result<QueueOffset, Error> {
        let Some(queue) = self.queue(topic, queue) else { return Ok(QueueOffset(0)) };
        Ok(match boundary {
            Boundary::FirstAtOrAfter => self.log.offset_at_time(&queue, store_time)?,
            Boundary::LastAtOrBefore => {
                let after = self.log.offset_at_time(&queue, store_time.saturating_add(1))?;
                QueueOffset(after.0.saturating_sub(1)).max(queue.bounds().start)
            }
        })
    }

    pub fn log_figures(&self) -> Result<LogFigures, Error> {
        let (start, durable, end) = (self.log.start(), self.log.durable_end(), self.log.end());
        let first = self.log.records_from(start).next().map(unless_gone).transpose()?.flatten();
        Ok(LogFigures {
            positions: start..end,
            unflushed_bytes: end.0.saturating_sub(durable.0),
            oldest: first.map(|record| Timestamp(record.store_time())),
        })
    }

    /// Where the log ends.
    pub fn log_end(&self) -> LogPosition {
        self.log.end()
    }
}
