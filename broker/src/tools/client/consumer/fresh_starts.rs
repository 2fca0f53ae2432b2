//! Notices a consumer that keeps losing its queues, as when the broker ends each connection that
//! pulls. It then pauses between attempts, and they count as no progress.

use std::time::Duration;

use tokio::time::Instant;

use super::RETRY_PAUSE;

/// How many fresh starts in a row are made without a pause, and the calm that ends a row.
const PROMPT: usize = 8;
const CALM: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct FreshStarts {
    in_a_row: usize,
    last: Option<Instant>,
}

impl FreshStarts {
    fn current(&self) -> usize {
        if self.last.is_some_and(|last| last.elapsed() < CALM) { self.in_a_row } else { 0 }
    }

    pub fn note(&mut self) {
        (self.in_a_row, self.last) = (self.current() + 1, Some(Instant::now()));
    }

    pub fn are_frequent(&self) -> bool {
        self.current() > PROMPT
    }

    /// How long to wait before the next.
    pub fn pause(&self) -> Duration {
        if self.are_frequent() { RETRY_PAUSE } else { Duration::ZERO }
    }
}
