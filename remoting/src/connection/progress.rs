//! Tells whether a connection that holds counted memory is still moving bytes.

use std::pin::Pin;
use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// How often a connection that holds memory, or waits for it, looks at the budget again.
const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Moving fewer bytes than this is no progress.
const PROGRESS_BYTES: usize = 64 << 10;

pub(super) struct Progress {
    /// Read and written since `since`.
    moved_bytes: usize,
    since: Instant,
    timer: Pin<Box<Sleep>>,
}

impl Progress {
    pub fn start() -> Self {
        Self { moved_bytes: 0, since: Instant::now(), timer: Box::pin(sleep(CHECK_INTERVAL)) }
    }

    pub fn add(&mut self, moved_bytes: usize) {
        self.moved_bytes += moved_bytes;
    }

    /// Whether a check has just found no progress in `limit`. The task is woken for the next check.
    pub fn is_stalled(&mut self, cx: &mut Context<'_>, limit: Duration) -> bool {
        let mut is_stalled = false;
        while self.timer.as_mut().poll(cx).is_ready() {
            if self.moved_bytes >= PROGRESS_BYTES {
                self.moved_bytes = 0;
                self.since = Instant::now();
            }
            is_stalled = self.since.elapsed() >= limit;
            self.timer.as_mut().reset(Instant::now() + CHECK_INTERVAL);
        }
        is_stalled
    }
}
