//! Small aids for work that is repeated.

use std::fmt::Display;
use std::time::{Duration, Instant};

/// Says when a period has passed.
pub(crate) struct Interval {
    period: Duration,
    began: Instant,
}

impl Interval {
    pub fn new(period: Duration) -> Interval {
        Interval { period, began: Instant::now() }
    }

    pub fn time_left(&self) -> Duration {
        self.period.saturating_sub(self.began.elapsed())
    }

    pub fn restart(&mut self) {
        self.began = Instant::now();
    }

    /// Whether the period is over. If it is, the next one begins.
    pub fn tick(&mut self) -> bool {
        let is_over = self.time_left().is_zero();
        if is_over {
            self.restart();
        }
        is_over
    }
}

/// Logs only the first of a series of failures.
pub(crate) struct FailureLog {
    task: &'static str,
    is_failing: bool,
}

impl FailureLog {
    /// `task` completes the sentence "cannot ...".
    pub fn new(task: &'static str) -> FailureLog {
        FailureLog { task, is_failing: false }
    }

    pub fn note<T>(&mut self, outcome: Result<T, impl Display>) -> Option<T> {
        if let Err(error) = &outcome
            && !self.is_failing
        {
            tracing::error!("cannot {}, and will keep trying: {error}", self.task);
        }
        self.is_failing = outcome.is_err();
        outcome.ok()
    }
}
