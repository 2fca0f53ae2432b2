//! The commit log beside Apache's `DefaultMessageStore` and the bare ceilings.

use std::time::Duration;

use anyhow::Result;

use super::sizes::{KIB, size_name, warm_memory_for};
use crate::figures::{Row, Side, Table, Unit};
use crate::harness::Harness;
use crate::java::Program;
use crate::load::bench;

const BUDGET: Duration = Duration::from_secs(130);

/// The size of a body, the writers, and how many messages each store is given.
type Case = (u64, u64, u64);

/// Long enough for writing back to the disk to begin, and for a host to take back idle memory.
const LONG_RUN: u64 = 800_000;

const ASYNC: [Case; 7] = [
    (KIB, 1, 250_000),
    (KIB, 1, LONG_RUN),
    (KIB, 4, 250_000),
    (128, 1, 400_000),
    (128, 4, 250_000),
    (16 * KIB, 1, 20_000),
    (16 * KIB, 4, 20_000),
];

const SYNC: [Case; 6] = [
    (KIB, 1, 1000),
    (KIB, 16, 8000),
    (128, 1, 600),
    (128, 16, 5000),
    (16 * KIB, 1, 500),
    (16 * KIB, 16, 3000),
];

pub fn run(harness: &Harness) -> Result<()> {
    series(harness, false, &ASYNC, &format!("128 2 {}", harness.scaled(1_000_000)))?;
    series(harness, true, &SYNC, &format!("128 64 {}", harness.scaled(100_000)))
}

fn series(harness: &Harness, sync: bool, cases: &[Case], warm_up: &str) -> Result<()> {
    let (flush, flag, ceiling, work) = match sync {
        true => ("SYNC_FLUSH", "--sync", "bare write and sync", "synced appends"),
        false => ("ASYNC_FLUSH", "", "bare copy", "appends"),
    };
    let mut apache = Program::start(harness, "StoreLoad", &[flush])?;
    harness.retry_on_failure(|| apache.rate(warm_up))?;
    harness.rounds(BUDGET, || {
        let mut reads = Vec::new();
        for &case @ (size, writers, count) in cases {
            let row = append_row(work, sync, case);
            let is_long = count == LONG_RUN;
            let count = harness.scaled(count);
            let arguments =
                format!("store --size {size} --writers {writers} --count {count} {flag}");
            let report = bench(harness, &arguments)?;
            harness.record(&row, Side::Graymq, report.rate("append")?);
            harness.record(&row, Side::Ceiling, report.rate(ceiling)?);
            if !sync && writers == 1 && !is_long {
                reads.push((size, report.rate("read")?));
            }
            warm_memory_for(count, size);
            let request = format!("{size} {writers} {count}");
            harness.record(
                &row,
                Side::Baseline,
                harness.retry_on_failure(|| apache.rate(&request))?,
            );
        }
        for (size, rate) in reads {
            let label = format!("{} reads, each verified", size_name(size));
            harness.record(&Row::new(Table::Store, label, Unit::PerSecond), Side::Graymq, rate);
        }
        Ok(())
    })
}

fn append_row(work: &str, sync: bool, (size, writers, count): Case) -> Row {
    let plural = if writers == 1 { "" } else { "s" };
    let label = format!("{} {work}, {writers} writer{plural}", size_name(size));
    if count == LONG_RUN {
        return Row::new(Table::Store, format!("{label}, 1 GB of them"), Unit::PerSecond);
    }
    let row = Row::new(Table::Store, label, Unit::PerSecond);
    if !sync && size == KIB && writers == 1 { row.headline("Commit log appends") } else { row }
}
