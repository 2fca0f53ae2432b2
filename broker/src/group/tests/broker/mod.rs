//! The group's owner, doing what the real broker's core does, without threads or a disk.

mod lapses;
mod merging;
mod popping;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use graymq_commitlog::Entry;
pub use merging::Mishap;
pub use popping::{INVISIBLE, Receipt};
pub use requests::{Answer, Mail, PullRequest};
use requests::{HeldPull, Session};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::journal::{Fact, Journal, Place, Second};
use super::log::{FakeLog, Message, MessageId};
use crate::gray::Policy;
use crate::group::effects::Effects;
use crate::group::{
    Context, Deadline, Group, GroupError, Log, RollbackReport, Save, StoredChange, StoredGroup,
    Timing,
};
use crate::model::{ClientId, GroupName, Lane, Now, QueueKey, QueueOffset, Timestamp, TopicName};

pub const GRACE: Second = 45;
const TIMING: Timing = Timing {
    grace: Duration::from_secs(GRACE as u64),
    lane_change: Duration::from_secs(4),
    member_expiry: Duration::from_secs(120),
    retention: Duration::from_secs(72 * 3600),
};
/// Far longer than the real broker waits, so that a kill usually has something to lose.
const SAVE_EVERY: Second = 7;

pub fn group_name() -> GroupName {
    "Billing".parse().unwrap()
}

fn context<'a>(
    log: &'a FakeLog,
    policy: &'a Policy,
    journal: &Journal,
    can_save: bool,
) -> Context<'a> {
    let moment = Timestamp(1_700_000_000_000 + i64::from(journal.now()) * 1000);
    Context {
        log,
        policy,
        timing: TIMING,
        now: Now { wall: moment, steady: moment, movable: moment },
        can_save,
    }
}

fn through_json<T: Serialize + DeserializeOwned>(row: T) -> T {
    serde_json::from_slice(&serde_json::to_vec(&row).expect("a row can be written"))
        .expect("a row reads back")
}

fn written_and_read(change: StoredChange) -> StoredChange {
    match change {
        StoredChange::Header(row) => StoredChange::Header(through_json(row)),
        StoredChange::Topic(key, row) => StoredChange::Topic(key, row.map(through_json)),
        StoredChange::Queue(key, row) => StoredChange::Queue(key, row.map(through_json)),
        StoredChange::Client(key, row) => StoredChange::Client(key, row.map(through_json)),
    }
}

pub struct Broker {
    index: usize,
    journal: Journal,
    pub log: FakeLog,
    policy: Policy,
    group: Group,
    saved: StoredGroup,
    /// The changes that a save has failed to write.
    unwritten: Vec<StoredChange>,
    /// The most urgent of the unsaved changes.
    unsaved: Save,
    pub disk_is_full: bool,
    /// When saving last began to work again. The group takes up to a second to notice.
    disk_freed: Option<Second>,
    can_save: bool,
    deadline: Deadline,
    /// The effects of the latest call.
    pub effects: Effects,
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
            unwritten: Vec::new(),
            unsaved: Save::No,
            disk_is_full: false,
            disk_freed: None,
            can_save: true,
            deadline: Deadline::default(),
            effects: Effects::default(),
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
        look(&self.group, &context(&self.log, &self.policy, &self.journal, self.can_save))
    }

    /// Calls the group and carries its effects out.
    pub fn decide<T>(&mut self, decide: impl FnOnce(&mut Group, &Context<'_>) -> T) -> T {
        let outcome = decide(
            &mut self.group,
            &context(&self.log, &self.policy, &self.journal, self.can_save),
        );
        let effects = self.group.take_effects();
        self.effects = effects.clone();
        if let Some(time) = effects.deadline.steady {
            self.deadline.by_steady(time);
        }
        if let Some(time) = effects.deadline.movable {
            self.deadline.by_movable(time);
        }
        self.unsaved = self.unsaved.max(effects.save);
        if effects.save == Save::Now {
            assert!(self.can_save, "the group would have to wait until the disk has room");
            self.save();
        }
        if effects.wake_pulls {
            self.held.iter_mut().for_each(HeldPull::wake);
        }
        effects.notify.into_iter().for_each(|connection| self.post(connection, Mail::Rebalance));
        outcome
    }

    fn save(&mut self) {
        if !self.can_save {
            return;
        }
        let urgency = std::mem::take(&mut self.unsaved);
        if urgency >= Save::AfterFlush {
            self.log.flush();
        }
        self.unwritten.extend(self.group.take_changes());
        assert_eq!(self.unwritten.is_empty(), urgency == Save::No, "changes and effects disagree");
        for change in self.unwritten.drain(..) {
            self.saved.apply(written_and_read(change));
        }
        self.group.saved();
        assert_eq!(self.saved, self.group.stored(), "the saved rows are not the group's");
    }

    /// The same for a call whose outcome no client is told. If the disk is full, such a call is the
    /// one that finds out.
    fn decide_unheard<T>(&mut self, decide: impl FnOnce(&mut Group, &Context<'_>) -> T) -> T {
        let outcome = decide(
            &mut self.group,
            &context(&self.log, &self.policy, &self.journal, self.can_save),
        );
        if self.disk_is_full && self.can_save && self.group.clone().take_effects().save == Save::Now
        {
            self.journal.note(format_args!("b{} fails to save", self.index));
            self.unwritten.extend(self.group.take_changes());
            self.can_save = false;
            assert!(self.decide(|group, cx| group.undo_unsaved_claims(cx)));
        }
        self.decide(|_, _| outcome)
    }

    pub fn free_disk(&mut self) {
        self.journal.note(format_args!("b{}'s disk has room", self.index));
        self.disk_freed = Some(self.journal.now());
        self.disk_is_full = false;
        self.can_save = true;
        if self.up {
            self.save();
        }
    }

    pub fn can_save(&self) -> bool {
        self.can_save
    }

    /// A broker that is down finds the change when it starts.
    pub fn change_policy(&mut self, change: impl FnOnce(&mut Policy)) {
        change(&mut self.policy);
        if self.up {
            self.decide_unheard(|group, cx| group.apply_policy(cx));
        }
    }

    pub fn accept(&mut self, queue: &QueueKey, mark: &Lane, tag: &'static str) -> MessageId {
        let id = self.journal.next_message_id();
        let message = Message { id, mark: mark.clone(), tag, is_copy: false, is_retry: false };
        // While saving fails, a queue that has been added is not split.
        let has_always_saved = self.can_save && self.disk_freed.is_none();
        let claimed = (has_always_saved || self.stored_offset(mark, queue).is_some())
            && self.group.members().any(|(_, member)| {
                member.lane == message.mark
                    && member.consumer.subscriptions.contains_key(&queue.topic)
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
        self.saved.queues.get(queue).is_some_and(|row| row.was_read_by_normal())
    }

    pub fn expire(&mut self, queue: &QueueKey, below: QueueOffset) {
        self.log.expire(queue, below);
        self.journal.record(Fact::Expired { place: self.place(queue), below });
        self.decide(|group, cx| group.forget_expired_ranges(cx));
    }

    pub fn add_queue(&mut self, topic: &TopicName) {
        self.log.add_queue(topic);
        if self.up {
            self.decide_unheard(|group, cx| group.topic_changed(topic, cx));
        }
    }

    /// The housekeeping of one second.
    pub fn tick(&mut self) {
        if !self.up {
            return;
        }
        let now = self.journal.now();
        if now.is_multiple_of(SAVE_EVERY) {
            self.save();
        }
        let clock = self.inspect(|_, cx| cx.now);
        let is_due = self.deadline.steady.is_some_and(|time| time <= clock.steady)
            || self.deadline.movable.is_some_and(|time| time <= clock.movable);
        if is_due {
            self.tick_and_record_lapses();
            self.retry_expired();
            self.advance_merges();
            self.deadline = self.inspect(|group, cx| group.next_deadline(cx));
        } else if self.disk_freed != Some(now) {
            self.check_that_nothing_is_due();
        }
        self.attended.extend(self.group.members().map(|(_, member)| (member.lane.clone(), now)));
    }

    /// Before the group's deadline, a tick would do nothing.
    fn check_that_nothing_is_due(&self) {
        self.inspect(|group, cx| {
            let mut group = group.clone();
            group.tick(cx);
            let effects = group.take_effects();
            let is_idle = effects.save == Save::No
                && effects.notify.is_empty()
                && !effects.members_changed
                && group.merges(cx).is_empty()
                && group.expired_leases(cx).is_empty();
            assert!(is_idle, "{}\na deadline was missed: {effects:?}", self.journal.trace());
        });
    }

    /// Rolls `lane` back as the broker does: it counts first, and then ends the claims.
    pub fn roll_back(&mut self, lane: &Lane) -> Result<RollbackReport, GroupError> {
        let report = self.inspect(|group, cx| group.clone().plan_rollback(lane, cx))?;
        self.decide(|group, cx| group.rollback(lane, report.handed_over, cx))?;
        Ok(report)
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
        self.unwritten.clear();
        self.unsaved = Save::No;
        self.disk_is_full = false;
        self.can_save = true;
        self.deadline = Deadline::default();
        let stored = self.saved.clone();
        self.decide(|group, cx| *group = Group::restore(group_name(), stored, cx));
    }

    /// Lets a group that has no lanes read a queue from its start.
    pub fn let_other_group_read(&self, queue: &QueueKey) {
        let mut group = Group::new("Audit".parse().unwrap());
        let cx = context(&self.log, &self.policy, &self.journal, self.can_save);
        let entries = requests::read_to_end(&mut group, queue, self.log.bounds(queue), &cx);
        let messages = entries.iter().map(|entry| self.log.read(entry).clone()).collect();
        self.journal.record(Fact::OtherGroupRead { place: self.place(queue), messages });
    }
}
