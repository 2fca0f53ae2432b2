//! Measuring a broker over the wire, be it graymq or Apache's, and the commit log on a disk.
//!
//! Nothing here knows the broker's insides: [`wire`] is a client, and [`store`] a user of the log.

mod meter;
mod report;
pub(crate) mod store;
pub(crate) mod wire;

use std::time::{SystemTime, UNIX_EPOCH};

use graymq_remoting::messages::properties;
use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

pub(crate) use report::{Latency, Measurement, Report};

/// Whoever waits for a benchmark.
#[derive(Clone)]
pub(crate) struct Onlooker {
    pub progress: ProgressBar,
    /// Ends the benchmark early, after it has removed what it made.
    pub interrupt: CancellationToken,
}

impl Onlooker {
    fn begin(&self, stage: &'static str, steps: u64) {
        self.progress.reset();
        self.progress.set_length(steps);
        self.progress.set_message(stage);
    }
}

/// The properties that Java's client gives a tagged message. Its key makes a broker index it.
fn usual_properties(unique_key: &str) -> String {
    let mut all = String::new();
    for (name, value) in [("UNIQ_KEY", unique_key), ("WAIT", "true"), ("TAGS", "TagA")] {
        properties::push(&mut all, name, value);
    }
    all
}

/// Fills `digits` with the last digits of `number`.
fn write_digits<const BASE: u64>(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789ABCDEF"[(number % BASE) as usize];
        number /= BASE;
    }
}

/// A body that no file system or network can shrink.
fn noise(bytes: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::u8(..)).take(bytes).collect()
}

fn epoch_millis() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64
}
