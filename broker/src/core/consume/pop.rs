//! Pops, and holding those that find nothing until something comes.

use std::sync::Arc;
use std::time::Duration;

use graymq_commitlog::Record;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::time::Instant;

use super::allowance::Share;
use super::pull::{MAX_BYTES, MAX_HOLD, MAX_MESSAGES};
use super::waiters::Watch;
use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::core::{Broker, Requester};
use crate::error::Error;
use crate::filter::Filter;
use crate::group::{Caller, ConsumeFrom, Hold, Lease, Pass, Pop, PopMode, PopResult, Taken};
use crate::model::{QueueKey, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct PopRequest<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    /// All of the topic's, if absent.
    pub queue: Option<u32>,
    pub max_messages: usize,
    pub filter: Filter,
    pub from: ConsumeFrom,
    pub ordered: bool,
    /// What an ordered pop calls itself, so that it can be repeated.
    pub attempt: Option<&'a str>,
    pub invisible: Duration,
    /// How long it may be held.
    pub hold: Duration,
}

/// The messages of one queue, which may be the retry topic's. There is at least one.
pub(crate) struct PoppedQueue {
    pub queue: QueueKey,
    pub messages: Vec<(Record, Lease)>,
}

pub(crate) struct PopBatch {
    pub topic: TopicName,
    pub queues: Vec<PoppedQueue>,
    /// How many offsets no pop has looked at yet.
    pub rest: u64,
}

pub(crate) enum Popped {
    Ready(PopBatch),
    Held(HeldPop),
}

/// A pop for as long as it is unanswered.
struct OpenPop {
    broker: Arc<Broker>,
    cell: Arc<GroupCell>,
    caller: Caller,
    pop: Pop,
    deadline: Instant,
    /// Its use of its lane's claim while it is held.
    hold: Option<Hold>,
    share: Option<Share>,
}

impl Drop for OpenPop {
    fn drop(&mut self) {
        if let Some(hold) = self.hold.take() {
            self.broker.tell_group(&self.cell, |group, cx| group.end_hold(&hold, cx));
        }
    }
}

/// A pop that found nothing. It has no lease yet, so dropping it hides no message.
pub(crate) struct HeldPop {
    open: Box<OpenPop>,
    arrival: Arc<Notify>,
    watches: Vec<Watch>,
    group_changed: OwnedNotified,
}

impl HeldPop {
    /// Waits as a held pull does, and returns the way to run the pop again.
    pub async fn woken(self) -> impl FnOnce() -> Result<Popped, Error> + Send + use<> {
        let HeldPop { open, arrival, watches: _watches, group_changed } = self;
        tokio::select! {
            () = arrival.notified() => {}
            () = group_changed => {}
            () = tokio::time::sleep_until(open.deadline) => {}
        }
        move || open.run(Pass::AfterHold)
    }
}

impl Broker {
    pub fn pop(
        self: &Arc<Self>,
        from: &Requester<'_>,
        request: PopRequest<'_>,
    ) -> Result<Popped, Error> {
        Error::check_limit("messages in one pop", request.max_messages, MAX_MESSAGES)?;
        if request.max_messages == 0 {
            return Err(Error::invalid("a pop must ask for at least one message"));
        }
        let cell = self.group_for_client(request.group)?;
        let topic = self.topic_for_reading(&cell, request.topic)?;
        refuse_retry_topic(&topic.name)?;
        if cell.peek(|group| group.is_broadcasting()) {
            let group = &cell.name;
            return Err(Error::Forbidden(format!("group {group} broadcasts, so it cannot pop")));
        }
        let queues = match request.queue {
            Some(queue) => vec![topic.queue_id(queue.into(), topic.config.read_queues)?],
            None => (0..topic.config.read_queues).collect(),
        };
        let order = if request.ordered {
            PopMode::Orderly { attempt: request.attempt.map(str::to_owned) }
        } else {
            PopMode::Concurrent { retry_topic: cell.name.pop_retry_topic(&topic.name)? }
        };
        from.session.state.lock().has_pulled = true;
        let pop = Pop {
            topic: topic.name.clone(),
            queues,
            filter: request.filter,
            from: request.from,
            order,
            invisible: request.invisible,
            max_messages: request.max_messages,
            max_bytes: MAX_BYTES,
        };
        let (caller, deadline) =
            (from.caller(&cell.name), Instant::now() + request.hold.min(MAX_HOLD));
        let broker = Arc::clone(self);
        let open = OpenPop { broker, cell, caller, pop, deadline, hold: None, share: None };
        let mut popped = Box::new(open).run(Pass::First)?;
        if let Popped::Held(HeldPop { open, .. }) = &mut popped {
            let (Pop { queues, filter, .. }, attempt) = (&open.pop, request.attempt.unwrap_or(""));
            open.share =
                Some(from.session.state.lock().held.take(queues.len(), filter, attempt)?);
        }
        Ok(popped)
    }

    /// Reads what a pop has taken. The lease of a message that is gone simply runs out.
    fn read_haul(&self, topic: &TopicName, haul: PopResult) -> Result<PopBatch, Error> {
        let mut queues = Vec::new();
        for Taken { queue, messages: taken } in haul.taken {
            let mut messages = Vec::with_capacity(taken.len());
            for (entry, lease) in taken {
                messages.extend(unless_gone(self.log.read(&entry))?.map(|record| (record, lease)));
            }
            if !messages.is_empty() {
                queues.push(PoppedQueue { queue, messages });
            }
        }
        Ok(PopBatch { topic: topic.clone(), queues, rest: haul.rest })
    }
}

pub(super) fn refuse_retry_topic(topic: &TopicName) -> Result<(), Error> {
    if topic.is_retry() {
        return Err(Error::Forbidden(format!(
            "{topic} is a retry topic, which can only be pulled; a topic's pops bring its retries"
        )));
    }
    Ok(())
}

impl OpenPop {
    fn run(mut self: Box<Self>, pass: Pass) -> Result<Popped, Error> {
        let OpenPop { broker, cell, caller, pop, deadline, hold, .. } = &mut *self;
        broker.topics.require(pop.topic.as_str())?;
        let (haul, group_changed) = broker.with_group(cell, |group, cx| {
            let haul = group.pop(caller, pop, pass, cx)?;
            if !haul.taken.is_empty() || Instant::now() >= *deadline {
                return Ok((haul, None));
            }
            if hold.is_none() && !haul.lane.is_normal() {
                let used = Hold { lane: haul.lane.clone(), topic: pop.topic.clone() };
                group.begin_hold(hold.insert(used).clone());
            }
            // Made under the group's lock, so that it misses no later change.
            Ok((haul, Some(Arc::clone(&cell.changed).notified_owned())))
        })?;
        let Some(group_changed) = group_changed else {
            let lane = haul.lane.clone();
            let batch = broker.read_haul(&pop.topic, haul)?;
            let messages = batch.queues.iter().flat_map(|queue| &queue.messages);
            broker.note_served(cell, &pop.topic, &lane, caller, messages.map(|(record, _)| record));
            return Ok(Popped::Ready(batch));
        };
        let arrival = Arc::new(Notify::new());
        if haul.cut_short {
            arrival.notify_one();
        }
        let watch = |(queue, audience, from): (QueueKey, _, _)| {
            let topic = broker.topics.get(queue.topic.as_str())?;
            Some(Watch::new(topic.slot(queue.id), audience, from, &arrival))
        };
        let watches = haul.awaited.into_iter().filter_map(watch).collect();
        Ok(Popped::Held(HeldPop { open: self, arrival, watches, group_changed }))
    }
}
