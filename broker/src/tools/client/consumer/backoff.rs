//! Slows down a consumer that has to reopen its queues again and again, for example because the
//! broker closes each connection that pulls.

use std::time::Duration;

use tokio::time::Instant;

use super::options::RETRY_PAUSE;

/// How many times in a row the queues are reopened without a pause.
const IMMEDIATE_REOPENS: usize = 8;
/// After this long without a reopening, the count starts from zero.
const RESET_AFTER: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct Backoff {
    reopens: usize,
    last_reopen: Option<Instant>,
}

impl Backoff {
    fn recent_reopens(&self) -> usize {
        match self.last_reopen {
            Some(last) if last.elapsed() < RESET_AFTER => self.reopens,
            _ => 0,
        }
    }

    pub fn record_reopen(&mut self) {
        self.reopens = self.recent_reopens() + 1;
        self.last_reopen = Some(Instant::now());
    }

    /// While this is true, reopening a queue does not count as progress.
    pub fn is_active(&self) -> bool {
        self.recent_reopens() > IMMEDIATE_REOPENS
    }

    /// How long to wait before the next reopening.
    pub fn pause(&self) -> Duration {
        if self.is_active() { RETRY_PAUSE } else { Duration::ZERO }
    }
}
