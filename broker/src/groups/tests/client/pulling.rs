//! Prefetching messages, taking the answers, and consuming.

use super::{Client, Library};
use crate::group::Pull;
use crate::groups::tests::broker::{Answer, Broker, PullRequest};
use crate::groups::tests::journal::{Fact, Place, Second};
use crate::model::QueueOffset;

const PULL_TIMEOUT: Second = 30;
const CACHE_LIMIT: usize = 1000;
/// How long an orderly consumer trusts a lock.
const LOCK_TRUST: Second = 30;
/// How long Java 4.9 and Go go on committing their old offset after it has moved.
const MOVE_DELAY: Second = 10;

/// A pull that is unanswered, or that Go is about to repeat. It outlives its reader.
pub(super) struct OpenPull {
    place: Place,
    reader: u32,
    request: PullRequest,
    /// Its reader had nothing cached, so an empty answer's offset can be committed.
    idle: bool,
    /// When it times out, or is repeated.
    due: Second,
    repeats: bool,
}

fn after(offset: QueueOffset) -> QueueOffset {
    QueueOffset(offset.0 + 1)
}

impl Client {
    pub(super) fn pull(&mut self, brokers: &mut [Broker]) {
        let now = self.journal.now();
        let profile = &self.profile;
        for (place, reader) in &mut self.readers {
            if reader.pull_at.is_none_or(|at| at > now)
                || reader.dropped
                || reader.locked_at.is_none()
                || reader.cache.len() >= CACHE_LIMIT
                || !brokers[place.broker].is_up()
            {
                continue;
            }
            let filter = &profile.subscriptions[&place.queue.topic].filter;
            let pull = Pull {
                queue: place.queue.clone(),
                offset: reader.next,
                filter: (!profile.is_push()).then(|| filter.clone()),
                required_version: None,
                commit: (profile.is_push() && !profile.broadcasting).then_some(reader.done),
                max_messages: profile.batch,
                max_bytes: u64::MAX,
            };
            self.serial += 1;
            let offset_of = reader.offset_of.clone();
            let request = PullRequest { pull, offset_of, ticket: self.serial };
            brokers[place.broker].pull(profile, request.clone());
            reader.pull_at = None;
            self.open_pulls.push(OpenPull {
                place: place.clone(),
                reader: reader.serial,
                request,
                idle: reader.cache.is_empty(),
                due: now + PULL_TIMEOUT,
                repeats: false,
            });
        }
    }

    pub(super) fn time_out_pulls(&mut self, broker: usize) {
        let lost = self.open_pulls.iter_mut().filter(|open| open.place.broker == broker);
        lost.for_each(|open| open.due = 0);
    }

    /// Times out lost pulls, repeats refused ones as Go does, and drops queues whose offset has moved.
    pub(super) fn follow_up_pulls(&mut self, brokers: &mut [Broker]) {
        let now = self.journal.now();
        for open in self.open_pulls.extract_if(.., |open| open.due <= now).collect::<Vec<_>>() {
            let broker = &mut brokers[open.place.broker];
            match self.readers.get_mut(&open.place) {
                Some(reader) if reader.serial == open.reader => reader.pull_at = Some(now),
                _ if open.repeats && broker.is_up() => {
                    let mut request = open.request.clone();
                    request.pull.commit = None;
                    broker.pull(&self.profile, request);
                    self.open_pulls.push(OpenPull {
                        due: now + PULL_TIMEOUT,
                        repeats: false,
                        ..open
                    });
                }
                _ => {}
            }
        }
        let mut moved = Vec::new();
        for (place, reader) in &mut self.readers {
            if let Some((at, offset)) = reader.moving
                && at <= now
            {
                reader.done = offset;
                moved.push(place.clone());
            }
        }
        for place in &moved {
            self.drop_queue(place, brokers);
        }
    }

    pub(super) fn receive(
        &mut self,
        ticket: u32,
        answer: Answer,
        at: Second,
        brokers: &mut [Broker],
    ) {
        let position = self.open_pulls.iter().position(|open| open.request.ticket == ticket);
        let Some(open) = position.map(|position| self.open_pulls.remove(position)) else { return };
        let library = self.profile.library;
        let is_push = self.profile.is_push();
        let Some(reader) = self.readers.get_mut(&open.place) else { return };
        if reader.serial != open.reader {
            // The queue has been dropped and taken again, which the answer's handler does not see.
            if let Answer::Empty { next } = answer
                && is_push
                && open.idle
            {
                reader.done = reader.done.max(next);
            }
            return;
        }
        reader.pull_at = Some(at);
        match answer {
            Answer::Found { messages, next } => {
                reader.cached_until = messages.last().map_or(next, |(last, _)| after(*last));
                reader.cache.extend(messages);
                reader.next = next;
            }
            Answer::Empty { next } => {
                reader.next = next;
                if is_push && reader.cache.is_empty() {
                    reader.done = reader.done.max(next);
                }
            }
            Answer::Moved { next } if library == Library::Lite => reader.next = next,
            Answer::Moved { next } if library == Library::Java5 => {
                reader.done = next;
                self.rebalance_at = 0;
                self.drop_queue(&open.place, brokers);
            }
            Answer::Moved { next } => {
                reader.dropped = true;
                reader.moving = Some((at + MOVE_DELAY, next));
            }
            Answer::Refused if library == Library::Go => {
                reader.pull_at = None;
                self.open_pulls.push(OpenPull { due: at + 3, repeats: true, ..open });
            }
            Answer::Refused => reader.pull_at = Some(at + 1),
        }
    }

    pub(super) fn consume(&mut self, brokers: &mut [Broker]) {
        let now = self.journal.now();
        let profile = &self.profile;
        let in_order = profile.orderly || !profile.is_push();
        for (place, reader) in
            self.readers.iter_mut().filter(|(_, it)| !self.stalled && !it.dropped)
        {
            if profile.orderly && reader.locked_at.is_none_or(|at| at + LOCK_TRUST <= now) {
                continue;
            }
            for _ in 0..profile.batch.min(reader.cache.len()) {
                // Concurrent listeners finish in any order.
                let index = if in_order { 0 } else { self.rng.usize(..reader.cache.len().min(2)) };
                let (offset, id) = reader.cache[index];
                let broker = &mut brokers[place.broker];
                if !profile.fails || self.rng.bool() {
                    self.journal.record(Fact::Consumed { client: profile.id.clone(), id });
                } else if broker.is_up() {
                    broker.send_back(profile, &place.queue, offset, self.rng.bool());
                } else {
                    // It keeps a message that it cannot send back, and tries it again.
                    continue;
                }
                reader.cache.remove(index);
                let oldest =
                    reader.cache.front().map_or(reader.cached_until, |(oldest, _)| *oldest);
                reader.done = if in_order { after(offset) } else { reader.done.max(oldest) };
            }
        }
    }
}
