//! Pulls, and holding those that find nothing until something comes.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use graymq_commitlog::{Queue, Record};
use tokio::sync::futures::OwnedNotified;
use tokio::sync::{Notify, oneshot};
use tokio::time::Instant;

use super::allowance::Share;
use super::waiters::Watch;
use crate::config::FlushDiskType;
use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::core::topics::Topic;
use crate::core::{Broker, Requester};
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{Caller, Hold, Pass, Pull, Selected, Selection};
use crate::model::{QueueKey, QueueOffset};
use crate::route::Permission;

/// The most that one pull is served, as on Apache.
pub(super) const MAX_MESSAGES: usize = 32;
pub(super) const MAX_BYTES: u64 = 256 * 1024;
/// The longest hold. Clients ask for 15 to 20 s.
pub(super) const MAX_HOLD: Duration = Duration::from_secs(100);
/// How long a pull that found only other lanes' messages is held. Answered at once, an idle lane
/// would chase a busy queue's end in a loop; held in full, its offset would lag for no reason.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, Debug)]
pub(crate) struct PullRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: i32,
    pub offset: i64,
    pub max_messages: usize,
    /// Its own filter, if it does not rely on a heartbeat's.
    pub filter: Option<Filter>,
    pub subscription_version: i64,
    pub commit: Option<QueueOffset>,
    /// How long it may be held.
    pub hold: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PullStatus {
    Found,
    /// There is nothing new.
    Nothing,
    /// There were only messages for others; the client should go on at once.
    Skipped,
    /// The client's offset is wrong, and it should take the next one instead.
    Moved,
}

#[derive(Clone, Debug)]
pub(crate) struct Batch {
    pub status: PullStatus,
    pub records: Vec<Record>,
    pub next: QueueOffset,
    pub bounds: Range<QueueOffset>,
}

pub(crate) enum Pulled {
    Ready(Batch),
    Held(HeldPull),
}

/// A pull for as long as it is unanswered.
struct OpenPull {
    broker: Arc<Broker>,
    cell: Arc<GroupCell>,
    caller: Caller,
    pull: Pull,
    deadline: Instant,
    /// Its use of its lane's claim while it is held.
    hold: Option<Hold>,
    share: Option<Share>,
}

impl Drop for OpenPull {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            self.broker.tell_group(&self.cell, |group, cx| group.end_hold(&hold, cx));
        }
    }
}

/// A pull that cannot be answered yet. Dropping it, as a closing connection does, leaves nothing
/// behind.
pub(crate) struct HeldPull(Awaited);

enum Awaited {
    Messages {
        open: Box<OpenPull>,
        arrival: Arc<Notify>,
        watch: Option<Watch>,
        group_changed: OwnedNotified,
    },
    /// The sync of the messages that the answer takes the client past.
    Flush { batch: Box<Batch>, done: oneshot::Receiver<()> },
}

impl HeldPull {
    /// Waits for a message, a change in the group or the end of the hold, and returns the way to
    /// run the pull again. That is a step of its own so that a connection can put it off until it
    /// has room for the answer.
    pub async fn woken(self) -> Box<dyn FnOnce() -> Result<Pulled, Error> + Send> {
        match self.0 {
            Awaited::Messages { open, arrival, watch: _watch, group_changed } => {
                tokio::select! {
                    () = arrival.notified() => {}
                    () = group_changed => {}
                    () = tokio::time::sleep_until(open.deadline) => {}
                }
                Box::new(move || {
                    let topic = open.broker.topics.require(open.pull.queue.topic.as_str())?;
                    open.run(&topic, Pass::AfterHold)
                })
            }
            Awaited::Flush { batch, done } => {
                _ = done.await;
                Box::new(move || Ok(Pulled::Ready(*batch)))
            }
        }
    }
}

impl Broker {
    pub fn pull(
        self: &Arc<Self>,
        from: &Requester<'_>,
        request: PullRequest<'_>,
    ) -> Result<Pulled, Error> {
        let cell = self.group_for_client(request.group)?;
        let topic = self.topic_for_reading(&cell, request.topic)?;
        let queue = topic.queue_id(request.queue.into(), topic.config.read_queues)?;
        let Ok(offset) = u64::try_from(request.offset).map(QueueOffset) else {
            let bounds = topic.slot(queue).queue.bounds();
            return Ok(Pulled::Ready(Batch {
                status: PullStatus::Moved,
                records: Vec::new(),
                next: bounds.start,
                bounds,
            }));
        };
        from.session.state.lock().has_pulled = true;
        let pull = Pull {
            queue: QueueKey::new(&topic.name, queue),
            offset,
            filter: request.filter,
            version: request.subscription_version,
            commit: request.commit,
            max_messages: request.max_messages.min(MAX_MESSAGES),
            max_bytes: MAX_BYTES,
        };
        let (caller, deadline) =
            (from.caller(&cell.name), Instant::now() + request.hold.min(MAX_HOLD));
        let broker = Arc::clone(self);
        let open = OpenPull { broker, cell, caller, pull, deadline, hold: None, share: None };
        let mut pulled = Box::new(open).run(&topic, Pass::First)?;
        if let Pulled::Held(HeldPull(Awaited::Messages { open, .. })) = &mut pulled
            && let Some(filter) = &open.pull.filter
        {
            open.share = Some(from.session.state.lock().held.take(1, filter, "")?);
        }
        Ok(pulled)
    }

    /// The topic, if the broker, the group and the topic all allow reading.
    pub(in crate::core) fn topic_for_reading(
        &self,
        cell: &GroupCell,
        topic: &str,
    ) -> Result<Arc<Topic>, Error> {
        if !Permission(self.settings().broker_permission).allows(Permission::READ) {
            return Err(Error::Forbidden("brokerPermission does not allow reading".to_owned()));
        }
        let config = cell.config();
        if !config.consume_enabled {
            return Err(Error::Forbidden(format!(
                "consuming is switched off for group {}",
                cell.name
            )));
        }
        if !config.broadcast_enabled && cell.peek(|group| group.is_broadcasting()) {
            return Err(Error::Forbidden(format!(
                "broadcasting is switched off for group {}",
                cell.name
            )));
        }
        let topic = self.topics.require(topic)?;
        if !topic.config.permission.allows(Permission::READ) {
            return Err(Error::Forbidden(format!("topic {} is not readable", topic.name)));
        }
        Ok(topic)
    }
}

impl OpenPull {
    fn run(mut self: Box<Self>, topic: &Topic, pass: Pass) -> Result<Pulled, Error> {
        let OpenPull { broker, cell, caller, pull, deadline, hold, .. } = &mut *self;
        let (selection, group_changed) = broker.with_group(cell, |group, cx| {
            pull.raise_to(cx.log.floor(&pull.queue));
            let selection = group.pull(caller, pull, pass, cx)?;
            let worth_holding = match selection.selected {
                Selected::Nothing => true,
                Selected::Skipped { by_lane: true }
                    if pass == Pass::First && selection.next == selection.bounds.end =>
                {
                    *deadline = (Instant::now() + LINGER).min(*deadline);
                    true
                }
                _ => false,
            };
            if !worth_holding || Instant::now() >= *deadline {
                return Ok((selection, None));
            }
            if hold.is_none() && pull.filter.is_some() && !selection.lane.is_normal() {
                group.begin_hold(
                    hold.insert(Hold {
                        lane: selection.lane.clone(),
                        topic: pull.queue.topic.clone(),
                    })
                    .clone(),
                );
            }
            // Made under the group's lock, so that it misses no later change.
            Ok((selection, Some(Arc::clone(&cell.changed).notified_owned())))
        })?;
        let Some(group_changed) = group_changed else {
            let lane = selection.lane.clone();
            let batch = broker.read_batch(selection)?;
            broker.note_served(cell, &topic.name, &lane, caller, &batch.records);
            return broker.once_flushed(batch, &topic.slot(pull.queue.id).queue);
        };
        let (slot, arrival) = (topic.slot(pull.queue.id), Arc::default());
        let watch =
            selection.audience.map(|audience| Watch::new(slot, audience, selection.next, &arrival));
        Ok(Pulled::Held(HeldPull(Awaited::Messages { open: self, arrival, watch, group_changed })))
    }
}

impl Broker {
    /// With synchronous flushing, no client is taken past an offset that a power cut could give to
    /// another message. It would outlive the broker's restart, and skip that one.
    fn once_flushed(&self, batch: Batch, queue: &Queue) -> Result<Pulled, Error> {
        if self.settings().flush_disk_type == FlushDiskType::Sync
            && let last = QueueOffset(batch.next.0.saturating_sub(1))
            && let Some(entry) = queue.entries(last..batch.next).next().transpose()?
            && entry.position >= self.log.durable_end()
        {
            let (flushed, done) = oneshot::channel();
            // Reads go on after a failed sync, so the outcome makes no difference.
            self.log.when_durable(self.log.end(), |_| _ = flushed.send(()));
            return Ok(Pulled::Held(HeldPull(Awaited::Flush { batch: Box::new(batch), done })));
        }
        Ok(Pulled::Ready(batch))
    }

    fn read_batch(
        &self,
        Selection { selected, next, bounds, .. }: Selection,
    ) -> Result<Batch, Error> {
        let mut records = Vec::new();
        let status = match selected {
            Selected::Nothing => PullStatus::Nothing,
            Selected::Skipped { .. } => PullStatus::Skipped,
            Selected::Moved => PullStatus::Moved,
            Selected::Messages(entries) => {
                records.reserve_exact(entries.len());
                for entry in &entries {
                    records.extend(unless_gone(self.log.read(entry))?);
                }
                if records.is_empty() { PullStatus::Skipped } else { PullStatus::Found }
            }
        };
        Ok(Batch { status, records, next, bounds })
    }
}
