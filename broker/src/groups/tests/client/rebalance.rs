//! Taking and dropping queues, and their locks.

use std::collections::VecDeque;

use super::{Client, Library, RENEW_LOCKS_EVERY, Reader, is_due};
use crate::group::{ConsumeFrom, Log, MemberList};
use crate::groups::tests::broker::Broker;
use crate::groups::tests::journal::{Place, Second};
use crate::groups::tests::world::places;
use crate::model::TopicName;

/// How long Java 4.9 puts an unlock off if it has messages cached.
const LATE_UNLOCK: Second = 20;

impl Client {
    pub(super) fn rebalance(&mut self, brokers: &mut [Broker]) {
        let before: Vec<u32> = self.readers.values().map(|reader| reader.serial).collect();
        let topics: Vec<TopicName> = self.profile.subscriptions.keys().cloned().collect();
        for topic in &topics {
            let Some(share) = self.share_of(topic, brokers) else { continue };
            let unwanted = self.readers.iter().filter(|(place, reader)| {
                let half_dropped = reader.dropped && reader.moving.is_none();
                place.queue.topic == *topic && (half_dropped || !share.contains(place))
            });
            for place in unwanted.map(|(place, _)| place.clone()).collect::<Vec<_>>() {
                self.drop_queue(&place, brokers);
            }
            share.into_iter().for_each(|place| self.take_queue(place, brokers));
        }
        let changed = !self.readers.values().map(|reader| reader.serial).eq(before);
        if changed && self.profile.is_push() {
            self.heartbeat(brokers);
        }
    }

    /// Its queues, by the consumer list of any one broker. `None` means that it keeps what it has.
    fn share_of(&mut self, topic: &TopicName, brokers: &mut [Broker]) -> Option<Vec<Place>> {
        let all = places(brokers, topic);
        if self.profile.broadcasting {
            return Some(all);
        }
        let broker = &mut brokers[self.rng.usize(..brokers.len())];
        let mut clients =
            match broker.is_up().then(|| broker.member_list(&self.profile)).flatten()? {
                MemberList::Suspended => return Some(Vec::new()),
                MemberList::Clients(clients) => clients,
            };
        if clients.is_empty() && self.profile.library != Library::Go {
            return None;
        }
        clients.sort();
        Some(match clients.iter().position(|client| *client == self.profile.id) {
            Some(index) => all.into_iter().skip(index).step_by(clients.len()).collect(),
            None => Vec::new(),
        })
    }

    fn take_queue(&mut self, place: Place, brokers: &mut [Broker]) {
        let broker = &mut brokers[place.broker];
        if self.readers.contains_key(&place)
            || !broker.is_up()
            || self.profile.orderly && !broker.lock(&self.profile, &place.queue)
        {
            return;
        }
        let Some((stored, offset_of)) = broker.offset(&self.profile, &place.queue) else { return };
        let bounds = broker.log().bounds(&place.queue);
        let starts_last = self.profile.consume_from == ConsumeFrom::Last && bounds.start.0 > 0;
        let next = stored.unwrap_or(if starts_last { bounds.end } else { bounds.start });
        self.journal
            .note(format_args!("{} ({offset_of}) takes {place} at {next}", self.profile.id));
        self.serial += 1;
        let now = self.journal.now();
        let reader = Reader {
            serial: self.serial,
            offset_of,
            next,
            done: next,
            cache: VecDeque::new(),
            cached_until: next,
            pull_at: Some(now),
            locked_at: Some(now),
            dropped: false,
            moving: None,
        };
        self.readers.insert(place, reader);
    }

    pub(super) fn drop_queue(&mut self, place: &Place, brokers: &mut [Broker]) {
        let Some(mut reader) = self.readers.remove(place) else { return };
        self.commit(place, &reader, brokers);
        let busy = !reader.cache.is_empty();
        match self.profile.library {
            _ if !self.profile.orderly => {}
            Library::Go => {}
            _ if busy && self.stalled => {
                // Java keeps the queue, and so its lock, until the listener has returned.
                reader.dropped = true;
                reader.moving = None;
                self.readers.insert(place.clone(), reader);
                return;
            }
            Library::Java4 if busy => {
                self.late_unlocks.push((self.journal.now() + LATE_UNLOCK, place.clone()));
            }
            _ => self.unlock(place, brokers),
        }
        self.journal.note(format_args!("{} drops {place}", self.profile.id));
    }

    pub(super) fn unlock(&self, place: &Place, brokers: &mut [Broker]) {
        if brokers[place.broker].is_up() {
            brokers[place.broker].unlock(&self.profile, &place.queue);
        }
    }

    pub(super) fn attend_to_locks(&mut self, brokers: &mut [Broker]) {
        let now = self.journal.now();
        for (_, place) in self.late_unlocks.extract_if(.., |(at, _)| *at <= now).collect::<Vec<_>>()
        {
            self.unlock(&place, brokers);
        }
        if is_due(&mut self.renew_locks_at, now, RENEW_LOCKS_EVERY) {
            for (place, reader) in &mut self.readers {
                let broker = &mut brokers[place.broker];
                if broker.is_up() {
                    reader.locked_at = broker.lock(&self.profile, &place.queue).then_some(now);
                }
            }
        }
    }
}
