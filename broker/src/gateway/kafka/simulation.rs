//! Random releases on one partition, with models of Kafka and of its consumers.
//!
//! Consumers fetch ahead of what they process, commit at any time, and learn late that they are
//! recalled. `GRAYMQ_SIM_SEEDS=0..100000` runs other seeds.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;

use super::partition::{Fetched, Partition};
use crate::model::Lane;

#[derive(Default)]
struct Consumer {
    /// The next offset to fetch. `None` until it has asked for its offset.
    position: Option<i64>,
    /// The records that it has fetched and not processed.
    buffer: VecDeque<i64>,
    is_fresh: bool,
    committed: Option<i64>,
}

struct World {
    rng: Rng,
    /// The mark of each record.
    log: Vec<Lane>,
    partition: Partition,
    claims: Vec<Lane>,
    consumers: BTreeMap<Lane, Consumer>,
    processed: Vec<i64>,
    /// The records that were written while their lane had a claim which has not ended since.
    claimed: BTreeSet<i64>,
}

impl World {
    fn new(seed: u64) -> World {
        let lanes = ["normal", "gray", "blue"].map(|name| name.parse::<Lane>().unwrap());
        let consumers = lanes.map(|lane| (lane, Consumer::default())).into();
        let (log, partition, claims, processed, claimed) = Default::default();
        World { rng: Rng::with_seed(seed), log, partition, claims, consumers, processed, claimed }
    }

    fn any_lane(&mut self) -> Lane {
        self.rng.choice(self.consumers.keys()).unwrap().clone()
    }

    fn consumer(&mut self, lane: &Lane) -> &mut Consumer {
        self.consumers.get_mut(lane).unwrap()
    }

    fn produce(&mut self) {
        let mark = self.any_lane();
        if self.claims.contains(&mark) {
            self.claimed.insert(self.log.len() as i64);
        }
        self.log.push(mark);
    }

    /// After a crash, or after a recall.
    fn rejoin(&mut self, lane: &Lane) {
        let committed = self.consumer(lane).committed;
        let position = Some(self.partition.tell_offset(lane, committed).unwrap_or(0));
        *self.consumer(lane) =
            Consumer { position, buffer: VecDeque::new(), is_fresh: true, committed };
    }

    fn fetch(&mut self, lane: &Lane) {
        let Some(offset) = self.consumer(lane).position else { return self.rejoin(lane) };
        let next = (offset + self.rng.i64(1..6)).min(self.log.len() as i64);
        let admission =
            self.partition.admit(lane, &self.claims, Fetched { offset, next, log_start: 0 });
        self.consumer(lane).is_fresh &= !admission.must_recall;
        let Some(filter) = admission.filter else { return };
        for offset in offset..next {
            let mark = self.log[offset as usize].clone();
            let passes = filter.passes(offset, &mark);
            assert!(passes || !filter.passes_all_from(offset));
            if passes {
                assert!(mark == *lane || lane.is_normal() && !self.claimed.contains(&offset));
                self.consumer(lane).buffer.push_back(offset);
            }
        }
        self.consumer(lane).position = Some(next);
    }

    fn process(&mut self, lane: &Lane) {
        let offset = self.consumer(lane).buffer.pop_front();
        self.processed.extend(offset);
    }

    fn commit(&mut self, lane: &Lane) {
        let consumer = self.consumer(lane);
        if let Some(offset) = consumer.buffer.front().copied().or(consumer.position) {
            consumer.committed = Some(offset);
            let is_fresh = consumer.is_fresh;
            self.partition.commit(lane, offset, is_fresh);
        }
    }

    fn claim(&mut self, lane: &Lane) {
        if !lane.is_normal() && !self.claims.contains(lane) {
            self.claims.push(lane.clone());
            // A strict lane's range is opened by normal's next fetch.
            if self.rng.bool() {
                let committed = self.consumer(&Lane::NORMAL).committed;
                self.partition.split(lane, committed);
            }
        }
    }

    /// Normal goes on while the gateway scans, for at most `busy` steps.
    fn end_claim(&mut self, lane: &Lane, busy: u32) {
        self.claims.retain(|claim| claim != lane);
        self.claimed.retain(|&offset| self.log[offset as usize] != *lane);
        let committed = self.consumer(lane).committed;
        let Some(from) = self.partition.ledger.offset(lane, committed) else { return };
        let end = self.log.len() as i64;
        let first_unread = (from..end).find(|&at| self.log[at as usize] == *lane).unwrap_or(end);
        for _ in 0..self.rng.u32(0..=busy) {
            self.produce();
            self.fetch(&Lane::NORMAL);
        }
        let must_recall = self.partition.close(lane, first_unread, end);
        self.consumer(&Lane::NORMAL).is_fresh &= !must_recall;
    }

    fn restart_gateway(&mut self) {
        self.partition = Partition::new(self.partition.ledger.clone());
        let has_rest = self.partition.ledger.has_rest();
        self.consumers
            .iter_mut()
            .for_each(|(lane, each)| each.is_fresh = !(lane.is_normal() && has_rest));
    }

    /// All that has been fetched is processed and committed, and a recalled member joins again.
    fn settle(&mut self, lane: &Lane) {
        while !self.consumer(lane).buffer.is_empty() {
            self.process(lane);
        }
        self.commit(lane);
        if !self.consumer(lane).is_fresh {
            self.rejoin(lane);
        }
    }

    fn step(&mut self, has_crashes: bool) {
        let lane = self.any_lane();
        match self.rng.u32(0..100) {
            0..25 => self.produce(),
            25..50 => self.fetch(&lane),
            50..75 => self.process(&lane),
            75..85 => self.commit(&lane),
            85..90 => self.settle(&lane),
            90..93 => self.claim(&lane),
            // A merge that interrupts another repeats what normal had not committed.
            93..96 if !lane.is_normal() && (has_crashes || !self.partition.ledger.has_rest()) => {
                if !has_crashes {
                    self.settle(&lane);
                }
                self.end_claim(&lane, 2);
                self.consumer(&lane).buffer.clear();
                self.consumer(&lane).position = None;
            }
            96..98 if has_crashes => self.rejoin(&lane),
            98..100 if has_crashes => self.restart_gateway(),
            _ => {}
        }
    }

    /// Ends every lane, and lets normal read to the end.
    fn finish(&mut self) {
        self.catch_up();
        for lane in self.claims.clone() {
            self.settle(&lane);
            self.end_claim(&lane, 0);
            self.catch_up();
        }
    }

    fn catch_up(&mut self) {
        for _ in 0..self.log.len() + 3 {
            self.fetch(&Lane::NORMAL);
            self.settle(&Lane::NORMAL);
        }
    }
}

fn run(has_crashes: bool, check: impl Fn(&mut World)) {
    let seeds = std::env::var("GRAYMQ_SIM_SEEDS").unwrap_or("0..1000".to_owned());
    let (first, end) = seeds.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            let mut world = World::new(seed);
            (0..300).for_each(|_| world.step(has_crashes));
            world.finish();
            assert_eq!(world.partition.ledger, Default::default());
            check(&mut world);
        }));
        assert!(outcome.is_ok(), "seed {seed} failed");
    }
}

#[test]
fn no_crash_loses_a_record_or_gives_it_to_the_wrong_lane() {
    run(true, |world| {
        let processed = BTreeSet::from_iter(world.processed.iter().copied());
        assert_eq!(processed, BTreeSet::from_iter(0..world.log.len() as i64));
    });
}

#[test]
fn without_crashes_every_record_is_processed_once() {
    run(false, |world| {
        world.processed.sort_unstable();
        assert_eq!(world.processed, Vec::from_iter(0..world.log.len() as i64));
    });
}
