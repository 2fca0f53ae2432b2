//! Counting what is stored and what is served, since the broker started.
//!
//! Sends and pulls only add to relaxed atomics, which hang on the queue or the group that they
//! have in hand. The housekeeper samples those once a second, and every rate comes from that.

mod history;
mod meter;
mod register;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use graymq_commitlog::{Placed, Record};
use parking_lot::Mutex;

pub(crate) use history::{Flow, Window};
pub(crate) use meter::Count;
pub(super) use meter::Meter;

use self::register::Register;
use super::Broker;
use super::groups::GroupCell;
use super::produce::Posting;
use crate::group::EntryLabel;
use crate::model::{GroupName, Lane, Timestamp, TopicName};

/// How many of one group's topics are counted apart.
const MAX_TOPICS: usize = 256;
const DAY_MILLIS: i64 = 24 * 60 * 60 * 1000;

/// What one group has been served.
pub(super) type Served = Register<TopicName, Meter, MAX_TOPICS>;

/// The counts of the whole broker, which outlive deleted topics and groups.
pub(super) struct Traffic {
    began: Instant,
    stored: Meter,
    served: Meter,
    /// Its batches are the pulls that were answered with no message.
    missed: Meter,
    day: AtomicU64,
    mornings: Mutex<[Totals; 2]>,
}

impl Default for Traffic {
    fn default() -> Traffic {
        Traffic {
            began: Instant::now(),
            stored: Meter::default(),
            served: Meter::default(),
            missed: Meter::default(),
            day: AtomicU64::new(0),
            mornings: Mutex::default(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Totals {
    pub stored: Count,
    pub served: Count,
}

/// Something whose rate is known.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Gauged<'a> {
    Stored,
    Served,
    Missed,
    StoredIn { topic: &'a str },
    ServedTo { group: &'a str, topic: &'a str },
}

/// A count of one topic and lane. Where either is absent, it stands for all that came after the
/// limit on their number was reached.
#[derive(Clone, Debug)]
pub(crate) struct Tally {
    pub topic: Option<TopicName>,
    pub lane: Option<Lane>,
    pub count: Count,
}

fn tallies<'a>(topic: Option<&'a TopicName>, meter: &'a Meter) -> impl Iterator<Item = Tally> {
    meter.lanes().map(move |(lane, count)| Tally {
        topic: topic.cloned(),
        lane: lane.cloned(),
        count,
    })
}

impl Broker {
    /// Counts one append. A merge's copies are left out, as their originals were counted.
    pub(super) fn count_stored(&self, postings: &[Posting<'_>], placed: &[Placed]) {
        let mut all = Count::default();
        for (posting, placed) in postings.iter().zip(placed) {
            if !EntryLabel::from(posting.label).is_copy() {
                let batches = u64::from(all.batches == 0);
                let one = Count { messages: 1, bytes: placed.entry.size.into(), batches };
                posting.slot.stored.add(&posting.letter.mark, one);
                all = all + one;
            }
        }
        self.traffic.stored.add(&Lane::NORMAL, all);
    }

    /// Counts the answer to one pull or pop.
    pub(super) fn count_served<'a>(
        &self,
        cell: &GroupCell,
        topic: &TopicName,
        lane: &Lane,
        records: impl IntoIterator<Item = &'a Record>,
    ) {
        let count =
            records.into_iter().fold(Count { batches: 1, ..Count::default() }, |count, record| {
                count + Count { messages: 1, bytes: record.bytes().len() as u64, batches: 0 }
            });
        if count.messages == 0 {
            self.traffic.missed.add(&Lane::NORMAL, count);
        } else {
            cell.served.entry(topic).add(lane, count);
            self.traffic.served.add(&Lane::NORMAL, count);
        }
    }

    pub(super) fn sample_traffic(&self) {
        let (traffic, uptime) = (&self.traffic, self.uptime());
        [&traffic.stored, &traffic.served, &traffic.missed]
            .iter()
            .for_each(|meter| meter.sample(uptime));
        self.topics.all().iter().for_each(|topic| topic.stored().sample(uptime));
        for cell in self.groups.all() {
            cell.served.iter().for_each(|(_, meter)| meter.sample(uptime));
        }
        let today = (self.now().wall.0 / DAY_MILLIS).cast_unsigned();
        let last_day = traffic.day.swap(today, Ordering::Relaxed);
        if last_day != today && last_day != 0 {
            let mut mornings = traffic.mornings.lock();
            *mornings = [mornings[1], self.totals()];
        }
    }

    pub fn uptime(&self) -> Duration {
        self.traffic.began.elapsed()
    }

    pub fn started_at(&self) -> Timestamp {
        self.now().wall - self.uptime()
    }

    pub fn totals(&self) -> Totals {
        Totals { stored: self.traffic.stored.total(), served: self.traffic.served.total() }
    }

    /// The totals as they were when yesterday and today began, in UTC.
    pub fn morning_totals(&self) -> [Totals; 2] {
        *self.traffic.mornings.lock()
    }

    /// What has passed lately. Nothing has, for a topic or a group that does not exist.
    pub fn flow(&self, gauged: Gauged<'_>, window: Window) -> Flow {
        let flow = |meter: &Meter| meter.flow(window, self.uptime());
        match gauged {
            Gauged::Stored => Some(flow(&self.traffic.stored)),
            Gauged::Served => Some(flow(&self.traffic.served)),
            Gauged::Missed => Some(flow(&self.traffic.missed)),
            Gauged::StoredIn { topic } => self.topics.get(topic).map(|topic| flow(topic.stored())),
            Gauged::ServedTo { group, topic } => self.groups.get(group).and_then(|cell| {
                let mut meters = cell.served.iter();
                meters
                    .find(|(name, _)| name.is_some_and(|name| name.as_str() == topic))
                    .map(|(_, meter)| flow(meter))
            }),
        }
        .unwrap_or_default()
    }

    /// What each topic has stored, by mark, in the order of their names.
    pub fn stored_tallies(&self) -> Vec<Tally> {
        let mut topics = self.topics.all();
        topics.sort_by(|a, b| a.name.cmp(&b.name));
        topics.iter().flat_map(|topic| tallies(Some(&topic.name), topic.stored())).collect()
    }

    /// What each lane of a group has been served.
    pub fn served_tallies(&self, group: &GroupName) -> Vec<Tally> {
        let Some(cell) = self.groups.get(group.as_str()) else { return Vec::new() };
        cell.served.iter().flat_map(|(topic, meter)| tallies(topic, meter)).collect()
    }
}
