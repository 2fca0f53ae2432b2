//! A broker's official Java client through `graymq gateway`, and straight to the same broker.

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

struct Broker {
    /// Its subcommand, and its script in `tests/interop`.
    name: &'static str,
    table: Table,
    program: &'static str,
    count: u64,
    /// Each row's label, and the last words of its order to the program. The last one warms up.
    loads: &'static [(&'static str, &'static str)],
}

pub fn rabbitmq(harness: &Harness) -> Result<()> {
    let loads = &[
        ("unmarked and transient", "0 false"),
        ("unmarked and persistent", "0 true"),
        ("persistent, 10% marked for a canary", "10 true"),
    ];
    run(
        harness,
        Broker {
            name: "rabbitmq",
            table: Table::Rabbitmq,
            program: "RabbitLoad",
            count: 60_000,
            loads,
        },
    )
}

pub fn kafka(harness: &Harness) -> Result<()> {
    let loads = &[("no lane", "0"), ("10% marked for a canary", "10")];
    run(
        harness,
        Broker { name: "kafka", table: Table::Kafka, program: "KafkaLoad", count: 400_000, loads },
    )
}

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

fn run(harness: &Harness, Broker { name, table, program, count, loads }: Broker) -> Result<()> {
    let folder = harness.new_folder()?;
    let script = repository().join("tests/interop").join(name);
    anyhow::ensure!(
        Command::new(&script).arg("install").status()?.success(),
        "cannot install {name}"
    );
    let broker = Process::spawn(Command::new(script).arg("serve").arg(folder.path()))?;
    let address = broker.await_line(|_| true)?;
    let (gateway, through) = start_gateway(harness, name, folder.path(), &address)?;
    let direct = Lanes { normal: address.clone(), gray: address };
    let sides = [(Side::Graymq, through), (Side::Baseline, direct)];

    let mut client = Program::start(harness, program, &[])?;
    let count = harness.scaled(count);
    let mut rate = |Lanes { normal, gray }: &Lanes, load: &str| {
        client.rate(&format!("{normal} {gray} {count} {load}"))
    };
    sides.iter().try_for_each(|(_, lanes)| rate(lanes, loads[loads.len() - 1].1).map(drop))?;
    harness.rounds(BUDGET, || {
        for &(label, load) in loads {
            let row = Row::new(table, label, Unit::PerSecond);
            for (side, lanes) in &sides {
                harness.record(&row, *side, rate(lanes, load)?);
            }
        }
        let row = Row::new(table, "the gateway's peak memory", Unit::Bytes);
        harness.record(&row, Side::Graymq, gateway.peak_resident_bytes()? as f64);
        Ok(())
    })
}

fn start_gateway(
    harness: &Harness,
    name: &str,
    folder: &Path,
    upstream: &str,
) -> Result<(Process, Lanes)> {
    let mut command = Command::new(&harness.graymq);
    command
        .args(["gateway", name, "--upstream", upstream, "--port", "0", "--http-port", "0"])
        .args(["--ports-file", "ports.json"])
        .env_clear()
        .env("GRAYMQ_LOG", "warn")
        .current_dir(folder);
    let gateway = Process::spawn(&mut command)?;
    gateway.await_line(|line| line.contains("boot success"))?;
    let Ports { lanes } = serde_json::from_slice(&fs::read(folder.join("ports.json"))?)?;
    Ok((gateway, lanes))
}
