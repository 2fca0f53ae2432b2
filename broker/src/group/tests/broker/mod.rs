//! The group's owner, doing what the real broker's core does, without threads or a disk.

mod lapses;
mod merging;
mod popping;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use graymq_commitlog::Entry;
pub use merging::Mishap;
pub use popping::Receipt;
pub use requests::{Answer, Mail, PullRequest};
use requests::{HeldPull, Session};

use super::journal::{Fact, Journal, Place, Second};
use super::log::{FakeLog, Message, MessageId};
use crate::gray::Policy;
use crate::group::{Context, Group, Log, Save, StoredGroup, Timing};
use crate::model::{ClientId, GroupName, Lane, Now, QueueKey, QueueOffset, Timestamp};

pub const GRACE: Second = 45;
const TIMING: Timing = Timing {
    grace: Duration::from_secs(GRACE as u64),
    sideline: Duration::from_secs(4),
    member_expiry: Duration::from_secs(120),
    retention: Duration::from_secs(72 * 3600),
};
/// Far longer than the real broker waits, so that a kill usually has something to lose.
const SAVE_EVERY: Second = 7;
const TIDY_EVERY: Second = 10;

pub fn group_name() -> GroupName {
    "Billing".parse().unwrap()
}

fn context<'a>(log: &'a FakeLog, policy: &'a Policy, journal: &Journal) -> Context<'a> {
    let moment = Timestamp(1_700_000_000_000 + i64::from(journal.now()) * 1000);
    Context { log, policy, timing: TIMING, now: Now { wall: moment, movable: moment } }
}

pub struct Broker {
    index: usize,
    journal: Journal,
    pub log: FakeLog,
    policy: Policy,
    group: Group,
    saved: StoredGroup,
    unsaved: bool,
    up: bool,
    sessions: BTreeMap<ClientId, Session>,
    connections_made: u64,
    held: Vec<HeldPull>,
    started: Second,
    /// When each lane was last seen to have a member.
    attended: BTreeMap<Lane, Second>,
    /// What goes wrong in the next merge step.
    pub mishap: Option<Mishap>,
}

impl Broker {
    pub fn new(index: usize, journal: Journal) -> Broker {
        Broker {
            index,
            journal,
            log: FakeLog::default(),
            policy: Policy::default(),
            group: Group::new(group_name()),
            saved: StoredGroup::default(),
            unsaved: false,
            up: true,
            sessions: BTreeMap::new(),
            connections_made: 0,
            held: Vec::new(),
            started: 0,
            attended: BTreeMap::new(),
            mishap: None,
        }
    }

    pub fn is_up(&self) -> bool {
        self.up
    }

    fn place(&self, queue: &QueueKey) -> Place {
        Place { broker: self.index, queue: queue.clone() }
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Group, &Context<'_>) -> T) -> T {
        look(&self.group, &context(&self.log, &self.policy, &self.journal))
    }

    /// Calls the group and carries its effects out.
    pub fn decide<T>(&mut self, decide: impl FnOnce(&mut Group, &Context<'_>) -> T) -> T {
        let outcome = decide(&mut self.group, &context(&self.log, &self.policy, &self.journal));
        let effects = self.group.take_effects();
        self.unsaved |= effects.save != Save::No;
        if effects.save == Save::Now {
            self.log.flush();
            self.save();
        }
        if effects.wake_pulls {
            self.held.iter_mut().for_each(HeldPull::wake);
        }
        effects.notify.into_iter().for_each(|connection| self.post(connection, Mail::Rebalance));
        outcome
    }

    fn save(&mut self) {
        if std::mem::take(&mut self.unsaved) {
            self.saved = self.group.ledger().clone();
        }
    }

    /// A broker that is down finds the change when it starts.
    pub fn change_policy(&mut self, change: impl FnOnce(&mut Policy)) {
        change(&mut self.policy);
        if self.up {
            self.decide(|group, cx| group.apply_policy(cx));
        }
    }

    pub fn accept(&mut self, queue: &QueueKey, mark: &Lane, tag: &'static str) -> MessageId {
        let id = self.journal.next_message_id();
        let message = Message { id, mark: mark.clone(), tag, is_copy: false, is_retry: false };
        let claimed = self.group.members().any(|(_, member)| {
            member.lane == message.mark && member.consumer.subscriptions.contains_key(&queue.topic)
        });
        let entry = self.log.append(queue, message.clone());
        let (place, offset) = (self.place(queue), entry.offset);
        self.journal.record(Fact::Accepted { place, offset, message, claimed });
        self.announce(queue, &entry);
        id
    }

    fn announce(&mut self, queue: &QueueKey, entry: &Entry) {
        self.held.iter_mut().for_each(|held| held.wake_for(queue, entry));
    }

    /// Whether normal has an offset of its own on the queue that would outlast a kill.
    pub fn has_been_read(&self, queue: &QueueKey) -> bool {
        self.saved
            .track(queue)
            .is_some_and(|track| track.normal.committed.is_some() && !track.pinned)
    }

    pub fn expire(&mut self, queue: &QueueKey, below: QueueOffset) {
        self.log.expire(queue, below);
        self.journal.record(Fact::Expired { place: self.place(queue), below });
    }

    /// The housekeeping of one second.
    pub fn tick(&mut self) {
        if !self.up {
            return;
        }
        let now = self.journal.now();
        if now.is_multiple_of(TIDY_EVERY) {
            self.decide(|group, cx| group.tidy(cx));
        }
        if now.is_multiple_of(SAVE_EVERY) {
            self.save();
        }
        self.tick_and_record_lapses();
        self.retry_overdue();
        self.advance_merges();
    }

    pub fn kill(&mut self) {
        self.journal.record(Fact::Killed { broker: self.index });
        self.up = false;
        self.sessions.clear();
        self.held.clear();
    }

    pub fn start(&mut self) {
        if std::mem::replace(&mut self.up, true) {
            return;
        }
        self.journal.note(format_args!("b{} starts", self.index));
        self.started = self.journal.now();
        let json = serde_json::to_string(&self.saved).expect("a ledger can be written");
        let stored = serde_json::from_str(&json).expect("a ledger reads back");
        self.decide(|group, cx| *group = Group::restore(group_name(), stored, cx));
    }

    /// Lets a group that has no lanes read a queue from its start.
    pub fn let_other_group_read(&self, queue: &QueueKey) {
        let mut group = Group::new("Audit".parse().unwrap());
        let cx = context(&self.log, &self.policy, &self.journal);
        let entries = requests::read_to_end(&mut group, queue, self.log.bounds(queue), &cx);
        let messages = entries.iter().map(|entry| self.log.read(entry).clone()).collect();
        self.journal.record(Fact::OtherGroupRead { place: self.place(queue), messages });
    }
}
