//! Counting what is stored and what is delivered, since the broker started.
//!
//! Each topic and each group has its own [`Meter`]s. Sends and pulls add to them. Once a second,
//! the meters that have changed are sampled, and every rate comes from those samples.

mod bounded_map;
mod counters;
mod history;
mod meter;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub(crate) use counters::Counters;
pub(crate) use history::{Throughput, Window};
pub(crate) use meter::Meter;
use parking_lot::Mutex;

use self::bounded_map::BoundedMap;
use crate::model::{Lane, Timestamp, TopicName};

/// How many of one group's topics are counted apart.
const MAX_TOPICS: usize = 256;
const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// What one group has been delivered.
pub(crate) type MetersByTopic = BoundedMap<TopicName, Meter, MAX_TOPICS>;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub stored: Counters,
    pub delivered: Counters,
}

/// The totals as they were when yesterday and today began, in UTC.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DailyTotals {
    pub yesterday: Totals,
    pub today: Totals,
    /// Today, counted from the Unix epoch.
    day: Option<i64>,
}

/// The meters of the whole broker, which outlive deleted topics and groups.
pub(crate) struct Stats {
    pub stored: Arc<Meter>,
    pub delivered: Arc<Meter>,
    /// Its batches are the pulls that were answered with no message.
    pub empty_pulls: Arc<Meter>,
    started: Instant,
    /// The meters that have changed since the last sample.
    changed: Mutex<Vec<Arc<Meter>>>,
    daily: Mutex<DailyTotals>,
}

impl Default for Stats {
    fn default() -> Stats {
        Stats {
            stored: Arc::default(),
            delivered: Arc::default(),
            empty_pulls: Arc::default(),
            started: Instant::now(),
            changed: Mutex::default(),
            daily: Mutex::default(),
        }
    }
}

impl Stats {
    #[inline]
    pub fn add(&self, meter: &Arc<Meter>, lane: &Lane, count: Counters) {
        if meter.add(lane, count) {
            self.changed.lock().push(Arc::clone(meter));
        }
    }

    pub fn sample(&self, now: Timestamp) {
        let changed = std::mem::take(&mut *self.changed.lock());
        for meter in changed {
            meter.sample(self.uptime());
        }
        let day = now.0 / DAY_MILLIS;
        let mut daily = self.daily.lock();
        if daily.day.replace(day).is_some_and(|previous| previous != day) {
            daily.yesterday = daily.today;
            daily.today = self.totals();
        }
    }

    pub fn uptime(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn totals(&self) -> Totals {
        Totals { stored: self.stored.total(), delivered: self.delivered.total() }
    }

    pub fn daily_totals(&self) -> DailyTotals {
        *self.daily.lock()
    }

    /// What has passed through `meter` lately.
    pub fn throughput(&self, meter: &Meter, window: Window) -> Throughput {
        meter.throughput(window, self.uptime())
    }
}
