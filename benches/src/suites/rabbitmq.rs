//! RabbitMQ's official Java client through `graymq gateway rabbitmq`, and straight to the same node.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;

use crate::figures::{Row, Side, Table, Unit};
use crate::harness::{Harness, repository};
use crate::java::Program;
use crate::process::Process;

const BUDGET: Duration = Duration::from_secs(150);
const COUNT: u64 = 60_000;

/// A label, whether messages are persistent, and the percentage that is marked.
const LOADS: [(&str, bool, u8); 3] = [
    ("unmarked and transient", false, 0),
    ("unmarked and persistent", true, 0),
    ("persistent, 10% marked for a canary", true, 10),
];

#[derive(Deserialize)]
struct Ports {
    lanes: Lanes,
}

/// Where the old build and the producer connect, and where the canary does.
#[derive(Deserialize)]
struct Lanes {
    normal: String,
    gray: String,
}

pub fn run(harness: &Harness) -> Result<()> {
    let folder = harness.new_folder()?;
    let script = repository().join("tests/interop/rabbitmq");
    anyhow::ensure!(Command::new(&script).arg("install").status()?.success(), "no RabbitMQ");
    let rabbitmq = Process::spawn(Command::new(script).arg("serve").arg(folder.path()))?;
    let address = rabbitmq.await_line(|_| true)?;
    let (gateway, through) = start_gateway(harness, folder.path(), &address)?;
    let direct = Lanes { normal: address.clone(), gray: address };
    let sides = [(Side::Graymq, through), (Side::Baseline, direct)];

    let mut client = Program::start(harness, "RabbitLoad", &[])?;
    let count = harness.scaled(COUNT);
    let mut rate = |Lanes { normal, gray }: &Lanes, persistent: bool, marked: u8| {
        client.rate(&format!("{normal} {gray} {persistent} {marked} {count}"))
    };
    // This warms up the JVM and RabbitMQ.
    sides.iter().try_for_each(|(_, lanes)| rate(lanes, true, 10).map(drop))?;
    harness.rounds(BUDGET, || {
        for (label, persistent, marked) in LOADS {
            let row = Row::new(Table::Rabbitmq, label, Unit::PerSecond);
            for (side, lanes) in &sides {
                harness.record(&row, *side, rate(lanes, persistent, marked)?);
            }
        }
        let row = Row::new(Table::Rabbitmq, "the gateway's peak memory", Unit::Bytes);
        harness.record(&row, Side::Graymq, gateway.peak_resident_bytes()? as f64);
        Ok(())
    })
}

fn start_gateway(harness: &Harness, folder: &Path, upstream: &str) -> Result<(Process, Lanes)> {
    let mut command = Command::new(&harness.graymq);
    command
        .args(["gateway", "rabbitmq", "--upstream", upstream, "--port", "0", "--http-port", "0"])
        .args(["--ports-file", "ports.json"])
        .env_clear()
        .env("GRAYMQ_LOG", "warn")
        .current_dir(folder);
    let gateway = Process::spawn(&mut command)?;
    gateway.await_line(|line| line.contains("boot success"))?;
    let Ports { lanes } = serde_json::from_slice(&fs::read(folder.join("ports.json"))?)?;
    Ok((gateway, lanes))
}
