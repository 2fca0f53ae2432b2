//! Connections that each keep a window of sends in flight.

use std::time::Instant;

use anyhow::{Context, Result};
use graymq_remoting::{Command, ResponseCode};

use super::pipe::Pipe;
use super::schedule::{Schedule, Turn};
use super::tally::Tally;
use super::template::{FIRST_OPAQUE, Note, Templates};
use super::{Stage, all};
use crate::tools::bench::epoch_millis;

pub(super) struct Producers<'a> {
    stage: Stage<'a>,
    templates: Templates,
    pipes: Vec<Pipe>,
}

impl<'a> Producers<'a> {
    pub async fn connect(stage: Stage<'a>) -> Result<Producers<'a>> {
        let mut pipes = Vec::new();
        for _ in 0..stage.load.connections {
            pipes.push(Pipe::connect(&stage.site.broker_address).await?);
        }
        Ok(Producers {
            stage,
            templates: Templates::new(stage.site, stage.load.body_bytes)?,
            pipes,
        })
    }

    /// Ends when every send has been answered.
    pub async fn run(mut self) -> Result<()> {
        let Stage { load, tally, .. } = self.stage;
        let schedule = Schedule::start(tally.begin_sending(), load.amount, load.rate)?;
        let pipes = std::mem::take(&mut self.pipes);
        all(pipes.into_iter().map(|pipe| self.produce(pipe, &schedule))).await
    }

    async fn produce(&self, mut pipe: Pipe, schedule: &Schedule) -> Result<()> {
        let Stage { load, tally, .. } = self.stage;
        let mut window = Window::new(load.window, tally);
        loop {
            let (now, born_millis) = (Instant::now(), epoch_millis());
            let awaits_turn = loop {
                if !window.has_room() || !pipe.has_room() {
                    schedule.pass_on();
                    break false;
                }
                let (number, due) = match schedule.take(now) {
                    Turn::Now { number, due } => (number, due),
                    Turn::Later => break true,
                    Turn::Over if window.is_empty() => return Ok(()),
                    Turn::Over => break false,
                };
                let marked = self.templates.is_marked(number, load.marked_percent);
                let note = Note { due: due - tally.epoch, marked };
                self.templates.write(&mut pipe.output, number, window.fill(due), born_millis, note);
                tally.issue();
            };
            let on_reply = |reply: &Command<'_>, now| {
                let due = window.free(reply).context("the broker answered a send twice")?;
                match reply.status() {
                    ResponseCode::SUCCESS => tally.sends.borrow_mut().record(1, due, now),
                    _ => tally.refuse(reply),
                }
                Ok(())
            };
            tokio::select! {
                biased;
                exchanged = pipe.exchange(on_reply) => exchanged?,
                () = schedule.tick(), if awaits_turn => {}
            }
        }
    }
}

/// When each send in flight was due, by its slot, which its opaque names.
struct Window<'a> {
    tally: &'a Tally,
    slots: Vec<Option<Instant>>,
    vacant: Vec<usize>,
}

impl<'a> Window<'a> {
    fn new(size: usize, tally: &'a Tally) -> Window<'a> {
        Window { tally, slots: vec![None; size], vacant: (0..size).collect() }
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

impl Drop for Window<'_> {
    /// If a run ends early, the waits so far count as latencies, or a last stall would not show.
    fn drop(&mut self) {
        let now = Instant::now();
        for &due in self.slots.iter().flatten() {
            self.tally.sends.borrow_mut().record(0, due, now);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_send_that_is_never_answered_counts_as_a_wait_and_not_as_stored() {
        let tally = Tally::new();
        Window::new(2, &tally).fill(Instant::now() - Duration::from_secs(2));
        let sends = tally.sends.borrow().measurement("send", None);
        assert_eq!(sends.messages, 0);
        assert!(sends.latency_micros.unwrap().max >= 2_000_000);
    }
}
