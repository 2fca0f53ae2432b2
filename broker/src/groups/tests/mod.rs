//! A seeded simulation of one consumer group: the real [`Groups`](super::Groups) with its sessions,
//! policy, saves, deadlines and merges. Storage, threads and clients are modelled.
//!
//! | part | job |
//! | --- | --- |
//! | `log` | queues in memory, with a tail that a power cut can take |
//! | `disk` | metadata in memory, which can run out of room |
//! | `apache` | Apache's offsets and pulls; in every fourth seed the brokers are gateways in front of it |
//! | `broker` | the real parts put together, with connections, held pulls, kills and starts |
//! | `client` | consumers that behave as Apache's Java and Go libraries do; in every fourth seed they pop |
//! | `world` | brokers, clients and the clock, and what can happen to them |
//! | `journal` | what did happen, which is also the trace of a failure |
//! | `workload` | a random run with plain lanes or with releases, drawn from a seed |
//! | `promises` | the checks, which see only the journal |
//! | `cases` | releases written by hand, each of which exposes one mistake |
//!
//! `GRAYMQ_SIM_SEEDS=17` reruns one seed, and `GRAYMQ_SIM_SEEDS=0..100000` runs more.

mod apache;
mod broker;
mod cases;
mod client;
mod disk;
mod journal;
mod log;
mod promises;
mod workload;
mod world;

use std::ops::Range;
use std::panic;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

use self::world::World;

const SEEDS_VARIABLE: &str = "GRAYMQ_SIM_SEEDS";
const DEFAULT_SEEDS: Range<u64> = 0..2000;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(SEEDS_VARIABLE) else { return DEFAULT_SEEDS };
    let number = |text: &str| -> u64 {
        text.trim().parse().unwrap_or_else(|_| panic!("{SEEDS_VARIABLE} must be like 17 or 0..500"))
    };
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn the_same_seed_gives_the_same_run() {
    for (seed, run) in (0..16).zip([workload::lanes::run, workload::releases::run].iter().cycle()) {
        let trace = || run(seed).journal.trace();
        assert!(trace() == trace(), "seed {seed} gives two different runs");
    }
}

#[test]
fn plain_lanes_keep_every_promise() {
    check_all_seeds(workload::lanes::run);
}

#[test]
fn releases_keep_every_promise() {
    check_all_seeds(workload::releases::run);
}

fn check_all_seeds(run: fn(u64) -> World) {
    let seeds = seeds();
    assert!(!seeds.is_empty(), "{SEEDS_VARIABLE} names no seed");
    let passes = |seed| panic::catch_unwind(|| run(seed).verdict().is_ok());
    let next = AtomicU64::new(seeds.start);
    let failed = OnceLock::new();
    let search = || {
        while failed.get().is_none() {
            match next.fetch_add(1, Ordering::Relaxed) {
                seed if seed >= seeds.end => break,
                seed if !passes(seed).unwrap_or(false) => _ = failed.set(seed),
                _ => {}
            }
        }
    };
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(search);
        }
    });
    if let Some(&seed) = failed.get() {
        println!("seed {seed} fails; rerun it with {SEEDS_VARIABLE}={seed}");
        run(seed).check();
        panic!("seed {seed} failed once and then passed, so the simulation is not deterministic");
    }
}
