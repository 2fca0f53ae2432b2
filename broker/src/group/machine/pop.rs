//! Choosing the messages for one pop.
//!
//! A pop is a pull from several queues whose offsets the broker keeps, in each lane's
//! [`Window`]. It brings no offset of its own, so it cannot carry one into another lane.

use std::time::Duration;

use graymq_commitlog::Entry;

use super::Group;
use super::pull::select;
use crate::filter::Filter;
use crate::gray::stable_hash;
use crate::group::window::Window;
use crate::group::{
    Caller, ConsumeFrom, Context, GroupError, LaneFilter, Lease, LogError, Pass, Pull, Selected,
};
use crate::model::{Lane, QueueId, QueueKey, QueueOffset, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Pop {
    pub topic: TopicName,
    pub queues: Vec<QueueId>,
    pub filter: Filter,
    /// Where a group that is new to a queue starts.
    pub from: ConsumeFrom,
    pub order: PopMode,
    pub invisible: Duration,
    pub max_messages: usize,
    /// The first message of each queue is served, even if it goes past this.
    pub max_bytes: u64,
}

#[derive(Clone, Debug)]
pub(crate) enum PopMode {
    /// Messages whose leases run out come back through `retry_topic`.
    Concurrent { retry_topic: TopicName },
    /// Each queue has one pop's messages out at a time. A pop that repeats the `attempt` of the
    /// last, whose reply must have been lost, gets them again at once.
    Orderly { attempt: Option<String> },
}

/// The messages that a pop took from one queue.
#[derive(Clone, Debug)]
pub(crate) struct Taken {
    pub queue: QueueKey,
    pub messages: Vec<(Entry, Lease)>,
}

/// What a pop found.
#[derive(Clone, Debug, Default)]
pub(crate) struct PopResult {
    pub lane: Lane,
    pub taken: Vec<Taken>,
    /// How many offsets of its queues no pop has looked at yet.
    pub rest: u64,
    /// The queues that were read to their end, each with the arrivals worth waking this pop for.
    pub awaited: Vec<(QueueKey, LaneFilter, QueueOffset)>,
    /// It stopped at the limit of a scan, and should run again at once if it has nothing.
    pub cut_short: bool,
}

impl PopResult {
    /// How many more messages and bytes `pop` may take, unless it is done.
    fn allowance(&self, pop: &Pop) -> Option<(usize, u64)> {
        let taken = || self.taken.iter().flat_map(|taken| &taken.messages);
        let messages = pop.max_messages.saturating_sub(taken().count());
        let bytes =
            pop.max_bytes.saturating_sub(taken().map(|(entry, _)| u64::from(entry.size)).sum());
        (messages > 0 && bytes > 0 && !self.cut_short).then_some((messages, bytes))
    }
}

impl Group {
    pub fn pop(
        &mut self,
        caller: &Caller,
        pop: &Pop,
        pass: Pass,
        cx: &Context<'_>,
    ) -> Result<PopResult, GroupError> {
        let seat = self.seat(caller, cx);
        if !self.may_pop(&seat, cx) {
            return Err(GroupError::ChangingLane);
        }
        let mut haul = PopResult { lane: seat.lane, ..PopResult::default() };
        if pass == Pass::First {
            self.subscribe_for_pop(caller, &haul.lane, pop, cx)?;
        }
        self.complete_claims(&pop.topic, pop.from, cx);
        let mut queues: Vec<_> =
            pop.queues.iter().map(|&id| QueueKey::new(&pop.topic, id)).collect();
        if let PopMode::Concurrent { retry_topic } = &pop.order
            && cx.log.queue_count(retry_topic) > 0
        {
            self.complete_claims(retry_topic, ConsumeFrom::First, cx);
            queues.push(QueueKey::new(retry_topic, 0));
        }
        // Each queue must come first now and then, whatever rhythm the group's pops have.
        self.pops += 1;
        let first = stable_hash(&self.pops.to_le_bytes()).checked_rem(queues.len() as u64);
        queues.rotate_left(first.unwrap_or(0) as usize);
        for queue in &queues {
            self.pop_queue(queue, pop, &mut haul, cx)?;
        }
        Ok(haul)
    }

    fn subscribe_for_pop(
        &mut self,
        caller: &Caller,
        lane: &Lane,
        pop: &Pop,
        cx: &Context<'_>,
    ) -> Result<(), GroupError> {
        if !self.claims(lane, pop.topic.as_str()) {
            self.check_room_for(lane)?;
        }
        self.subscribe(lane, &pop.topic, &pop.filter, pop.from, cx);
        match &pop.order {
            PopMode::Concurrent { retry_topic } => {
                self.roster.imply(caller.connection, retry_topic);
                self.subscribe(lane, retry_topic, &Filter::default(), ConsumeFrom::First, cx);
            }
            PopMode::Orderly { .. } => self.note_orderly(lane, &pop.topic, cx),
        }
        Ok(())
    }

    fn pop_queue(
        &mut self,
        queue: &QueueKey,
        pop: &Pop,
        haul: &mut PopResult,
        cx: &Context<'_>,
    ) -> Result<(), LogError> {
        let lane = haul.lane.clone();
        self.take_reset(&lane, queue);
        if !self.is_served(&lane, queue, cx)? {
            return Ok(());
        }
        let Some(from) = self.open_window(&lane, queue, pop, cx) else { return Ok(()) };
        let Some(audience) = self.audience(&lane, queue, from, pop.filter.clone(), cx) else {
            return Ok(());
        };
        let taken = self.change_window(&lane, queue, |window| {
            take(window, queue, audience, pop, haul, cx).map(|()| window.end)
        });
        if let Some(end) = taken.transpose()? {
            haul.rest += cx.log.bounds(queue).end.0.saturating_sub(end.0);
            self.note_sent(&lane, queue, end);
        }
        Ok(())
    }

    /// Gives the lane a window that fits the queue and the pop, and returns its end.
    fn open_window(
        &mut self,
        lane: &Lane,
        queue: &QueueKey,
        pop: &Pop,
        cx: &Context<'_>,
    ) -> Option<QueueOffset> {
        let bounds = cx.log.bounds(queue);
        // As on Apache, a group that asks for the end still gets the last message.
        let from_first = bounds.start == cx.log.floor(queue)
            || pop.from == ConsumeFrom::First
            || queue.topic.is_retry();
        let start = if from_first { bounds.start } else { QueueOffset(bounds.end.0 - 1) };
        let cursor = self.ledger.track_mut(queue).cursor_mut(lane)?;
        let committed = cursor.committed.unwrap_or(start).clamp(bounds.start, bounds.end);
        let window = cursor.window.get_or_insert_with(|| Window::starting_at(committed));
        window.confine_to(committed..bounds.end);
        window.ordered = matches!(pop.order, PopMode::Orderly { .. });
        Some(window.end)
    }
}

/// Leases what `pop` may have of one queue, and adds it to the haul.
fn take(
    window: &mut Window,
    queue: &QueueKey,
    audience: LaneFilter,
    pop: &Pop,
    haul: &mut PopResult,
    cx: &Context<'_>,
) -> Result<(), LogError> {
    let Some((max_messages, max_bytes)) = haul.allowance(pop) else { return Ok(()) };
    let attempt = match &pop.order {
        PopMode::Orderly { attempt } => attempt.as_ref().map(|id| stable_hash(id.as_bytes())),
        PopMode::Concurrent { .. } => None,
    };
    let is_repeat = attempt.is_some() && attempt == window.attempt;
    if window.is_blocked(cx.now.movable) && !is_repeat || !window.ordered && window.room() == 0 {
        return Ok(());
    }
    let lease = Lease { since: cx.now.wall, until: cx.now.movable + pop.invisible, repeats: 0 };
    let mut messages = Vec::new();
    if window.ordered && window.floor() < window.end {
        let mut bytes = 0;
        for (offset, earlier) in window.leases().take(max_messages) {
            let Some(entry) = entry_at(queue, offset, cx)?.filter(|_| bytes < max_bytes) else {
                break;
            };
            bytes += u64::from(entry.size);
            let repeats = earlier.repeats.saturating_add(u32::from(!is_repeat));
            messages.push((entry, Lease { repeats, ..lease }));
        }
    } else {
        let pull = Pull {
            queue: queue.clone(),
            offset: window.end,
            filter: None,
            version: 0,
            commit: None,
            max_messages: max_messages.min(window.room()),
            max_bytes,
        };
        let queue_end = cx.log.bounds(queue).end;
        let (selected, next) = select(&audience, &pull, queue_end, cx)?;
        window.end = next;
        match selected {
            Selected::Messages(entries) => {
                messages.extend(entries.into_iter().map(|entry| (entry, lease)));
            }
            _ if next < queue_end => haul.cut_short = true,
            _ => haul.awaited.push((queue.clone(), audience, next)),
        }
    }
    if !messages.is_empty() {
        window.attempt = attempt;
        messages.iter().for_each(|(entry, lease)| window.grant(entry.offset, *lease));
        haul.taken.push(Taken { queue: queue.clone(), messages });
    }
    Ok(())
}

/// The entry of one message, unless retention has taken it.
pub(super) fn entry_at(
    queue: &QueueKey,
    offset: QueueOffset,
    cx: &Context<'_>,
) -> Result<Option<Entry>, LogError> {
    cx.log.entries(queue, offset..QueueOffset(offset.0 + 1)).next().transpose()
}
