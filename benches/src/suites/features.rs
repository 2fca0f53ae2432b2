//! graymq with a live lane, many queues or many held pulls, beside graymq without.

use std::time::Duration;

use anyhow::Result;

use super::sizes::{KIB, warm_memory_for};
use crate::figures::{Row, Side, Table, Unit};
use crate::harness::Harness;
use crate::idle_consumers::IdleConsumers;
use crate::load::bench;
use crate::servers::{Product, Server};

const BUDGET: Duration = Duration::from_secs(150);
const IDLE_TIME: Duration = Duration::from_secs(1);

struct Work {
    name: &'static str,
    arguments: &'static str,
    count: u64,
    /// The measurement that has its rate.
    rate: &'static str,
}

const SENDS: Work = Work { name: "sends", arguments: "send", count: 300_000, rate: "send" };
const PULLS: Work =
    Work { name: "catching up", arguments: "pull --passes 4", count: 256_000, rate: "pull" };
const BOTH: Work = Work {
    name: "sending and consuming at once",
    arguments: "send --consume",
    count: 200_000,
    rate: "end to end",
};

struct Feature {
    name: &'static str,
    arguments: &'static str,
    /// The lanes that hold pulls on another topic, and on how many queues.
    idle_consumers: Option<(&'static [&'static str], i32)>,
}

const PLAIN: Feature = Feature { name: "", arguments: "", idle_consumers: None };
const LANE: Feature =
    Feature { name: "10% marked for a live lane", arguments: "--marked 10", ..PLAIN };
const RELEASE: Feature =
    Feature { name: "a release at weight 10", arguments: "--weight 10", ..PLAIN };
const QUEUES: Feature =
    Feature { name: "8,000 queues", arguments: "--topics 8 --queues 1000", ..PLAIN };
const HELD: Feature = Feature {
    name: "1,000 held pulls on another topic",
    idle_consumers: Some((&["normal"], 1000)),

    ..PLAIN
};

pub fn run(harness: &Harness) -> Result<()> {
    let loads: [(Work, &[Feature]); 3] =
        [(SENDS, &[LANE, QUEUES, HELD]), (PULLS, &[LANE, RELEASE, QUEUES, HELD]), (BOTH, &[LANE])];
    harness.rounds(BUDGET, || {
        for (work, features) in &loads {
            let plain = rate(harness, work, &PLAIN)?;
            for feature in *features {
                let label = format!("{}, {}", work.name, feature.name);
                let row = Row::new(Table::Features, label, Unit::PerSecond);
                harness.record(&row, Side::Baseline, plain);
                harness.record(&row, Side::Graymq, rate(harness, work, feature)?);
            }
        }
        let row = Row::new(Table::Features, "CPU when idle, with an idle lane", Unit::Cores);
        harness.record(&row, Side::Baseline, idle_cpu(harness, &["normal"])?);
        harness.record(&row, Side::Graymq, idle_cpu(harness, &["normal", "gray"])?);
        Ok(())
    })
}

fn rate(harness: &Harness, work: &Work, feature: &Feature) -> Result<f64> {
    let server = Server::start(harness, Product::Graymq)?;
    let idle_consumers =
        feature.idle_consumers.map(|(lanes, queues)| IdleConsumers::start(&server, queues, lanes));
    let _idle_consumers = idle_consumers.transpose()?;
    let count = harness.scaled(work.count);
    let name_server = server.name_server();
    warm_memory_for(count, KIB);
    let arguments = format!(
        "{} {} --count {count} --keep -n {name_server} --server {}",
        work.arguments,
        feature.arguments,
        server.http()
    );
    bench(harness, &arguments)?.rate(work.rate)
}

fn idle_cpu(harness: &Harness, lanes: &[&str]) -> Result<f64> {
    let server = Server::start(harness, Product::Graymq)?;
    let _idle_consumers = IdleConsumers::start(&server, 8, lanes)?;
    let time = harness.scaled_time(IDLE_TIME);
    // The new group is saved a moment after it is made.
    std::thread::sleep(time / 2);
    let ((), cpu) = server.cpu_during(|| {
        std::thread::sleep(time);
        Ok(())
    })?;
    Ok(cpu.div_duration_f64(time))
}
