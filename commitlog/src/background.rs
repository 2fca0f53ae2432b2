//! The loops of a store's background threads.

use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use crate::maintenance;
use crate::shared::Shared;

/// How often the packer looks for work, besides when a segment fills.
const PACK_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) fn run_flusher(shared: &Shared, interval: Duration) {
    let Some(folder) = &shared.folder else { return };
    let mut last_tick = Instant::now();
    while !shared.stopping.load(Ordering::Acquire) {
        if last_tick.elapsed() >= interval {
            last_tick = Instant::now();
            // The flusher logs a failure, and gives it to every later writer.
            let _ = shared.sync_to(shared.log.end());
        }
        // A callback may use up a wake-up, so the thread parks only after a round with none.
        if !shared.flusher.serve_waiters(&shared.log, folder) {
            thread::park_timeout(interval.saturating_sub(last_tick.elapsed()));
        }
    }
}

pub(crate) fn run_packer(shared: &Shared) {
    let mut failing = false;
    let mut last_release = Instant::now();
    while !shared.stopping.load(Ordering::Acquire) {
        let outcome = maintenance::shorten_tail(shared);
        if !failing && let Err(error) = &outcome {
            tracing::warn!(%error, "cannot save an index of the log; it stays in memory for now");
        }
        failing = outcome.is_err();
        // Otherwise a reader that catches up would leave the whole log in resident memory.
        if last_release.elapsed() >= PACK_INTERVAL {
            last_release = Instant::now();
            shared.log.segments().iter().for_each(|segment| segment.release_pages());
        }
        thread::park_timeout(PACK_INTERVAL);
    }
}

/// This has a thread of its own, because the packer may be waiting for a long sync.
pub(crate) fn run_allocator(shared: &Shared) {
    while !shared.stopping.load(Ordering::Acquire) {
        shared.allocate_spare();
        thread::park();
    }
}
