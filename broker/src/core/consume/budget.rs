//! The memory that one connection's held pulls and pops may take. Counting them is not enough: a
//! short request can wait on a thousand queues, and each may bring a long filter.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Error;

const MAX_BYTES: usize = 64 << 20;
/// About what it takes to wait on one queue, and to keep one byte of a filter in its parsed form.
const QUEUE_BYTES: usize = 256;
const FILTER_FACTOR: usize = 16;

/// How many bytes are in use.
#[derive(Default)]
pub(crate) struct LongPollBudget(Arc<AtomicUsize>);

/// A part of a [`LongPollBudget`], which is given back when this is dropped.
pub(super) struct Reservation {
    used: Arc<AtomicUsize>,
    bytes: usize,
}

impl LongPollBudget {
    /// Makes room for a request that waits on `queues`, with its own filter and other `text`.
    pub(super) fn reserve(
        &self,
        queues: usize,
        filter_bytes: usize,
        text: &str,
    ) -> Result<Reservation, Error> {
        let bytes = queues * QUEUE_BYTES + filter_bytes * FILTER_FACTOR + text.len();
        let used = self.0.fetch_add(bytes, Ordering::Relaxed) + bytes;
        let reservation = Reservation { used: Arc::clone(&self.0), bytes };
        Error::check_limit("bytes in one connection's held pulls and pops", used, MAX_BYTES)?;
        Ok(reservation)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.used.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}
