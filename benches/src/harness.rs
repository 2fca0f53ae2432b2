//! What the suites share: the binary, a place for data, the size of the run and the figures so far.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tempfile::TempDir;

use crate::figures::{Figures, Row, Side};

/// A median and a spread need this many, however long they take.
const FEWEST_ROUNDS: u32 = 3;
const QUICK_DIVISOR: u64 = 200;
const ATTEMPTS: u32 = 3;

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is in the workspace")
}

pub struct Harness {
    pub graymq: PathBuf,
    quick: bool,
    rounds: u32,
    /// Beside the binary, because the system's temporary folder may be in memory.
    scratch: TempDir,
    figures: RefCell<Figures>,
}

impl Harness {
    pub fn new(graymq: &Path, quick: bool, rounds: u32) -> Result<Harness> {
        let graymq = fs::canonicalize(graymq)
            .with_context(|| format!("there is no binary at {}", graymq.display()))?;
        let scratch = TempDir::with_prefix_in("benches-", graymq.with_file_name(""))?;
        let rounds = if quick { 1 } else { rounds };
        Ok(Harness { graymq, quick, rounds, scratch, figures: RefCell::default() })
    }

    /// Where a run that is not a full one publishes.
    pub fn draft_folder(&self) -> PathBuf {
        self.graymq.with_file_name("bench-drafts")
    }

    pub fn new_folder(&self) -> Result<TempDir> {
        TempDir::new_in(&self.scratch).context("cannot make a folder for data")
    }

    /// How many of `count` messages this run uses.
    pub fn scaled(&self, count: u64) -> u64 {
        if self.quick { (count / QUICK_DIVISOR).max(64) } else { count }
    }

    pub fn scaled_time(&self, time: Duration) -> Duration {
        if self.quick { time / 10 } else { time }
    }

    /// Calls `round` for each round, but starts none that is likely to end after `budget`.
    pub fn rounds(&self, budget: Duration, mut round: impl FnMut() -> Result<()>) -> Result<()> {
        let began = Instant::now();
        for done in 0..self.rounds {
            if done >= FEWEST_ROUNDS && began.elapsed() / done * (done + 1) > budget {
                break;
            }
            eprintln!("-- round {}, at {} s", done + 1, began.elapsed().as_secs());
            round()?;
        }
        Ok(())
    }

    /// Repeats a run in which something failed, as sends do when Apache's broker sheds load. The
    /// published figures say how often that happened.
    pub fn retry_on_failure<T>(&self, mut run: impl FnMut() -> Result<T>) -> Result<T> {
        for _ in 1..ATTEMPTS {
            match run() {
                Ok(outcome) => return Ok(outcome),
                Err(error) => eprintln!("repeating a run: {error:#}"),
            }
            self.figures.borrow_mut().repeated_runs += 1;
        }
        run()
    }

    pub fn record(&self, row: &Row, side: Side, value: f64) {
        eprintln!("{}, {side:?}: {}", row.label, row.unit.show(value));
        self.figures.borrow_mut().record(row, side, value);
    }

    pub fn into_figures(self) -> Figures {
        self.figures.into_inner()
    }
}
