//! Apache's broker through `graymq gateway`, and straight.

use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use serde_json::Value;

use crate::figures::{Row, Side, Table, Unit};
use crate::harness::Harness;
use crate::load::{Report, bench};
use crate::process::Process;
use crate::servers::{Product, Server};

const BUDGET: Duration = Duration::from_secs(150);

pub fn run(harness: &Harness) -> Result<()> {
    let apache = Server::start(harness, Product::Apache)?;
    let folder = harness.new_folder()?;
    let mut command = Command::new(&harness.graymq);
    command
        .args(["gateway", "--upstream", &apache.name_server(), "--ports-file", "ports.json"])
        .args(["--namesrv-port", "0", "--broker-port", "0", "--http-port", "0"])
        .env_clear()
        .env("GRAYMQ_LOG", "warn")
        .current_dir(&folder);
    let gateway = Process::spawn(&mut command)?;
    gateway.await_line(|line| line.contains("boot success"))?;
    let ports: Value = serde_json::from_slice(&std::fs::read(folder.path().join("ports.json"))?)?;
    let through = ports["namesrv"].as_str().context("the gateway names no name server")?;
    let direct = apache.name_server();

    let load = |name_server: &str, arguments: &str, count| {
        let count = harness.scaled(count);
        let arguments = format!("{arguments} --count {count} --namesrv {name_server}");
        harness.retry_on_failure(|| bench(harness, &arguments))
    };
    // The broker registers with its name server a moment after it says that it has started.
    std::thread::sleep(Duration::from_secs(2));
    load(&direct, "send --size 128", 400_000)?;
    load(through, "pull --passes 20", 100_000)?;

    let row = |label, unit| Row::new(Table::Gateway, label, unit);
    let compare = |row: Row, arguments, count, figure: fn(&Report) -> Result<f64>| {
        for (side, name_server) in [(Side::Graymq, through), (Side::Baseline, &direct)] {
            harness.record(&row, side, figure(&load(name_server, arguments, count)?)?);
        }
        anyhow::Ok(())
    };
    harness.rounds(BUDGET, || {
        let sends = |report: &Report| report.rate("send");
        compare(
            row("sends, 4 connections with 64 in flight each", Unit::PerSecond),
            "send",
            60_000,
            sends,
        )?;
        let waiting = "send --connections 64 --window 1";
        compare(
            row("sends, 64 senders that each wait for the reply", Unit::PerSecond),
            waiting,
            40_000,
            sends,
        )?;
        compare(row("catching up", Unit::PerSecond), "pull --passes 14", 50_000, |it| {
            it.rate("pull")
        })?;
        let median = |report: &Report| Ok(report.latency_micros("send")?.p50 / 1e6);
        compare(
            row("one sender's wait for the reply, p50", Unit::Seconds),
            "send --connections 1 --window 1",
            3000,
            median,
        )?;

        let before = gateway.cpu_clocks()?;
        let (_, theirs) = apache.cpu_during(|| load(through, "pull", 50_000))?;
        let ours = gateway.cpu_clocks()?.since(&before);
        for (label, time) in [
            ("the gateway's CPU to send and pull a message", ours),
            ("Apache's CPU in the same run", theirs),
        ] {
            harness.record(
                &row(label, Unit::Seconds),
                Side::Graymq,
                time.as_secs_f64() / harness.scaled(50_000) as f64,
            );
        }
        let memory = row("the gateway's peak memory", Unit::Bytes);
        harness.record(&memory, Side::Graymq, gateway.peak_resident_bytes()? as f64);
        Ok(())
    })
}
