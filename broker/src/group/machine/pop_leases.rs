//! How a popped message's lease ends: it is acknowledged, renewed, or runs out and is retried.

use std::time::Duration;

use graymq_commitlog::Entry;

use super::Group;
use super::pop::entry_at;
use crate::group::window::Window;
use crate::group::{ConsumeFrom, Context, Lease, LogError, Save};
use crate::model::{Lane, QueueKey, QueueOffset, Timestamp, TopicName};

/// How many messages one step retries at most, since the group serves nobody meanwhile.
const STEP_RETRIES: usize = 256;

/// A receipt's name for a lease. It names no lane, since its holder may have changed lanes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LeaseId {
    pub offset: QueueOffset,
    pub since: Timestamp,
}

/// A window in which leases have run out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Overdue {
    pub queue: QueueKey,
    pub lane: Lane,
    /// The topic that was popped: the queue's own, unless that is its retry topic.
    pub topic: TopicName,
}

impl Group {
    pub(super) fn window(&self, lane: &Lane, queue: &QueueKey) -> Option<&Window> {
        self.ledger.track(queue)?.cursor(lane)?.window.as_ref()
    }

    /// The one way to change a window, which keeps the lane's offset at its floor.
    pub(super) fn change_window<T>(
        &mut self,
        lane: &Lane,
        queue: &QueueKey,
        change: impl FnOnce(&mut Window) -> T,
    ) -> Option<T> {
        let track = self.ledger.track_mut(queue);
        let is_awaited = lane.is_normal() && track.has_waiting_lane();
        let cursor = track.cursor_mut(lane)?;
        let window = cursor.window.as_mut()?;
        let (old_end, old_room, old_due) = (window.end, window.room(), window.due());
        let outcome = change(window);

        let moved = cursor.committed.replace(window.floor()) != Some(window.floor());
        if moved || (old_end, old_room, old_due) != (window.end, window.room(), window.due()) {
            self.effects.save_later();
        }
        let was_closed = if window.ordered { window.due().is_none() } else { old_room == 0 };
        self.effects.wake_pulls |= was_closed && window.room() > old_room || moved && is_awaited;
        self.next_due = self.next_due.into_iter().chain(window.due()).min();
        Some(outcome)
    }

    fn find_lease(&self, queue: &QueueKey, id: LeaseId) -> Option<(Lane, Lease)> {
        self.ledger.track(queue)?.windows().find_map(|(lane, window)| {
            let lease = window.lease(id.offset).filter(|lease| lease.since == id.since)?;
            Some((lane.clone(), lease))
        })
    }

    /// Finishes with a message. A lease that has already ended stays as it ended.
    pub fn acknowledge(&mut self, queue: &QueueKey, id: LeaseId) {
        if let Some((lane, _)) = self.find_lease(queue, id) {
            self.change_window(&lane, queue, |window| window.finish(id.offset));
        }
    }

    /// Makes a lease run out `invisible` from now, and be known by the time `since`.
    pub fn renew(
        &mut self,
        queue: &QueueKey,
        id: LeaseId,
        since: Timestamp,
        invisible: Duration,
        cx: &Context<'_>,
    ) {
        if let Some((lane, lease)) = self.find_lease(queue, id) {
            let renewed = Lease { since, until: cx.now.movable + invisible, ..lease };
            self.change_window(&lane, queue, |window| window.grant(id.offset, renewed));
            self.effects.save_later();
        }
    }

    /// The windows that have messages to retry. It looks at none until one of them may be due.
    pub fn overdue(&mut self, cx: &Context<'_>) -> Vec<Overdue> {
        let now = cx.now.movable;
        let mut overdue = Vec::new();
        if self.next_due.take_if(|due| *due <= now).is_none() {
            return overdue;
        }
        for (queue, track) in self.ledger.tracks() {
            for (lane, window) in track.windows() {
                let Some(due) = window.due() else { continue };
                if due <= now && window.ordered {
                    self.effects.wake_pulls = true;
                    continue;
                }
                self.next_due = self.next_due.into_iter().chain([due]).min();
                if due <= now && self.retries_its_own(lane, &queue) {
                    let topic = self.name.popped_topic(&queue.topic).unwrap_or(queue.topic.clone());
                    overdue.push(Overdue { queue: queue.clone(), lane: lane.clone(), topic });
                }
            }
        }
        overdue
    }

    /// What a lane without a claim has not acknowledged is left to its merge.
    fn retries_its_own(&self, lane: &Lane, queue: &QueueKey) -> bool {
        lane.is_normal() || self.claims(lane, queue.topic.as_str())
    }

    /// Passes some of the messages whose leases have run out to `retry`, which must append each to
    /// `retry_topic`, and finishes with them. Tells whether there are more.
    pub fn retry_lapsed<E: From<LogError>>(
        &mut self,
        Overdue { queue, lane, .. }: &Overdue,
        retry_topic: &TopicName,
        cx: &Context<'_>,
        mut retry: impl FnMut(&Group, &Entry, Lease) -> Result<(), E>,
    ) -> Result<bool, E> {
        let window = self
            .window(lane, queue)
            .filter(|window| !window.ordered && self.retries_its_own(lane, queue));
        let lapsed = window.into_iter().flat_map(|window| window.lapsed(cx.now.movable));
        let lapsed: Vec<_> = lapsed.take(STEP_RETRIES).collect();
        // The retry topic may be new. What it gets must show as owed before anyone pops it.
        self.complete_claims(retry_topic, ConsumeFrom::First, cx);
        let retries = QueueKey::new(retry_topic, 0);
        self.ledger.track_mut(&retries).normal.committed.get_or_insert(cx.log.floor(&retries));
        for &(offset, lease) in &lapsed {
            if let Some(entry) = entry_at(queue, offset, cx)? {
                retry(self, &entry, lease)?;
            }
            self.change_window(lane, queue, |window| window.finish(offset));
            // Saving flushes the log first, so no lease is forgotten whose retry could be lost.
            self.effects.save = Save::Now;
            // A pop that was held before the retry topic existed is not watching it.
            self.effects.wake_pulls = true;
        }
        Ok(lapsed.len() == STEP_RETRIES)
    }
}
