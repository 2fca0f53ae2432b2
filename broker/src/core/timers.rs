//! Acting on pending messages when their time has come.

use std::sync::Arc;
use std::time::Duration;

use graymq_commitlog::Error as LogError;

use super::messages::{Message, Messages, readable};
use super::pending::{Pending, PendingKind, PendingMessages};
use super::transactions::Transactions;
use crate::clock::Clock;
use crate::error::Error;

/// How many messages one call handles, so that its thread can be stopped.
const DUE_AT_ONCE: usize = 10_000;
/// How long a message that no longer fits a segment waits before the next try.
const OVERSIZE_PAUSE: Duration = Duration::from_mins(10);

pub(crate) struct Timers {
    pub(super) clock: Arc<Clock>,
    pub(super) messages: Arc<Messages>,
    pub(super) pending: Arc<PendingMessages>,
    pub(super) transactions: Arc<Transactions>,
}

impl Timers {
    /// Delivers or checks back what is due, and tells whether more may be.
    pub fn run_due(&self) -> Result<bool, Error> {
        for _ in 0..DUE_AT_ONCE {
            let mut table = self.pending.lock();
            let now = self.clock.now().movable;
            let Some((position, pending)) = table.first_due(now) else { return Ok(false) };
            let Some(record) = readable(self.messages.log().read_at(position)) else {
                table.forget(position);
                continue;
            };
            let outcome = match pending.kind {
                PendingKind::Delayed => table.deliver(&record, Message::from(&record)),
                PendingKind::Half { checks } => {
                    self.transactions.check_back(&mut table, &record, checks)
                }
            };
            match outcome {
                // This failure concerns one message only, which must not hold the others up.
                Err(error @ Error::Log(LogError::TooLarge { .. })) => {
                    tracing::error!(
                        "the waiting message at {position} is put off until mappedFileSizeCommitLog is raised: {error}"
                    );
                    table.schedule(position, Pending { due: now + OVERSIZE_PAUSE, ..pending });
                }
                other => other?,
            }
        }
        Ok(true)
    }

    pub(super) fn time_to_next(&self) -> Duration {
        self.pending.next_due().map_or(Duration::MAX, |due| self.clock.time_until(due))
    }

    /// Makes the timers' thread look at the clock again.
    pub fn clock_changed(&self) {
        self.pending.wakeup.wake();
    }
}
