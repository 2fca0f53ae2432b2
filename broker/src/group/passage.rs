//! How a running client gets from one lane to another without bringing its offsets along.
//!
//! An unmodified client does not know that its lane changed. It would go on pulling from, and
//! committing, its old lane's offsets, and so skip or repeat messages of its new lane. The broker
//! therefore makes it let go of every queue and take them again, which makes it ask for offsets:
//!
//! 1. It may use a queue only after asking for its offset in its present lane. Until then its
//!    commits are dropped and its pulls refused. Held pulls are refused too, since the client
//!    would commit the offset in a late empty answer.
//! 2. After the change and after each refused request it is *sidelined*: its consumer list does
//!    not contain it, so it drops its queues, and it may use none.
//! 3. It is told to rebalance when that starts, while it lasts, and when it ends.

use std::collections::BTreeSet;

use super::Context;
use crate::model::{ClientId, Lane, QueueKey, SessionId, Timestamp};

/// Whose passage it is. A connection that has sent no heartbeat is all we know of its client.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Passenger {
    Client(ClientId),
    Stranger(SessionId),
}

#[derive(Clone, Copy, Debug)]
struct Sidelined {
    until: Timestamp,
    next_notice: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) struct Passage {
    pub lane: Lane,
    /// Where to send notices; nowhere, until the client has come back after a restart.
    pub connection: Option<SessionId>,
    /// The queues whose offsets it has asked for in `lane`.
    asked: BTreeSet<QueueKey>,
    sidelined: Option<Sidelined>,
}

impl Passage {
    pub fn new(lane: Lane) -> Passage {
        Passage { lane, connection: None, asked: BTreeSet::new(), sidelined: None }
    }

    pub fn is_sidelined(&self) -> bool {
        self.sidelined.is_some()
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

    /// Starts or prolongs the time on the sideline. Returns whom to notify, if it started.
    pub fn sideline(&mut self, cx: &Context<'_>) -> Option<SessionId> {
        let until = cx.now.wall + cx.timing.sideline;
        let next_notice = self.sidelined.map_or(until, |sidelined| sidelined.next_notice);
        let starts = self.sidelined.replace(Sidelined { until, next_notice }).is_none();
        self.connection.filter(|_| starts)
    }

    /// Lets time pass, and returns whom to notify. `detained` keeps the client on the sideline.
    pub fn tick(&mut self, detained: bool, cx: &Context<'_>) -> Option<SessionId> {
        let (sidelined, now) = (self.sidelined.as_mut()?, cx.now.wall);
        if now >= sidelined.until && !detained {
            self.sidelined = None;
        } else if now >= sidelined.next_notice {
            // A client cannot drop a queue while its listener is busy, so it must try again.
            sidelined.next_notice = now + cx.timing.sideline;
        } else {
            return None;
        }
        self.connection
    }
}
