//! Choosing the messages for one pop.
//!
//! A pop is a pull from several queues whose offsets the broker keeps, in each lane's
//! [`PopInflight`]. It brings no offset of its own, so it cannot carry one into another lane.

use std::time::Duration;

use graymq_commitlog::Entry;

use super::context::Context;
use super::effects::{Effects, Save};
use super::error::GroupError;
use super::inflight::{Lease, PopInflight};
use super::lane_filter::LaneFilter;
use super::members::{ConsumeFrom, Members};
use super::orderly::{self, Access};
use super::pull::{self, Limits, Selected};
use super::release::progress;
use super::routing::{Routing, starts_at_oldest};
use crate::filter::Filter;
use crate::gray::stable_hash;
use crate::model::{Lane, QueueId, QueueKey, QueueOffset, SessionId, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Pop {
    pub topic: TopicName,
    pub queues: Vec<QueueId>,
    pub filter: Filter,
    /// Where a group that is new to a queue starts.
    pub from: ConsumeFrom,
    pub order: PopMode,
    pub invisible: Duration,
    /// The session that holds the messages for as long as it is open, whatever `invisible` says.
    pub holder: Option<SessionId>,
    pub max_messages: usize,
    /// The first message of each queue is served, even if it goes past this.
    pub max_bytes: u64,
}

impl Pop {
    /// A hash of the id that an orderly pop gives itself.
    fn attempt(&self) -> Option<u64> {
        match &self.order {
            PopMode::Orderly { attempt: Some(id) } => Some(stable_hash(id.as_bytes())),
            _ => None,
        }
    }

    /// The lease of a message that this pop takes for the first time.
    fn new_lease(&self, cx: &Context<'_>) -> Lease {
        Lease { holder: self.holder, ..Lease::new(cx.now.wall, cx.now.movable + self.invisible) }
    }
}

#[derive(Clone, Debug)]
pub(crate) enum PopMode {
    /// Messages whose leases run out come back through `retry_topic`.
    Concurrent { retry_topic: TopicName },
    /// Each queue has only one pop's messages in flight. A pop with the same `attempt` as the last
    /// one gets those messages again at once, because the last reply must have been lost.
    Orderly { attempt: Option<String> },
}

/// The messages that a pop took from one queue.
#[derive(Clone, Debug)]
pub(crate) struct TakenMessages {
    pub queue: QueueKey,
    pub messages: Vec<(Entry, Lease)>,
    /// They are those of an earlier orderly pop, which were not acknowledged.
    pub is_repeat: bool,
}

/// What a pop found.
#[derive(Clone, Debug, Default)]
pub(crate) struct PopResult {
    pub lane: Lane,
    pub taken: Vec<TakenMessages>,
    /// How many offsets of its queues no pop has looked at yet.
    pub unread: u64,
    /// The queues that were read to their end. Each comes with the filter for the new messages
    /// that should wake this pop, and with that end.
    pub awaited: Vec<(QueueKey, LaneFilter, QueueOffset)>,
    /// A scan stopped at its limit. If the pop has no messages, it should run again at once.
    pub scan_limit_reached: bool,
}

impl PopResult {
    /// How much more `pop` may take; `None` if it is done.
    fn remaining(&self, pop: &Pop) -> Option<Limits> {
        let mut limits = Limits { messages: pop.max_messages, bytes: pop.max_bytes };
        for (entry, _) in self.taken.iter().flat_map(|taken| &taken.messages) {
            limits.messages = limits.messages.saturating_sub(1);
            limits.bytes = limits.bytes.saturating_sub(u64::from(entry.size));
        }
        (limits.messages > 0 && limits.bytes > 0 && !self.scan_limit_reached).then_some(limits)
    }
}

/// Subscribes `lane` to what the pop reads.
pub(super) fn subscribe(
    routing: &mut Routing,
    members: &Members,
    lane: &Lane,
    pop: &Pop,
    cx: &Context<'_>,
) -> Result<(), GroupError> {
    routing.check_subscription(members, lane, &pop.topic, cx)?;
    match &pop.order {
        PopMode::Concurrent { retry_topic } => {
            routing.check_subscription(members, lane, retry_topic, cx)?;
            routing.subscribe(lane, retry_topic, &Filter::default(), ConsumeFrom::First, cx);
        }
        PopMode::Orderly { .. } => {
            if !cx.can_save && routing.claims.would_become_orderly(lane, &pop.topic) {
                return Err(GroupError::CannotSave);
            }
            routing.claims.note_orderly(lane, &pop.topic, cx.now.steady);
        }
    }
    routing.subscribe(lane, &pop.topic, &pop.filter, pop.from, cx);
    Ok(())
}

/// Takes the messages of a pop. `serial` is different for each pop of the group.
pub(super) fn serve(
    routing: &mut Routing,
    members: &Members,
    lane: Lane,
    pop: &Pop,
    serial: u64,
    effects: &mut Effects,
    cx: &Context<'_>,
) -> PopResult {
    routing.complete_claims(&pop.topic, pop.from, cx);
    let mut queues: Vec<_> = pop.queues.iter().map(|&id| QueueKey::new(&pop.topic, id)).collect();
    if let PopMode::Concurrent { retry_topic } = &pop.order
        && cx.log.queue_count(retry_topic) > 0
    {
        routing.complete_claims(retry_topic, ConsumeFrom::First, cx);
        queues.push(QueueKey::new(retry_topic, 0));
    }
    // Each queue must be read first now and then. With a plain rotation, clients that take turns
    // could each start with the same queues every time.
    let first = stable_hash(&serial.to_le_bytes()).checked_rem(queues.len() as u64);
    queues.rotate_left(first.unwrap_or(0) as usize);

    let mut result = PopResult { lane, ..PopResult::default() };
    for queue in &queues {
        routing.offsets.take_reset(&result.lane, queue);
        // One long scan is enough for one pop, so the gates of the other queues are not searched.
        if result.scan_limit_reached && routing.claims.is_orderly(&result.lane, &queue.topic) {
            continue;
        }
        match orderly::check(routing, members, &result.lane, queue, cx) {
            _ if progress::waits_for_split(routing, &result.lane, queue) => {}
            Access::Granted => pop_queue(routing, queue, pop, &mut result, effects, cx),
            Access::Denied => {}
            Access::Undecided => result.scan_limit_reached = true,
        }
    }
    result
}

/// Leases what `pop` may have of one queue, and adds it to the result.
fn pop_queue(
    routing: &mut Routing,
    queue: &QueueKey,
    pop: &Pop,
    result: &mut PopResult,
    effects: &mut Effects,
    cx: &Context<'_>,
) {
    let lane = result.lane.clone();
    let bounds = cx.log.bounds(queue);
    // As on Apache, a group that asks to start at the end still gets the last message.
    let start = if starts_at_oldest(queue, bounds.start, pop.from, cx) {
        bounds.start
    } else {
        QueueOffset(bounds.end.0.saturating_sub(1))
    };
    let ordered = matches!(pop.order, PopMode::Orderly { .. });
    routing.offsets.prepare_pop(&lane, queue, start, bounds.clone(), ordered, effects);
    let Some(inflight) = routing.offsets.inflight(&lane, queue) else { return };

    let old_end = inflight.end;
    let mut end = old_end;
    let mut messages = Vec::new();
    let attempt = pop.attempt();
    let is_repeat = attempt.is_some() && attempt == inflight.attempt;
    let must_wait = if ordered {
        inflight.is_blocked(cx.now.movable) && !is_repeat
    } else {
        inflight.room() == 0
    };
    match result.remaining(pop) {
        Some(_) if must_wait => {}
        Some(limits) if ordered && inflight.first_unfinished() < inflight.end => {
            messages = take_again(inflight, queue, pop.new_lease(cx), is_repeat, limits, cx);
        }
        Some(limits) => {
            let Some(filter) = routing.lane_filter(&lane, queue, end, pop.filter.clone(), cx)
            else {
                return;
            };
            let limits = Limits { messages: limits.messages.min(inflight.room()), ..limits };
            let scan = pull::scan(&filter, queue, end..bounds.end, limits, cx);
            end = scan.next;
            match scan.selected {
                Selected::Messages(entries) => {
                    let lease = pop.new_lease(cx);
                    messages = entries.into_iter().map(|entry| (entry, lease)).collect();
                }
                _ if end < bounds.end => result.scan_limit_reached = true,
                _ => result.awaited.push((queue.clone(), filter, end)),
            }
        }
        None => {}
    }

    if end != old_end || !messages.is_empty() {
        routing.offsets.change_inflight(&lane, queue, Save::Later, effects, |inflight| {
            inflight.end = end;
            for (entry, lease) in &messages {
                inflight.attempt = attempt;
                inflight.grant(entry.offset, *lease);
            }
        });
    }
    routing.offsets.note_sent(&lane, queue, end);
    routing.offsets.note_pulled(&lane, queue, false);
    result.unread += bounds.end.0.saturating_sub(end.0);
    if !messages.is_empty() {
        result.taken.push(TakenMessages {
            queue: queue.clone(),
            messages,
            is_repeat: end == old_end,
        });
    }
}

/// The unacknowledged messages of the last orderly pop, each with its next lease.
fn take_again(
    inflight: &PopInflight,
    queue: &QueueKey,
    lease: Lease,
    is_repeat: bool,
    limits: Limits,
    cx: &Context<'_>,
) -> Vec<(Entry, Lease)> {
    let mut messages = Vec::new();
    let mut bytes = 0;
    for (offset, earlier) in inflight.leases().take(limits.messages) {
        if bytes >= limits.bytes {
            break;
        }
        let Some(entry) = cx.entry_at(queue, offset) else { break };
        bytes += u64::from(entry.size);
        let repeats = earlier.repeats.saturating_add(u32::from(!is_repeat && !earlier.put_back));
        messages.push((entry, Lease { repeats, ..lease }));
    }
    messages
}
