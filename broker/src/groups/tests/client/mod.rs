//! A consumer that behaves as the official libraries do, including the habits that make lanes hard.
//!
//! It knows nothing of lanes. It keeps the name of the lane in which it got each offset only so
//! that the journal can show an offset that turns up in another.

mod popping;
mod profile;
mod pulling;
mod rebalance;

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use fastrand::Rng;
pub use profile::{Library, Profile};
use pulling::OpenPull;

use super::broker::{Broker, Mail, Receipt};
use super::journal::{Journal, Place, Second};
use super::log::MessageId;
use crate::model::{Lane, QueueOffset};

const HEARTBEAT_EVERY: Second = 30;
const REBALANCE_EVERY: Second = 20;
const RENEW_LOCKS_EVERY: Second = 20;
const COMMIT_EVERY: Second = 5;

/// A queue that the client has taken.
struct Reader {
    /// Differs each time that the client takes the queue.
    serial: u32,
    offset_of: Lane,
    next: QueueOffset,
    /// What it will commit.
    done: QueueOffset,
    cache: VecDeque<(QueueOffset, MessageId)>,
    /// One past the highest offset that has been in the cache.
    cached_until: QueueOffset,
    /// When to pull again; never while a pull is out.
    pull_at: Option<Second>,
    /// When an orderly consumer last got the lock, unless it has since been refused.
    locked_at: Option<Second>,
    /// It neither pulls nor consumes any more, but has yet to be removed.
    dropped: bool,
    /// When to commit which offset and remove it, after being told that its offset has moved.
    moving: Option<(Second, QueueOffset)>,
}

pub struct Client {
    pub profile: Rc<Profile>,
    journal: Journal,
    rng: Rng,
    /// Its listener is stuck in a message.
    pub stalled: bool,
    readers: BTreeMap<Place, Reader>,
    open_pulls: Vec<OpenPull>,
    /// What it has popped and not yet consumed.
    unacked: Vec<Receipt>,
    late_unlocks: Vec<(Second, Place)>,
    /// Numbers readers and pulls.
    serial: u32,
    heartbeat_at: Second,
    rebalance_at: Second,
    renew_locks_at: Second,
    commit_at: Second,
}

/// Whether `timer` has come, in which case it is set again.
fn is_due(timer: &mut Second, now: Second, every: Second) -> bool {
    let due = *timer <= now;
    if due {
        *timer = now + every;
    }
    due
}

impl Client {
    pub fn new(profile: Rc<Profile>, journal: Journal, rng: Rng) -> Client {
        Client {
            profile,
            journal,
            rng,
            stalled: false,
            readers: BTreeMap::new(),
            open_pulls: Vec::new(),
            unacked: Vec::new(),
            late_unlocks: Vec::new(),
            serial: 0,
            heartbeat_at: 0,
            rebalance_at: 0,
            renew_locks_at: 0,
            commit_at: 0,
        }
    }

    pub fn places(&self) -> impl Iterator<Item = &Place> {
        self.readers.keys()
    }

    /// Whether it has taken the queue, and has no message of it in its cache.
    pub fn holds_nothing(&self, place: &Place) -> bool {
        self.readers.get(place).is_some_and(|reader| !reader.dropped && reader.cache.is_empty())
    }

    /// Does whatever is due.
    pub fn act(&mut self, brokers: &mut [Broker]) {
        let now = self.journal.now();
        self.notice_lost_connections(brokers);
        self.read_mail(brokers);
        if is_due(&mut self.heartbeat_at, now, HEARTBEAT_EVERY) {
            self.heartbeat(brokers);
        }
        if self.profile.pops {
            self.consume_popped(brokers);
            return self.pop(brokers);
        }
        self.follow_up_pulls(brokers);
        if is_due(&mut self.rebalance_at, now, REBALANCE_EVERY) {
            self.rebalance(brokers);
        }
        if self.profile.orderly {
            self.attend_to_locks(brokers);
        }
        self.consume(brokers);
        self.pull(brokers);
        self.read_mail(brokers);
        if is_due(&mut self.commit_at, now, COMMIT_EVERY) {
            self.commit_all(brokers);
        }
    }

    /// Java 5 fails its open pulls and sends a heartbeat, which races its other requests. The
    /// others carry on as if nothing had happened.
    fn notice_lost_connections(&mut self, brokers: &[Broker]) {
        if !matches!(self.profile.library, Library::Java5) {
            return;
        }
        for (index, broker) in brokers.iter().enumerate() {
            if broker.is_up() && !broker.is_connected(&self.profile) {
                self.time_out_pulls(index);
                self.heartbeat_at = self.heartbeat_at.min(self.journal.now() + self.rng.u32(0..2));
            }
        }
    }

    fn read_mail(&mut self, brokers: &mut [Broker]) {
        for index in 0..brokers.len() {
            for mail in brokers[index].take_mail(&self.profile) {
                match mail {
                    Mail::Rebalance => self.rebalance_at = 0,
                    Mail::Answer { ticket, answer, at } => {
                        self.receive(ticket, answer, at, brokers)
                    }
                }
            }
        }
    }

    fn heartbeat(&self, brokers: &mut [Broker]) {
        for broker in brokers.iter_mut().filter(|broker| broker.is_up()) {
            broker.heartbeat(&self.profile);
        }
    }

    fn commit(&self, place: &Place, reader: &Reader, brokers: &mut [Broker]) {
        let broker = &mut brokers[place.broker];
        if broker.is_up() && !self.profile.broadcasting {
            broker.commit(&self.profile, &place.queue, reader.done, &reader.offset_of);
        }
    }

    fn commit_all(&self, brokers: &mut [Broker]) {
        self.readers.iter().for_each(|(place, reader)| self.commit(place, reader, brokers));
    }

    /// Shuts down in good order. Go does not unregister, and the others' threads may get one more
    /// pull and commit out after they have.
    pub fn shut_down(mut self, brokers: &mut [Broker]) {
        self.commit_all(brokers);
        for place in self.readers.keys().filter(|_| self.profile.orderly) {
            self.unlock(place, brokers);
        }
        if self.profile.library != Library::Go {
            for broker in brokers.iter_mut().filter(|broker| broker.is_up()) {
                broker.unregister(&self.profile);
            }
            self.readers.values_mut().for_each(|reader| reader.pull_at = Some(0));
            self.pull(brokers);
            self.commit_all(brokers);
        }
        self.disconnect(brokers);
    }

    pub fn disconnect(&self, brokers: &mut [Broker]) {
        brokers.iter_mut().for_each(|broker| broker.disconnect(&self.profile));
    }
}
