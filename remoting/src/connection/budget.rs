//! The memory that the buffers of many connections share.
//!
//! A buffer of up to [`FREE_BYTES`] is not counted, so small requests are served whatever other
//! connections do. A larger one is counted when it grows or shrinks, and not for each request.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::frame::MAX_FRAME_BYTES;

/// What a connection may always use for reading, and again for writing.
pub(super) const FREE_BYTES: usize = 32 << 10;

/// A limit on the buffers of all the connections that are given a clone of it.
///
/// When three quarters are in use, memory is *short*. Then a large frame waits until there is room
/// for all of it, a connection with unsent replies is not read, and a connection that holds memory
/// without progress is closed. The last quarter is for replies, whose size is not known beforehand.
#[derive(Debug, Clone)]
pub struct MemoryBudget(Arc<Counters>);

#[derive(Debug)]
struct Counters {
    limit_bytes: usize,
    used_bytes: AtomicUsize,
    /// The connections that wait for room for a frame.
    waiting: AtomicUsize,
}

impl MemoryBudget {
    /// A limit below 32 MiB is raised to that, so that the largest frame fits.
    pub fn new(limit_bytes: usize) -> Self {
        Self(Arc::new(Counters {
            limit_bytes: limit_bytes.max(2 * MAX_FRAME_BYTES),
            used_bytes: AtomicUsize::new(0),
            waiting: AtomicUsize::new(0),
        }))
    }

    /// The bytes that are counted now.
    pub fn used_bytes(&self) -> usize {
        self.0.used_bytes.load(Relaxed)
    }

    pub(super) fn is_short(&self) -> bool {
        self.used_bytes() >= self.short_at_bytes() || self.0.waiting.load(Relaxed) > 0
    }

    pub(super) fn is_exceeded(&self) -> bool {
        self.used_bytes() > self.0.limit_bytes
    }

    fn short_at_bytes(&self) -> usize {
        self.0.limit_bytes / 4 * 3
    }
}

/// The part of a budget that one buffer has. It is given back when this is dropped.
pub struct Reservation {
    budget: MemoryBudget,
    /// 0, or more than [`FREE_BYTES`].
    counted_bytes: usize,
    is_waiting: bool,
}

impl Reservation {
    /// It counts nothing yet.
    pub fn new(budget: &MemoryBudget) -> Self {
        Self { budget: budget.clone(), counted_bytes: 0, is_waiting: false }
    }

    /// How large the buffer may be.
    pub fn bytes(&self) -> usize {
        self.counted_bytes.max(FREE_BYTES)
    }

    /// Whether it takes from the budget.
    pub fn is_counted(&self) -> bool {
        self.counted_bytes > 0
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.is_waiting
    }

    /// Records the size of the buffer, whether or not there is room for it.
    pub fn set(&mut self, bytes: usize) {
        let bytes = if bytes > FREE_BYTES { bytes } else { 0 };
        let used = &self.budget.0.used_bytes;
        if bytes > self.counted_bytes {
            used.fetch_add(bytes - self.counted_bytes, Relaxed);
        } else if bytes < self.counted_bytes {
            used.fetch_sub(self.counted_bytes - bytes, Relaxed);
        }
        self.counted_bytes = bytes;
    }

    /// Grows to `bytes` unless memory is short.
    pub fn grow_if_spare(&mut self, bytes: usize) {
        if !self.budget.is_short() {
            self.try_grow(bytes);
        }
    }

    /// Grows to `bytes` if there is room. If there is none, memory is short until a later call
    /// succeeds.
    pub fn grow_or_wait(&mut self, bytes: usize) -> bool {
        let has_grown = self.try_grow(bytes);
        self.set_waiting(!has_grown);
        has_grown
    }

    /// Whether all the connections together are past the limit.
    pub fn is_over_budget(&self) -> bool {
        self.budget.is_exceeded()
    }

    /// Grows to `bytes` if there is room.
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let more = bytes - self.counted_bytes;
        let add = |used| Some(used + more).filter(|&sum| sum <= self.budget.short_at_bytes());
        let has_grown = self.budget.0.used_bytes.try_update(Relaxed, Relaxed, add).is_ok();
        if has_grown {
            self.counted_bytes = bytes;
        }
        has_grown
    }

    fn set_waiting(&mut self, is_waiting: bool) {
        match (self.is_waiting, is_waiting) {
            (false, true) => _ = self.budget.0.waiting.fetch_add(1, Relaxed),
            (true, false) => _ = self.budget.0.waiting.fetch_sub(1, Relaxed),
            _ => {}
        }
        self.is_waiting = is_waiting;
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
        self.set_waiting(false);
    }
}
