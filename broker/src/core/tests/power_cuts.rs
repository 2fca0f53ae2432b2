//! A seeded simulation of a release with delays, timers and transactions. The power is cut before
//! every sync of the log, around every write of metadata, and after every step, and each time
//! another broker starts on what is left.

use std::collections::BTreeSet;

use fastrand::Rng;
use graymq_commitlog::Placed;
use graymq_commitlog::simulation::do_background_work;

use super::machine::{Client, DiskState, GROUP, Kind, Machine, QUEUES};
use crate::admin::promotion;
use crate::config::FlushDiskType;
use crate::core::Decision;
use crate::model::{Lane, LogPosition};

const RUNS: u64 = 2;
const STEPS: usize = 90;
/// The ids of the messages that are sent after a restart start here.
const LATER: usize = 1000;

struct Sent {
    kind: Kind,
    marked: bool,
    placed: Placed,
    /// What its producer decides, now or after a restart. It is a commit for all but half messages.
    fate: Decision,
    /// Where the log ended once that decision was made.
    decided_at: Option<LogPosition>,
}

/// How much of what the simulation is for has happened.
#[derive(Debug, Default)]
struct Coverage {
    cuts: usize,
    with_lost_sends: usize,
    during_merges: usize,
}

struct Run<'a> {
    rng: Rng,
    normal: Client,
    canary: Option<Client>,
    machine: Machine,
    /// By id.
    sent: Vec<Sent>,
    consumed: BTreeSet<usize>,
    coverage: &'a mut Coverage,
}

fn lane(marked: bool) -> Lane {
    if marked { Lane::gray() } else { Lane::NORMAL }
}

/// Ends the gray lane, if the group has one, and merges its backlog.
fn roll_back(machine: &Machine) {
    _ = promotion::rollback((&*machine.broker).into(), &GROUP.parse().unwrap(), &Lane::gray());
    machine.advance(0);
}

impl Run<'_> {
    fn step(&mut self) {
        // This is what a synchronous send waits for before it is acknowledged.
        let durable_end = self.machine.broker.messages.log().durable_end();
        let merged = self.work();
        for moment in self.machine.take_moments().into_iter().chain([self.machine.now()]) {
            self.coverage.cuts += 1;
            self.coverage.during_merges += usize::from(merged);
            self.cut_power(&moment, durable_end);
        }
    }

    /// Does one random thing, and tells whether that was a merge that made copies.
    fn work(&mut self) -> bool {
        let (rng, machine) = (&mut self.rng, &self.machine);
        let broker = &machine.broker;
        match rng.u8(..32) {
            0..2 => broker.messages.log().flush().unwrap(),
            2 => do_background_work(broker.messages.log()).unwrap(),
            3..5 => broker.groups.save().unwrap(),
            5..7 => broker.pending.save_checkpoint().unwrap(),
            7..9 => machine.advance(50),
            9..12 if self.canary.is_none() => self.canary = Some(machine.join(GROUP, Lane::gray())),
            9..12 => {
                self.canary = None;
                let end = broker.messages.log().end();
                if rng.u8(..4) > 0 {
                    roll_back(machine);
                }
                return broker.messages.log().end() > end;
            }
            12..16 => {
                let consumer = self.canary.as_ref().filter(|_| rng.u8(..3) == 0);
                let ids = consumer.unwrap_or(&self.normal).consume(rng.u32(0..QUEUES), 4);
                self.consumed.extend(ids.into_iter().flatten());
            }
            16..18 => {
                let is_open = |sent: &&mut Sent| sent.decided_at.is_none();
                if let Some(half) = self.sent.iter_mut().find(is_open) {
                    machine.decide(&half.placed, half.fate).unwrap();
                    half.decided_at = Some(broker.messages.log().end());
                }
            }
            _ => {
                let kinds = [Kind::Plain, Kind::Plain, Kind::Delayed, Kind::Timed, Kind::Half];
                let (kind, marked) = (rng.choice(kinds).unwrap(), rng.u8(..3) > 0);
                let placed = machine.send(self.sent.len(), kind, lane(marked)).unwrap();
                let is_half = kind == Kind::Half;
                let fate =
                    if is_half && rng.bool() { Decision::Rollback } else { Decision::Commit };
                let decided_at = (!is_half).then_some(placed.end);
                self.sent.push(Sent { kind, marked, placed, fate, decided_at });
            }
        }
        false
    }

    fn cut_power(&mut self, moment: &DiskState, durable_end: LogPosition) {
        let mut machine = self.machine.after_power_cut(moment, self.rng.u64(..));
        let log_has_holes = !machine.recovery.skipped.is_empty();
        self.finish_transactions(&machine, durable_end);

        // These take over the offsets and positions of what was lost.
        let later = LATER..LATER + 12;
        for id in later.clone() {
            let kind = if id < LATER + 8 { Kind::Plain } else { Kind::Timed };
            machine.send(id, kind, lane(id % 4 < 2)).unwrap();
        }
        if self.rng.u8(..4) == 0 {
            machine = machine.after_kill(&machine.now());
        }
        machine.advance(3600);

        let by_canary = match self.rng.bool() {
            true => machine.join(GROUP, Lane::gray()).drain(),
            false => Vec::new(),
        };
        let is_marked = |id: usize| self.sent.get(id).map_or(id % 4 < 2, |sent| sent.marked);
        assert!(by_canary.iter().all(|&id| is_marked(id)), "the canary got {by_canary:?}");
        roll_back(&machine);
        let by_group = [by_canary, machine.join(GROUP, Lane::NORMAL).drain()].concat();
        let in_topic = machine.join("audit", Lane::NORMAL).drain();
        let count = |ids: &[usize], id| ids.iter().filter(|&&found| found == id).count();

        for id in later {
            assert_eq!((count(&in_topic, id), count(&by_group, id)), (1, 1), "later message {id}");
        }
        let mut lost_a_send = false;
        for (id, Sent { kind, marked, placed, fate, .. }) in self.sent.iter().enumerate() {
            let (stored, served) = (count(&in_topic, id), count(&by_group, id));
            let about = format!("message {id} ({kind:?}, marked: {marked}, {fate:?})");
            let is_wanted = *fate == Decision::Commit;
            assert!(stored <= usize::from(is_wanted), "{about} is delivered {stored} times");
            assert!(stored == 1 || !is_wanted || placed.end > durable_end, "{about} is lost");
            assert!(served >= stored || self.consumed.contains(&id), "{about} is skipped");
            // A merge that lost a copy goes on from that one, and repeats those after it.
            assert!(served <= stored || log_has_holes && *marked, "{about} is served twice");
            lost_a_send |= is_wanted && stored == 0;
        }
        self.coverage.with_lost_sends += usize::from(lost_a_send);
    }

    /// Decides what a crash may have left open. A decision that was durable must stand.
    fn finish_transactions(&self, machine: &Machine, durable_end: LogPosition) {
        for half in self.sent.iter().filter(|sent| sent.kind == Kind::Half) {
            if half.decided_at.is_some_and(|end| end <= durable_end) {
                for decision in [Decision::Commit, Decision::Rollback] {
                    assert!(machine.decide(&half.placed, decision).is_err(), "decided again");
                }
            } else {
                _ = machine.decide(&half.placed, half.fate);
            }
        }
    }
}

#[test]
fn a_power_cut_at_any_moment_loses_repeats_and_skips_nothing_acknowledged() {
    let number = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let (first, mut coverage) = (number("GRAYMQ_TEST_SEED", 1), Coverage::default());
    for seed in first..first + number("GRAYMQ_TEST_RUNS", RUNS) {
        println!("seed {seed}");
        // With asynchronous flushing consumers read, and so offsets get, ahead of the durable log.
        let machine = Machine::new([FlushDiskType::Sync, FlushDiskType::Async][seed as usize % 2]);
        let mut run = Run {
            rng: Rng::with_seed(seed),
            normal: machine.join(GROUP, Lane::NORMAL),
            canary: None,
            machine,
            sent: Vec::new(),
            consumed: BTreeSet::new(),
            coverage: &mut coverage,
        };
        (0..STEPS).for_each(|_| run.step());
    }
    println!("{coverage:?}");
    assert!(
        coverage.with_lost_sends > 0 && coverage.during_merges > 0,
        "too little happened: {coverage:?}"
    );
}
