//! What a count was at earlier times, from which its rates follow.
//!
//! Each window is cut into steps, and the count is sampled at the start of every step in which it
//! rose. So a meter that is idle costs nothing, and a busy one a few dozen samples.

use std::collections::VecDeque;
use std::time::Duration;

use super::counters::Counters;

/// The steps in a window. The newest is under way, so a window covers at least nine tenths of its
/// length, and a rate is taken over the time that it does cover.
const STEPS: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Window {
    TenSeconds,
    Minute,
    TenMinutes,
    Hour,
    Day,
}

impl Window {
    const ALL: [Window; 5] =
        [Window::TenSeconds, Window::Minute, Window::TenMinutes, Window::Hour, Window::Day];

    fn step_seconds(self) -> u64 {
        let seconds = match self {
            Window::TenSeconds => 10,
            Window::Minute => 60,
            Window::TenMinutes => 600,
            Window::Hour => 3600,
            Window::Day => 86_400,
        };
        seconds / STEPS
    }

    /// When the step that `uptime` is in began, in seconds since the start.
    fn step_start(self, uptime: Duration) -> u64 {
        uptime.as_secs() - uptime.as_secs() % self.step_seconds()
    }

    /// When the oldest step that is still in the window began.
    fn start(self, uptime: Duration) -> u64 {
        self.step_start(uptime).saturating_sub((STEPS - 1) * self.step_seconds())
    }
}

/// What passed within a window.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Throughput {
    pub count: Counters,
    span: Duration,
}

impl Throughput {
    /// The rate of `amount`, which is one of the figures in the count.
    pub fn per_second(&self, amount: u64) -> f64 {
        amount as f64 / self.span.as_secs_f64().max(1.0)
    }

    pub fn messages_per_second(&self) -> f64 {
        self.per_second(self.count.messages)
    }
}

#[derive(Default)]
pub(super) struct History {
    sampled: Counters,
    /// For each window, oldest first: when a step began, and the count by then.
    samples: [VecDeque<(u64, Counters)>; Window::ALL.len()],
}

impl History {
    pub fn sample(&mut self, count: Counters, uptime: Duration) {
        if count == self.sampled {
            return;
        }
        for (window, samples) in Window::ALL.into_iter().zip(&mut self.samples) {
            let step = window.step_start(uptime);
            if samples.back().is_none_or(|&(began, _)| began != step) {
                samples.retain(|&(began, _)| began >= window.start(uptime));
                samples.push_back((step, self.sampled));
            }
        }
        self.sampled = count;
    }

    pub fn throughput(&self, window: Window, count: Counters, uptime: Duration) -> Throughput {
        let start = window.start(uptime);
        let oldest = self.samples[window as usize].iter().find(|&&(began, _)| began >= start);
        let before = oldest.map_or(self.sampled, |&(_, count)| count);
        Throughput { count: count - before, span: uptime - Duration::from_secs(start) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn messages(messages: u64) -> Counters {
        Counters { messages, ..Counters::default() }
    }

    #[test]
    fn a_steady_stream_has_its_rate_in_every_window_and_few_samples() {
        const END: u64 = 100_000;
        let mut history = History::default();
        (0..END).for_each(|second| {
            history.sample(messages(7 * (second + 1)), Duration::from_secs(second))
        });
        for window in Window::ALL {
            let throughput =
                history.throughput(window, messages(7 * END), Duration::from_secs(END));
            assert_eq!(throughput.messages_per_second(), 7.0, "{window:?}");
        }
        assert!(history.samples.iter().all(|samples| samples.len() as u64 <= STEPS));
    }

    #[test]
    fn a_burst_counts_at_once_and_leaves_each_window_in_turn() {
        let mut history = History::default();
        let seen = |history: &History, second| {
            Window::ALL.map(|window| {
                history.throughput(window, messages(50), Duration::from_secs(second)).count.messages
            })
        };
        assert_eq!(seen(&history, 1000), [50; 5]);
        history.sample(messages(50), Duration::from_secs(1000));
        assert_eq!(seen(&history, 1005), [50; 5]);
        assert_eq!(seen(&history, 1061), [0, 0, 50, 50, 50]);
        assert_eq!(seen(&history, 5000), [0, 0, 0, 0, 50]);
        assert_eq!(seen(&history, 90_000), [0; 5]);
    }
}
