//! One broker: the real [`Groups`](crate::groups::Groups), on a log and a disk in memory.
//!
//! | part | job |
//! | --- | --- |
//! | `process` | the real parts, from a start to a kill |
//! | `threads` | when ticks and saves run, and what goes wrong during them |
//! | `connections` | sessions, and the mail that waits for their clients |
//! | `requests`, `pulls`, `popping` | what consumers ask, and what the journal is told of it |
//! | `gateway` | the same broker as a gateway, whose log is Apache's |

mod connections;
mod gateway;
mod popping;
mod process;
mod pulls;
mod requests;
mod threads;

use std::collections::BTreeMap;
use std::sync::Arc;

use connections::Connection;
pub use connections::{Answer, Mail};
use fastrand::Rng;
use gateway::Upstream;
pub use popping::{INVISIBLE, Receipt};
use process::Process;
pub use process::{GRACE, group_name};
pub use pulls::PullRequest;
pub use threads::Mishap;

use super::apache::Apache;
use super::disk::Disk;
use super::journal::{Fact, Journal, Place, Second};
use super::log::{FakeLog, Message, MessageId};
use crate::config::Settings;
use crate::error::Error;
use crate::gray::Policy;
use crate::group::{Context, Group, Log, RollbackReport, StoredGroup};
use crate::groups::policy_store::POLICY_KEY;
use crate::groups::{MessageLog, PolicyStore, rows};
use crate::model::{ClientId, Lane, QueueKey, QueueOffset};
use crate::storage::{Change, Metadata, Table};

pub struct Broker {
    index: usize,
    journal: Journal,
    log: Arc<FakeLog>,
    disk: Arc<Disk>,
    process: Option<Process>,
    connections: BTreeMap<ClientId, Connection>,
    connections_made: u64,
    started: Second,
    /// When each lane was last seen to have a member.
    attended: BTreeMap<Lane, Second>,
    disk_has_been_full: bool,
    /// The thread for saves gets no turn before this time.
    saves_resume: Second,
    /// What goes wrong in the next merge.
    pub mishap: Option<Mishap>,
    /// Present in a gateway.
    pub upstream: Option<Upstream>,
}

impl Broker {
    pub fn new(index: usize, journal: Journal) -> Broker {
        let log = Arc::new(FakeLog::default());
        let disk = Arc::new(Disk::new());
        Broker {
            index,
            process: Some(Process::start(log.clone(), disk.clone(), journal.time())),
            journal,
            log,
            disk,
            connections: BTreeMap::new(),
            connections_made: 0,
            started: 0,
            attended: BTreeMap::new(),
            disk_has_been_full: false,
            saves_resume: 0,
            mishap: None,
            upstream: None,
        }
    }

    /// Makes a new broker a gateway.
    pub fn put_in_front_of_apache(&mut self, rng: Rng) {
        let apache = Apache::new(self.index, self.journal.clone(), Arc::clone(&self.log));
        self.upstream = Some(Upstream::new(apache, &self.log, rng));
        self.process = None;
        self.start();
    }

    pub fn is_up(&self) -> bool {
        self.process.is_some()
    }

    fn process(&self) -> &Process {
        self.process.as_ref().expect("the broker is up")
    }

    pub fn log(&self) -> &FakeLog {
        &self.log
    }

    fn place(&self, queue: &QueueKey) -> Place {
        Place { broker: self.index, queue: queue.clone() }
    }

    pub fn inspect<T>(&self, look: impl FnOnce(&Group, &Context<'_>) -> T) -> T {
        let Process { groups, handle, .. } = self.process();
        handle.peek(|group| groups.with_context(|cx| look(group, cx)))
    }

    /// The group's rows in memory.
    fn rows(&self) -> StoredGroup {
        self.process().handle.peek(Group::stored)
    }

    /// The group's rows on disk.
    fn saved_rows(&self) -> StoredGroup {
        rows::load(&*self.disk).unwrap().remove(&group_name()).unwrap_or_default().stored
    }

    pub fn stored_offset(&self, lane: &Lane, queue: &QueueKey) -> Option<QueueOffset> {
        self.rows().committed(lane, queue)
    }

    /// Whether normal has an offset of its own on the queue that would outlast a kill.
    pub fn has_been_read(&self, queue: &QueueKey) -> bool {
        match &self.upstream {
            Some(upstream) => upstream.apache.stored_offset(queue).is_some(),
            None => self.saved_rows().was_read_by_normal(queue),
        }
    }

    pub fn reset(&mut self, queue: &QueueKey, offset: QueueOffset) -> Result<(), Error> {
        if self.upstream.is_some() {
            return self.reset_in_gateway(queue, offset);
        }
        self.command(|group, _| {
            group.reset(queue, offset);
            Ok(())
        })
    }

    /// Makes an operator's change, which is saved at once or fails.
    pub fn command<T>(
        &mut self,
        change: impl FnOnce(&mut Group, &Context<'_>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let Process { groups, handle, .. } = self.process();
        let outcome = groups.update_and_save(handle, change);
        self.send_confirmed_answers();
        if let Err(refusal) = &outcome {
            self.journal.note(format_args!("b{} refuses: {refusal}", self.index));
        }
        outcome
    }

    /// The same on a disk that has room.
    pub fn decide<T>(&mut self, decide: impl FnOnce(&mut Group, &Context<'_>) -> T) -> T {
        self.command(|group, cx| Ok(decide(group, cx))).unwrap()
    }

    /// Rolls `lane` back as the broker does: it counts first, and then ends the claims.
    pub fn roll_back(&mut self, lane: &Lane) -> Result<RollbackReport, Error> {
        let report = self.inspect(|group, cx| group.plan_rollback(lane, cx))?;
        self.command(|group, cx| Ok(group.rollback(lane, report.handed_over, cx)?))?;
        Ok(report)
    }

    /// A broker that is down finds the change on its disk, as if it had died right after storing it.
    pub fn change_policy(&mut self, change: impl FnOnce(&mut Policy)) {
        let Some(process) = &self.process else {
            let mut policy = PolicyStore::load_policy(&*self.disk, &Settings::default()).unwrap();
            change(&mut policy);
            return self.disk.write(&[Change::put(Table::State, POLICY_KEY, &policy)]).unwrap();
        };
        let changed = process.policy.change(|policy| {
            change(policy);
            Ok(())
        });
        changed.unwrap();
        self.send_confirmed_answers();
    }

    pub fn accept(&mut self, queue: &QueueKey, mark: &Lane, tag: &'static str) -> MessageId {
        let id = self.journal.next_message_id();
        let message = Message { id, mark: mark.clone(), tag, is_copy: false, is_retry: false };
        let claimed = self.has_confirmed_subscriber(mark, queue);
        let canary_claimed = self.has_confirmed_subscriber(&Lane::gray(), queue);
        let entry = self.log.append(queue, message.clone());
        let (place, offset) = (self.place(queue), entry.offset);
        self.journal.record(Fact::Accepted { place, offset, message, claimed, canary_claimed });
        self.wake_pulls_for(queue, &entry);
        id
    }

    /// Whether `lane` has a member that reads `queue`, and whose joining cannot be undone any more.
    fn has_confirmed_subscriber(&self, lane: &Lane, queue: &QueueKey) -> bool {
        let state = self.process().handle.lock();
        let subscribes = state.group.members().any(|(_, member)| {
            member.lane == *lane && member.consumer.subscriptions.contains_key(&queue.topic)
        });
        // While saving fails, a queue that has been added is not split. A gateway asks Apache first.
        let may_be_unsplit = (self.disk_has_been_full || self.upstream.is_some())
            && state.group.stored().committed(lane, queue).is_none();
        subscribes && state.saving.is_durable() && !may_be_unsplit
    }

    pub fn expire(&mut self, queue: &QueueKey, below: QueueOffset) {
        self.log.expire(queue, below);
        self.journal.record(Fact::Expired { place: self.place(queue), below });
        let Process { groups, handle, .. } = self.process();
        groups.tell(handle, Group::forget_expired_ranges);
    }

    pub fn kill(&mut self) {
        self.journal.record(Fact::Killed { broker: self.index });
        self.process = None;
        self.connections.clear();
    }

    pub fn start(&mut self) {
        if self.is_up() {
            return;
        }
        self.journal.note(format_args!("b{} starts", self.index));
        self.started = self.journal.now();
        self.saves_resume = 0;
        self.disk.set_full(false);
        let log: Arc<dyn MessageLog> = match &mut self.upstream {
            Some(upstream) => upstream.restart(&self.log, &*self.disk),
            None => self.log.clone(),
        };
        let before = self.saved_rows();
        self.process = Some(Process::start(log, self.disk.clone(), self.journal.time()));
        if self.upstream.is_some() {
            self.record_closed_ranges(&before);
            self.refresh_facts(false);
        }
    }

    /// Lets a group that has no lanes read a queue from its start.
    pub fn let_other_group_read(&self, queue: &QueueKey) {
        let mut group = Group::new("Audit".parse().unwrap());
        let offsets = self.log().bounds(queue);
        let entries = match self.upstream {
            Some(_) => self.log().entries(queue, offsets).collect(),
            None => self.inspect(|_, cx| pulls::read_to_end(&mut group, queue, offsets, cx)),
        };
        let messages = entries.iter().map(|entry| self.log.read(entry)).collect();
        self.journal.record(Fact::OtherGroupRead { place: self.place(queue), messages });
    }
}
