//! The memory that held pulls and pops may take, on one connection and on all together. Counting
//! them is not enough: a short request can wait on a thousand queues, and each may bring a long filter.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::error::Error;

const MAX_CONNECTION_BYTES: usize = 64 << 20;
/// The broker counts a connection's bytes in whole steps. So it seldom counts at all, and a
/// connection can always hold a few requests.
const STEP_BYTES: usize = 64 << 10;
/// About what it takes to hold a request, to wait on one queue, and to keep one byte of a filter in
/// its parsed form.
const REQUEST_BYTES: usize = 512;
const QUEUE_BYTES: usize = 256;
const FILTER_FACTOR: usize = 16;

/// What the held requests of all connections share.
pub(crate) struct LongPollMemory {
    limit_bytes: usize,
    used_steps: AtomicUsize,
}

impl LongPollMemory {
    pub fn new(limit_bytes: usize) -> Arc<LongPollMemory> {
        Arc::new(LongPollMemory { limit_bytes, used_steps: AtomicUsize::new(0) })
    }
}

/// One connection's use of a [`LongPollMemory`].
pub(crate) struct LongPollBudget(Arc<Usage>);

struct Usage {
    bytes: AtomicUsize,
    memory: Arc<LongPollMemory>,
}

/// A part of a [`LongPollBudget`], which is given back when this is dropped.
pub(super) struct Reservation {
    usage: Arc<Usage>,
    bytes: usize,
}

impl LongPollBudget {
    pub fn new(memory: &Arc<LongPollMemory>) -> LongPollBudget {
        LongPollBudget(Arc::new(Usage { bytes: AtomicUsize::new(0), memory: Arc::clone(memory) }))
    }

    /// Makes room for a request that waits on `queues`, with its own filter and other `text`.
    pub(super) fn reserve(
        &self,
        queues: usize,
        filter_bytes: usize,
        text: &str,
    ) -> Result<Reservation, Error> {
        let bytes =
            REQUEST_BYTES + queues * QUEUE_BYTES + filter_bytes * FILTER_FACTOR + text.len();
        let before = self.0.bytes.fetch_add(bytes, Ordering::Relaxed);
        let reservation = Reservation { usage: Arc::clone(&self.0), bytes };
        let steps = steps_between(before, before + bytes);
        if steps > 0 {
            let LongPollMemory { limit_bytes, used_steps } = &*self.0.memory;
            let used = (used_steps.fetch_add(steps, Ordering::Relaxed) + steps) * STEP_BYTES;
            let what = "bytes in all held pulls and pops (a quarter of maxConnectionMemoryBytes)";
            Error::check_limit(what, used, *limit_bytes)?;
        }
        let what = "bytes in one connection's held pulls and pops";
        Error::check_limit(what, before + bytes, MAX_CONNECTION_BYTES)?;
        Ok(reservation)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let before = self.usage.bytes.fetch_sub(self.bytes, Ordering::Relaxed);
        let steps = steps_between(before - self.bytes, before);
        if steps > 0 {
            self.usage.memory.used_steps.fetch_sub(steps, Ordering::Relaxed);
        }
    }
}

fn steps_between(low_bytes: usize, high_bytes: usize) -> usize {
    high_bytes / STEP_BYTES - low_bytes / STEP_BYTES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn connections_share_one_limit_and_each_can_always_hold_a_few_requests() {
        let memory = LongPollMemory::new(10 * STEP_BYTES);
        let fill = || {
            let budget = LongPollBudget::new(&memory);
            Vec::from_iter(std::iter::from_fn(|| budget.reserve(2, 0, "").ok()))
        };
        // Each request takes 1 KiB.
        let first = fill();
        assert_eq!(first.len(), 11 * 64 - 1);
        assert_eq!(fill().len(), 63);
        drop(first);
        assert_eq!(fill().len(), 11 * 64 - 1);
    }
}
