//! Connections that each keep a window of sends in flight.

use std::time::Instant;

use anyhow::{Context, Result};
use graymq_remoting::{Command, ResponseCode};

use super::connection::RawConnection;
use super::context::{RunContext, run_all};
use super::schedule::{NextSend, Schedule};
use super::stats::RunStats;
use super::template::{BodyHeader, FIRST_OPAQUE, Templates};
use crate::model::Timestamp;

pub(super) struct Producers<'a> {
    context: RunContext<'a>,
    templates: Templates,
    connections: Vec<RawConnection>,
}

impl<'a> Producers<'a> {
    pub async fn connect(context: RunContext<'a>) -> Result<Producers<'a>> {
        let mut connections = Vec::new();
        for _ in 0..context.load.connections {
            connections.push(RawConnection::connect(&context.target.broker_address).await?);
        }
        Ok(Producers {
            context,
            templates: Templates::new(context.target, context.load.body_bytes)?,
            connections,
        })
    }

    /// Ends when every send has been answered.
    pub async fn run(mut self) -> Result<()> {
        let RunContext { load, stats, .. } = self.context;
        let schedule = Schedule::start(stats.begin_sending(), load.amount, load.rate)?;
        let connections = std::mem::take(&mut self.connections);
        run_all(connections.into_iter().map(|connection| self.produce(connection, &schedule))).await
    }

    async fn produce(&self, mut connection: RawConnection, schedule: &Schedule) -> Result<()> {
        let RunContext { load, stats, .. } = self.context;
        let mut inflight = InflightSends::new(load.window, stats);
        loop {
            let now = Instant::now();
            let born_millis = Timestamp::by_system_clock().0.cast_unsigned();
            let waits_for_schedule = loop {
                if !inflight.has_room() || !connection.has_room() {
                    schedule.wake_another();
                    break false;
                }
                let (number, due) = match schedule.take(now) {
                    NextSend::Now { number, due } => (number, due),
                    NextSend::Later => break true,
                    NextSend::Finished if inflight.is_empty() => return Ok(()),
                    NextSend::Finished => break false,
                };
                let marked = self.templates.is_marked(number, load.marked_percent);
                let header = BodyHeader { due: due - stats.epoch, marked };
                self.templates.write(
                    &mut connection.output,
                    number,
                    inflight.fill(due),
                    born_millis,
                    header,
                );
                stats.issue();
            };
            let on_reply = |reply: &Command<'_>, now| {
                let due = inflight.free(reply).context("the broker answered a send twice")?;
                match reply.status() {
                    ResponseCode::SUCCESS => stats.sends.borrow_mut().record(1, due, now),
                    _ => stats.refuse(reply),
                }
                Ok(())
            };
            tokio::select! {
                biased;
                exchanged = connection.exchange(on_reply) => exchanged?,
                () = schedule.tick(), if waits_for_schedule => {}
            }
        }
    }
}

/// The time at which each send in flight was due. A request's opaque gives its slot.
struct InflightSends<'a> {
    stats: &'a RunStats,
    slots: Vec<Option<Instant>>,
    vacant: Vec<usize>,
}

impl<'a> InflightSends<'a> {
    fn new(size: usize, stats: &'a RunStats) -> InflightSends<'a> {
        InflightSends { stats, slots: vec![None; size], vacant: (0..size).collect() }
    }

    fn has_room(&self) -> bool {
        !self.vacant.is_empty()
    }

    fn is_empty(&self) -> bool {
        self.vacant.len() == self.slots.len()
    }

    fn fill(&mut self, due: Instant) -> usize {
        let slot = self.vacant.pop().expect("the window has room");
        self.slots[slot] = Some(due);
        slot
    }

    fn free(&mut self, reply: &Command<'_>) -> Option<Instant> {
        let slot = usize::try_from(reply.envelope.opaque.checked_sub(FIRST_OPAQUE)?).ok()?;
        let due = self.slots.get_mut(slot)?.take()?;
        self.vacant.push(slot);
        Some(due)
    }
}

impl Drop for InflightSends<'_> {
    /// If a run ends early, unanswered sends are recorded with their latency so far. Otherwise a
    /// stall at the end would not show.
    fn drop(&mut self) {
        let now = Instant::now();
        for &due in self.slots.iter().flatten() {
            self.stats.sends.borrow_mut().record(0, due, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_send_that_is_never_answered_counts_as_a_wait_and_not_as_stored() {
        let stats = RunStats::new();
        InflightSends::new(2, &stats).fill(Instant::now() - Duration::from_secs(2));
        let sends = stats.sends.borrow().measurement("send", None);
        assert_eq!(sends.messages, 0);
        assert!(sends.latency_micros.unwrap().max >= 2_000_000);
    }
}
