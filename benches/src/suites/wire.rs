//! Both brokers over loopback.
//!
//! Apache's stays up and warm throughout. graymq needs no warming, so it starts afresh for each
//! run, which keeps the gigabytes that it writes from piling up. It is given more messages, so that
//! the runs of both last about as long.

use std::time::Duration;

use anyhow::Result;

use super::sizes::{KIB, size_name, warm_memory_for};
use crate::figures::{Row, Table, Unit};
use crate::harness::Harness;
use crate::java::Program;
use crate::load::{Report, bench};
use crate::servers::{Product, Server};

const BUDGET: Duration = Duration::from_secs(220);
const CLIENT_THREADS: u32 = 32;

pub fn run(harness: &Harness) -> Result<()> {
    let apache = Server::start(harness, Product::Apache)?;
    let mut client = Program::start(harness, "ClientLoad", &[])?;
    let wire = Wire { harness, apache: &apache };
    wire.warm_up(&mut client)?;
    harness.rounds(BUDGET, || {
        wire.pipelined()?;
        wire.unpipelined()?;
        wire.official_client(&mut client)?;
        wire.catching_up()?;
        wire.latency()
    })
}

struct Wire<'a> {
    harness: &'a Harness,
    apache: &'a Server,
}

/// One measurement on one broker.
struct BrokerRun<'a> {
    harness: &'a Harness,
    product: Product,
    server: &'a Server,
    count: u64,
}

impl BrokerRun<'_> {
    /// Also returns the broker's CPU seconds for each message sent.
    fn bench(&self, arguments: &str) -> Result<(Report, f64)> {
        let arguments =
            format!("{arguments} --count {} --namesrv {}", self.count, self.server.name_server());
        let (report, cpu) = self
            .harness
            .retry_on_failure(|| self.server.cpu_during(|| bench(self.harness, &arguments)))?;
        Ok((report, cpu.as_secs_f64() / self.count as f64))
    }

    fn record(&self, row: &Row, value: f64) {
        self.harness.record(row, self.product.side(), value);
    }
}

fn row(label: impl Into<String>, unit: Unit) -> Row {
    Row::new(Table::Wire, label, unit)
}

impl Wire<'_> {
    /// Calls `measure` for graymq and then for Apache, with their counts of messages.
    fn both(
        &self,
        body_bytes: u64,
        [ours, theirs]: [u64; 2],
        mut measure: impl FnMut(BrokerRun<'_>) -> Result<()>,
    ) -> Result<()> {
        let harness = self.harness;
        let mut run = |product, server: &Server, count| {
            let count = harness.scaled(count);
            warm_memory_for(count, body_bytes);
            measure(BrokerRun { harness, product, server, count })
        };
        run(Product::Graymq, &Server::start(harness, Product::Graymq)?, ours)?;
        run(Product::Apache, self.apache, theirs)
    }

    /// Gives the JVMs the 600,000 sends and 2 million deliveries after which they get no faster.
    fn warm_up(&self, client: &mut Program) -> Result<()> {
        let harness = self.harness;
        let run = |count| BrokerRun {
            harness,
            product: Product::Apache,
            server: self.apache,
            count: harness.scaled(count),
        };
        // The broker registers with its name server a moment after it says that it has started.
        std::thread::sleep(Duration::from_secs(2));
        run(400_000).bench("send --size 128")?;
        run(100_000).bench("pull --passes 20")?;
        run(20_000).bench("latency --rate 5000")?;
        harness.retry_on_failure(|| {
            client.rate(&client_request(self.apache, harness.scaled(120_000)))
        })?;
        Ok(())
    }

    fn pipelined(&self) -> Result<()> {
        let cases =
            [(KIB, [400_000, 80_000]), (128, [400_000, 80_000]), (16 * KIB, [40_000, 15_000])];
        let cost = row("the broker's CPU for each of those", Unit::Seconds)
            .headline("CPU for a pipelined send");
        for (size, counts) in cases {
            let label = format!("{} sends, 4 connections with 64 in flight each", size_name(size));
            let mut rate = row(label, Unit::PerSecond);
            if size == KIB {
                rate = rate.headline("Pipelined sends");
            }
            self.both(size, counts, |run| {
                let (report, cpu) = run.bench(&format!("send --size {size}"))?;
                run.record(&rate, report.rate("send")?);
                if size == KIB {
                    run.record(&cost, cpu);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn unpipelined(&self) -> Result<()> {
        let rate = row("1 KiB sends, 64 senders that each wait for the reply", Unit::PerSecond)
            .headline("Sends, 64 waiting senders");
        let cost = row("the broker's CPU for each of those", Unit::Seconds);
        self.both(KIB, [120_000, 60_000], |run| {
            let (report, cpu) = run.bench("send --connections 64 --window 1")?;
            run.record(&rate, report.rate("send")?);
            run.record(&cost, cpu);
            Ok(())
        })
    }

    fn official_client(&self, client: &mut Program) -> Result<()> {
        let label = format!("1 KiB sends, the official Java client on {CLIENT_THREADS} threads");
        let rate = row(label, Unit::PerSecond).headline("Sends, official Java client");
        self.both(KIB, [50_000, 30_000], |run| {
            let request = client_request(run.server, run.count);
            run.record(&rate, self.harness.retry_on_failure(|| client.rate(&request))?);
            Ok(())
        })
    }

    fn catching_up(&self) -> Result<()> {
        let rate = row("catching up on 8 queues, 32 messages a pull", Unit::PerSecond)
            .headline("Catching up");
        self.both(KIB, [50_000; 2], |run| {
            run.record(&rate, run.bench("pull --passes 14")?.0.rate("pull")?);
            Ok(())
        })
    }

    fn latency(&self) -> Result<()> {
        let p50 = row("send to a waiting consumer at 1,000/s, p50", Unit::Seconds);
        let p99 = row("the same, p99", Unit::Seconds).headline("Send to consumer, p99");
        self.both(KIB, [2000; 2], |run| {
            let (report, _) = run.bench("latency")?;
            let micros = report.latency_micros("end to end")?;
            run.record(&p50, micros.p50 / 1e6);
            run.record(&p99, micros.p99 / 1e6);
            Ok(())
        })
    }
}

fn client_request(server: &Server, count: u64) -> String {
    format!("{} {KIB} {CLIENT_THREADS} {count}", server.name_server())
}
