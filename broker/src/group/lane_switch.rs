//! How a running client moves to another lane without taking its offsets along.
//!
//! An unmodified client does not know that its lane has changed. It would go on using its old
//! lane's offsets, and so skip or repeat messages of its new lane. The broker therefore makes it
//! drop every queue and take them again, because it then asks for their offsets:
//!
//! 1. It may use a queue only after asking for the offset in its present lane. Until then its
//!    commits are dropped and its pulls are refused. Held pulls are refused too, since the client
//!    would commit the offset in a late empty answer.
//! 2. After the change, and after each refused request, it is *suspended* for a while. Its consumer
//!    list does not contain it, so it drops its queues.
//! 3. It is told to rebalance when the suspension starts, while it lasts, and when it ends.

use std::collections::BTreeSet;

use super::context::Context;
use super::effects::Effects;
use crate::model::{Lane, QueueKey, SessionId, Timestamp};

#[derive(Clone, Copy, Debug)]
struct Suspension {
    until: Timestamp,
    next_notice: Timestamp,
}

/// The state of one client that may hold the offsets of another lane.
#[derive(Clone, Debug)]
pub(super) struct LaneSwitch {
    lane: Lane,
    /// Where to send notices. After a restart there is none until the client has come back.
    session: Option<SessionId>,
    /// The queues whose offsets it has asked for in `lane`.
    asked: BTreeSet<QueueKey>,
    suspension: Option<Suspension>,
}

impl LaneSwitch {
    pub fn new(lane: Lane) -> LaneSwitch {
        LaneSwitch { lane, session: None, asked: BTreeSet::new(), suspension: None }
    }

    pub fn lane(&self) -> &Lane {
        &self.lane
    }

    pub fn session(&self) -> Option<SessionId> {
        self.session
    }

    pub fn is_suspended(&self) -> bool {
        self.suspension.is_some()
    }

    pub fn has_asked(&self, queue: &QueueKey) -> bool {
        self.asked.contains(queue)
    }

    pub fn note_asked(&mut self, queue: &QueueKey) {
        self.asked.insert(queue.clone());
    }

    pub fn forget_asked(&mut self) {
        self.asked.clear();
    }

    /// Records the client's present lane and session. A change of lane suspends it.
    pub fn update(
        &mut self,
        lane: &Lane,
        session: SessionId,
        effects: &mut Effects,
        cx: &Context<'_>,
    ) {
        self.session = Some(session);
        if self.lane != *lane {
            self.lane = lane.clone();
            self.forget_asked();
            self.suspend(effects, cx);
        }
    }

    /// Starts a suspension, or makes the present one longer.
    pub fn suspend(&mut self, effects: &mut Effects, cx: &Context<'_>) {
        let until = cx.now.steady + cx.timing.lane_change;
        match &mut self.suspension {
            Some(suspension) => suspension.until = until,
            None => {
                self.suspension = Some(Suspension { until, next_notice: until });
                self.notify(effects);
            }
        }
        effects.deadline.by_steady(until);
    }

    fn notify(&self, effects: &mut Effects) {
        if let Some(session) = self.session {
            effects.notify.insert(session);
        }
    }

    /// When [`LaneSwitch::tick`] next has something to do, in steady time.
    pub fn next_tick(&self, must_unlock: bool) -> Option<Timestamp> {
        let Suspension { until, next_notice } = self.suspension?;
        Some(if must_unlock { next_notice } else { next_notice.min(until) })
    }

    /// Lets time pass. The suspension does not end while the client `must_unlock` a queue.
    pub fn tick(&mut self, must_unlock: bool, effects: &mut Effects, cx: &Context<'_>) {
        let Some(suspension) = &mut self.suspension else { return };
        if cx.now.steady >= suspension.until && !must_unlock {
            self.suspension = None;
            self.notify(effects);
        } else if cx.now.steady >= suspension.next_notice {
            // A client cannot drop a queue while its listener is busy, so it must try again.
            suspension.next_notice = cx.now.steady + cx.timing.lane_change;
            self.notify(effects);
        }
    }
}
