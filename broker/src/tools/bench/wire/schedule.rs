//! When each message is due.
//!
//! At a fixed rate, a message's latency counts from when it was due and not from when it left. A
//! stalled broker holds the sender up too, and the messages that could not leave meanwhile would
//! otherwise look quick: the error known as coordinated omission.

use std::cell::Cell;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{io, thread};

use tokio::sync::Notify;

/// At high rates, one tick stands for all the messages that come due in this time.
const SHORTEST_TICK: Duration = Duration::from_micros(50);
/// How long a timed run may continue past its end to send overdue messages.
const LONGEST_OVERRUN: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Amount {
    Messages(u64),
    Time(Duration),
}

impl Amount {
    /// The messages that come due at `rate` in all of a run.
    pub(super) fn at_rate(self, rate: u64) -> u64 {
        match self {
            Amount::Messages(count) => count,
            Amount::Time(span) => due_within(span, rate),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum NextSend {
    Now { number: u64, due: Instant },
    Later,
    Finished,
}

pub(super) struct Schedule {
    began: Instant,
    amount: Amount,
    rate: Option<u64>,
    next: Cell<u64>,
    tick: Arc<Notify>,
}

impl Schedule {
    pub fn start(began: Instant, amount: Amount, rate: Option<u64>) -> io::Result<Schedule> {
        let tick = Arc::default();
        if let Some(rate) = rate {
            // Tokio's timers are a millisecond coarse, which is more than the latency to measure.
            let tick = Arc::downgrade(&tick);
            thread::Builder::new().name("pacer".into()).spawn(move || pace(began, rate, &tick))?;
        }
        Ok(Schedule { began, amount, rate, next: 0.into(), tick })
    }

    /// Takes the next message, if it is due.
    pub fn take(&self, now: Instant) -> NextSend {
        let number = self.next.get();
        let due = self.rate.map_or(now, |rate| self.began + due_after(number, rate));
        let over = match self.amount {
            Amount::Messages(count) => number >= count,
            Amount::Time(span) => {
                due >= self.began + span || now >= self.began + span + LONGEST_OVERRUN
            }
        };
        if over {
            self.wake_another();
            NextSend::Finished
        } else if due > now {
            NextSend::Later
        } else {
            self.next.set(number + 1);
            NextSend::Now { number, due }
        }
    }

    /// Ends when it is worth trying to take a message again.
    pub async fn tick(&self) {
        self.tick.notified().await;
    }

    /// Wakes another connection, because this one cannot send now.
    pub fn wake_another(&self) {
        if self.rate.is_some() {
            self.tick.notify_one();
        }
    }
}

fn due_after(number: u64, rate: u64) -> Duration {
    Duration::new(number / rate, (number % rate * 1_000_000_000 / rate) as u32)
}

/// How many messages come due before `span` has passed.
pub(super) fn due_within(span: Duration, rate: u64) -> u64 {
    (span.as_nanos() * u128::from(rate)).div_ceil(1_000_000_000) as u64
}

/// Ticks until the schedule is dropped.
fn pace(began: Instant, rate: u64, tick: &Weak<Notify>) {
    while let Some(tick) = tick.upgrade() {
        let elapsed = began.elapsed();
        tick.notify_one();
        let next = (elapsed.as_secs_f64() * rate as f64) as u64 + 1;
        thread::sleep(due_after(next, rate).saturating_sub(began.elapsed()).max(SHORTEST_TICK));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_that_a_stall_held_up_keep_the_times_at_which_they_were_due() {
        let began = Instant::now();
        let at = |millis| began + Duration::from_millis(millis);
        let schedule =
            Schedule::start(began, Amount::Time(Duration::from_millis(30)), Some(100)).unwrap();
        assert_eq!(schedule.take(at(0)), NextSend::Now { number: 0, due: at(0) });
        assert_eq!(schedule.take(at(9)), NextSend::Later);
        assert_eq!(schedule.take(at(500)), NextSend::Now { number: 1, due: at(10) });
        assert_eq!(schedule.take(at(500)), NextSend::Now { number: 2, due: at(20) });
        assert_eq!(schedule.take(at(500)), NextSend::Finished);
        assert_eq!(schedule.amount.at_rate(100), 3);
    }

    #[test]
    fn a_rate_that_cannot_be_kept_does_not_make_a_run_endless() {
        let (began, span) = (Instant::now(), Duration::from_secs(1));
        let schedule = Schedule::start(began, Amount::Time(span), Some(100)).unwrap();
        assert_eq!(schedule.take(began + span), NextSend::Now { number: 0, due: began });
        assert_eq!(schedule.take(began + span + LONGEST_OVERRUN), NextSend::Finished);
    }
}
