//! Releases written by hand. Each exposes one mistake that an implementation of lanes could make.

mod claims;
mod costs;
mod full_disk;
mod lane_changes;
mod late_saves;
mod merges;
mod message_model;
mod operations;
mod reports;
mod serving;
mod splits;

use std::rc::Rc;

use super::broker::{Answer, GRACE, INVISIBLE, Mail, PullRequest};
use super::client::{Library, Profile};
use super::journal::{Fact, Place};
use super::log::MessageId;
use super::world::{COMMON_TAG, ORDERS, Operation, World, topic};
use crate::error::Error;
use crate::group::{GroupError, Pull, RollbackReport};
use crate::model::{Lane, QueueId, QueueKey, QueueOffset};

const NORMAL: Lane = Lane::NORMAL;
const NOTHING: [MessageId; 0] = [];

fn gray() -> Lane {
    Lane::gray()
}

fn place(name: &str, id: QueueId) -> Place {
    Place { broker: 0, queue: QueueKey::new(&topic(name), id) }
}

/// The first queue of orders, which in most cases is the only one.
fn orders() -> Place {
    place(ORDERS, 0)
}

/// One broker with one queue, and these clients.
fn world_of(profiles: impl IntoIterator<Item = Profile>) -> World {
    let mut world = World::new(1, 1);
    profiles.into_iter().for_each(|profile| world.join(profile));
    world
}

/// The same with a normal member, `old`, and a canary, `new`.
fn release() -> World {
    world_of([Profile::new("old"), Profile::canary("new")])
}

/// A pull that carries its own filter.
fn request(profile: &Profile, offset: u64) -> PullRequest {
    let pull = Pull {
        queue: orders().queue,
        offset: QueueOffset(offset),
        filter: Some(profile.subscriptions[ORDERS].filter.clone()),
        required_version: None,
        commit: None,
        max_messages: 32,
        max_bytes: u64::MAX,
    };
    PullRequest { pull, offset_of: profile.port.clone(), ticket: 0 }
}

impl World {
    fn send(&mut self, count: usize, mark: &Lane) -> Vec<MessageId> {
        (0..count).map(|_| self.send_to(&orders(), mark, COMMON_TAG)).collect()
    }

    /// Every message that `client` has consumed, as often as it has, in the order of sending.
    fn consumed_by(&self, client: &str) -> Vec<MessageId> {
        let mut ids = self.consumed_in_turn_by(client);
        ids.sort_unstable();
        ids
    }

    fn consumed_in_turn_by(&self, client: &str) -> Vec<MessageId> {
        let theirs = |(_, fact): &(_, Fact)| match fact {
            Fact::Consumed { client: by, id } if by.as_str() == client => Some(*id),
            _ => None,
        };
        self.journal.facts().iter().filter_map(theirs).collect()
    }

    /// Every message that a merge has copied, as often as it has.
    fn copied(&self) -> Vec<MessageId> {
        let copied = |(_, fact): &(_, Fact)| match fact {
            Fact::Copied { id, .. } => Some(*id),
            _ => None,
        };
        self.journal.facts().iter().filter_map(copied).collect()
    }

    fn offset_of(&self, lane: &Lane) -> Option<u64> {
        self.brokers[0].stored_offset(lane, &orders().queue).map(|offset| offset.0)
    }

    fn has_claim(&self, name: &str) -> bool {
        self.brokers[0].inspect(|group, _| group.claims(&gray(), name))
    }

    fn restart(&mut self) {
        self.brokers[0].kill();
        self.brokers[0].start();
    }

    fn flag(&mut self, client: &str, lane: &Lane) {
        self.operate(Operation::Flag(client.parse().unwrap(), lane.clone()));
    }

    fn force_promotion(&mut self) {
        self.operate(Operation::Promote(self.plan_promotion(&gray(), None, true).unwrap()));
    }

    fn roll_back(&mut self) -> Result<RollbackReport, Error> {
        self.brokers[0].roll_back(&gray())
    }

    /// One pull that carries its own filter, from a consumer that picks its own offsets. There is
    /// no answer if the pull is held.
    fn pull_once(&mut self, profile: &Profile, offset: u64) -> Option<Answer> {
        self.brokers[0].pull(&Rc::new(profile.clone()), request(profile, offset));
        self.answer_for(profile)
    }

    fn answer_for(&mut self, profile: &Profile) -> Option<Answer> {
        self.brokers[0].take_mail(profile).into_iter().find_map(|mail| match mail {
            Mail::Answer { answer, .. } => Some(answer),
            Mail::Rebalance => None,
        })
    }
}
