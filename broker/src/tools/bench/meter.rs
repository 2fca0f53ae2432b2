//! Counting messages and their latencies while a benchmark runs.

use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::{Latency, Measurement};

/// A longer wait is recorded as this long.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
const SIGNIFICANT_DIGITS: u8 = 3;

pub(super) struct Meter {
    began: Instant,
    last: Instant,
    messages: u64,
    micros: Histogram<u64>,
}

impl Meter {
    pub fn start() -> Meter {
        let micros = Histogram::new_with_max(LONGEST_WAIT.as_micros() as u64, SIGNIFICANT_DIGITS)
            .expect("the bounds are valid");
        let now = Instant::now();
        Meter { began: now, last: now, messages: 0, micros }
    }

    pub fn messages(&self) -> u64 {
        self.messages
    }

    /// Counts `messages`, and records one latency: the time from `since` to `now`.
    pub fn record(&mut self, messages: u64, since: Instant, now: Instant) {
        self.micros.saturating_record(now.duration_since(since).as_micros() as u64);
        self.messages += messages;
        self.last = now;
    }

    /// At a fixed `rate`, the measured time is at least `messages / rate`, so that the last message
    /// counts with its whole interval.
    pub fn measurement(&self, name: &'static str, rate: Option<u64>) -> Measurement {
        let least = rate.map_or(0.0, |rate| self.messages as f64 / rate as f64);
        let took = (self.last - self.began).max(Duration::from_secs_f64(least));
        let at = |quantile| self.micros.value_at_quantile(quantile);
        let latency_micros = (!self.micros.is_empty()).then(|| Latency {
            p50: at(0.5),
            p90: at(0.9),
            p99: at(0.99),
            p999: at(0.999),
            max: self.micros.max(),
        });
        Measurement { latency_micros, ..Measurement::new(name, self.messages, took) }
    }
}
