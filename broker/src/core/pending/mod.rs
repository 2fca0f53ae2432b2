//! Messages that are stored but not yet delivered: delays, timers and half messages.
//!
//! The log is the truth. A record in one of their system topics is pending until a later record
//! *completes* it: its delivery, or a note that it was discarded. One append both delivers and
//! completes, so no crash can deliver a message twice or after its rollback.

mod table;
mod waiting_retries;

use std::collections::BTreeMap;
use std::sync::Arc;

use graymq_commitlog::{Placed, Record};
use parking_lot::{Mutex, MutexGuard};
pub(crate) use table::{Pending, PendingCounts, PendingKind};

use self::table::PendingTable;
use self::waiting_retries::{Retry, RetryRoute};
use super::dispatch::Dispatcher;
use super::messages::{Message, Messages, PutRequest, RecordFlags, destination_of, readable};
use super::topics::{Topic, Topics};
use crate::background::Wakeup;
use crate::error::Error;
use crate::model::{GroupName, LogPosition, QueueId, Timestamp, property, system_topic};
use crate::storage::Metadata;

/// The most pending messages. Each takes about 100 bytes of memory.
const MAX_PENDING: usize = 5_000_000;
/// How many positions are taken from the table each time that it is locked for a long job.
const POSITIONS_AT_ONCE: usize = 1000;

/// Where a message waits, and until when in movable time.
pub(super) struct PendingTarget {
    pub topic: &'static str,
    pub queue: QueueId,
    pub due: Timestamp,
}

pub(crate) struct PendingMessages {
    /// Held from an append until the table shows it, and never while waiting for a sync.
    table: Mutex<PendingTable>,
    /// Woken when the earliest due time has come closer.
    pub(super) wakeup: Arc<Wakeup>,
    topics: Arc<Topics>,
    messages: Arc<Messages>,
    dispatcher: Arc<Dispatcher>,
    metadata: Arc<dyn Metadata>,
}

impl PendingMessages {
    pub(super) fn open(
        topics: &Arc<Topics>,
        messages: &Arc<Messages>,
        dispatcher: &Arc<Dispatcher>,
        metadata: &Arc<dyn Metadata>,
    ) -> Result<PendingMessages, Error> {
        Ok(PendingMessages {
            table: Mutex::new(PendingTable::load(&**metadata, messages.log())?),
            wakeup: Arc::default(),
            topics: Arc::clone(topics),
            messages: Arc::clone(messages),
            dispatcher: Arc::clone(dispatcher),
            metadata: Arc::clone(metadata),
        })
    }

    /// Stores a message that is meant for `queue` of `topic` at a later time.
    pub(super) fn add(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut message: Message<'_>,
        target: PendingTarget,
    ) -> Result<Placed, Error> {
        message.set(property::REAL_TOPIC, topic.name.as_str());
        message.set(property::REAL_QUEUE, itoa::Buffer::new().format(queue));
        let stored_in = self.topics.require(target.topic)?;
        let request = PutRequest {
            label: table::label_of(target.due),
            ..PutRequest::new(&stored_in, target.queue, message)
        };
        let mut locked = self.lock();
        let what = "pending delays, timers and half messages";
        Error::check_limit(what, locked.table.len() + 1, MAX_PENDING)?;
        let placed = self.messages.append_one(request)?;
        locked.schedule(placed.entry.position, Pending::new(target.topic, target.due));
        Ok(placed)
    }

    pub fn lock(&self) -> LockedPending<'_> {
        LockedPending { owner: self, table: self.table.lock() }
    }

    pub fn counts(&self) -> PendingCounts {
        self.table.lock().counts()
    }

    /// Up to `limit` records, in the order in which they are due.
    pub fn soonest(&self, limit: usize) -> Vec<(LogPosition, Pending)> {
        self.table.lock().soonest(limit)
    }

    pub(super) fn next_due(&self) -> Option<Timestamp> {
        self.table.lock().next_due()
    }

    /// Where retention must stop: at the oldest pending record, or where the next one could be.
    pub(super) fn oldest_position(&self) -> LogPosition {
        let table = self.table.lock();
        table.oldest().unwrap_or_else(|| self.messages.end())
    }

    /// The readable pending records among `positions`. The table is not locked while they are read.
    pub(super) fn records(
        &self,
        mut positions: std::ops::Range<LogPosition>,
    ) -> impl Iterator<Item = Record> {
        let next_chunk = move || {
            let table = self.table.lock();
            let left =
                table.positions_from(positions.start).take_while(|&next| next < positions.end);
            let chunk: Vec<_> = left.take(POSITIONS_AT_ONCE).collect();
            positions.start = LogPosition(chunk.last()?.0 + 1);
            Some(chunk)
        };
        let all = std::iter::from_fn(next_chunk).flatten();
        all.filter_map(|position| readable(self.messages.log().read_at(position)))
    }

    /// How many retries of a group wait for their delay.
    pub fn waiting_retries(&self, group: &GroupName) -> BTreeMap<RetryRoute, u64> {
        let unread = {
            let table = self.table.lock();
            table.retries.read_until..self.messages.end()
        };
        for record in self.records(unread.clone()) {
            let Some(retry) = Retry::of(&record) else { continue };
            let mut table = self.table.lock();
            if table.get(record.position()).is_some() {
                table.retries.insert(record.position(), retry);
            }
        }
        let retries = &mut self.table.lock().retries;
        retries.read_until = retries.read_until.max(unread.end);
        retries.of_group(group)
    }

    /// Makes the `limit` soonest retries of a group due at `now`, and tells how many there were.
    pub fn hasten_retries(&self, group: &GroupName, limit: usize, now: Timestamp) -> usize {
        if self.waiting_retries(group).is_empty() {
            return 0;
        }
        let mut locked = self.lock();
        let positions = locked.table.retries.positions_of(group);
        let mut retries = Vec::from_iter(positions.filter_map(|at| Some((at, locked.get(at)?))));
        retries.sort_by_key(|(_, pending)| pending.due);
        retries.truncate(limit);
        for &(position, pending) in &retries {
            locked.schedule(position, Pending { due: now, ..pending });
        }
        retries.len()
    }

    /// Stores what has changed in the table since the last time, as far as the log is durable.
    pub(super) fn save_checkpoint(&self) -> Result<(), Error> {
        let checkpoint = self.table.lock().checkpoint(self.messages.log());
        if let Some(checkpoint) = checkpoint {
            self.metadata.save(&checkpoint.changes)?;
            self.table.lock().checkpoint_saved(&checkpoint);
        }
        Ok(())
    }
}

/// The table while it is locked, so that nobody else can complete a record that is found pending.
pub(crate) struct LockedPending<'a> {
    owner: &'a PendingMessages,
    table: MutexGuard<'a, PendingTable>,
}

impl LockedPending<'_> {
    pub fn get(&self, position: LogPosition) -> Option<Pending> {
        self.table.get(position)
    }

    pub(super) fn first_due(&self, now: Timestamp) -> Option<(LogPosition, Pending)> {
        self.table.first_due(now)
    }

    /// Adds a record to the table, or gives it another due time.
    pub(super) fn schedule(&mut self, position: LogPosition, pending: Pending) {
        if self.table.add(position, pending) {
            self.owner.wakeup.wake();
        }
    }

    /// Delivers `message`, which was made from the pending `record`, to where it was sent.
    pub(super) fn deliver(&mut self, record: &Record, message: Message<'_>) -> Result<(), Error> {
        let (topic, queue) = destination_of(record);
        match self.owner.topics.get(topic).filter(|topic| topic.accepts_sends()) {
            Some(topic) => self.complete(record, &topic, queue, message),
            None => self.discard(record),
        }
    }

    /// Notes that the pending `record` will never be delivered.
    pub(super) fn discard(&mut self, record: &Record) -> Result<(), Error> {
        let body = record.position().to_string();
        let mut note = Message {
            body: body.as_bytes(),
            record_flags: RecordFlags::default(),
            properties: "".into(),
            ..Message::from(record)
        };
        note.unmark();
        self.complete_into(record, system_topic::DISCARDS, note)
    }

    /// Completes the pending `record` with a message in one of the broker's own topics.
    pub(super) fn complete_into(
        &mut self,
        record: &Record,
        topic: &str,
        message: Message<'_>,
    ) -> Result<(), Error> {
        self.complete(record, &*self.owner.topics.require(topic)?, 0, message)
    }

    fn complete(
        &mut self,
        record: &Record,
        topic: &Topic,
        queue: QueueId,
        message: Message<'_>,
    ) -> Result<(), Error> {
        let placed =
            self.owner.dispatcher.deliver(topic, queue, message, Some(record.position()))?;
        self.table.complete(record.position(), placed.entry.position);
        Ok(())
    }

    /// Forgets a record that can no longer be read.
    pub(super) fn forget(&mut self, position: LogPosition) {
        self.table.complete(position, position);
    }

    /// Stores a pending record again at the end of the log, so that its segment can be dropped.
    pub(super) fn move_to_end(&mut self, record: &Record) -> Result<(), Error> {
        let Some(pending) = self.get(record.position()) else { return Ok(()) };
        let topic = self.owner.topics.require(record.topic())?;
        let placed = self.owner.messages.append_one(PutRequest {
            label: table::label_of(pending.due),
            completes: Some(record.position()),
            ..PutRequest::new(&topic, record.queue_id(), Message::from(record))
        })?;
        self.table.complete(record.position(), placed.entry.position);
        self.schedule(placed.entry.position, pending);
        Ok(())
    }

    /// Drops every message in the log, pending or not.
    pub fn clear_log(&mut self) -> Result<(), Error> {
        let cleared = self.owner.messages.clear();
        self.table.forget_before(self.owner.messages.log().start());
        cleared
    }
}
