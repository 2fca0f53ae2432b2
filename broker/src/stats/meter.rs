//! One stream of messages, counted by lane.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use parking_lot::Mutex;

use super::bounded_map::BoundedMap;
use super::counters::Counters;
use super::history::{History, Throughput, Window};
use crate::model::Lane;

/// How many lanes besides normal are counted apart. Producers can make up any number of marks.
const MAX_LANES: usize = 16;

#[derive(Default)]
struct AtomicCounters {
    messages: AtomicU64,
    bytes: AtomicU64,
    batches: AtomicU64,
}

impl AtomicCounters {
    fn add(&self, count: Counters) {
        self.messages.fetch_add(count.messages, Relaxed);
        self.bytes.fetch_add(count.bytes, Relaxed);
        self.batches.fetch_add(count.batches, Relaxed);
    }

    fn read(&self) -> Counters {
        Counters {
            messages: self.messages.load(Relaxed),
            bytes: self.bytes.load(Relaxed),
            batches: self.batches.load(Relaxed),
        }
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    normal: AtomicCounters,
    other_lanes: BoundedMap<Lane, AtomicCounters, MAX_LANES>,
    changed_since_sample: AtomicBool,
    /// Sends and pulls never take this lock.
    history: Mutex<History>,
}

impl Meter {
    /// Tells whether this is the first change since the last sample.
    pub(super) fn add(&self, lane: &Lane, count: Counters) -> bool {
        if lane.is_normal() {
            self.normal.add(count);
        } else {
            self.other_lanes.get_or_insert(lane).add(count);
        }
        !self.changed_since_sample.load(SeqCst) && !self.changed_since_sample.swap(true, SeqCst)
    }

    /// The lanes that have had anything. The one without a name is all that are past the limit.
    pub fn by_lane(&self) -> impl Iterator<Item = (Option<Lane>, Counters)> + use<> {
        let others =
            self.other_lanes.entries().into_iter().map(|(lane, count)| (lane, count.read()));
        let all = [(Some(Lane::NORMAL), self.normal.read())].into_iter().chain(others);
        all.filter(|(_, count)| *count != Counters::default())
    }

    pub fn total(&self) -> Counters {
        self.by_lane().fold(Counters::default(), |total, (_, count)| total + count)
    }

    pub(super) fn sample(&self, uptime: Duration) {
        self.changed_since_sample.store(false, SeqCst);
        self.history.lock().sample(self.total(), uptime);
    }

    pub(super) fn throughput(&self, window: Window, uptime: Duration) -> Throughput {
        self.history.lock().throughput(window, self.total(), uptime)
    }
}
