//! Running `graymq bench`, which makes the load for both brokers.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::harness::Harness;

#[derive(Deserialize)]
pub struct Report {
    measurements: Vec<Measurement>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Measurement {
    name: String,
    messages_per_second: f64,
    latency_micros: Option<Latency>,
}

#[derive(Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
}

/// Runs `graymq bench` with `arguments`. It fails if a single message did.
pub fn bench(harness: &Harness, arguments: &str) -> Result<Report> {
    let folder = harness.new_folder()?;
    let mut command = Command::new(&harness.graymq);
    let output = command
        .args(["bench", "--json"])
        .args(arguments.split_whitespace())
        .current_dir(&folder)
        .output()?;
    ensure!(
        output.status.success(),
        "{arguments}: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(serde_json::from_slice(&output.stdout)?)
}

impl Report {
    pub fn rate(&self, name: &str) -> Result<f64> {
        Ok(self.measurement(name)?.messages_per_second)
    }

    pub fn latency_micros(&self, name: &str) -> Result<&Latency> {
        let latency = self.measurement(name)?.latency_micros.as_ref();
        latency.with_context(|| format!("the report has no latency for {name}"))
    }

    fn measurement(&self, name: &str) -> Result<&Measurement> {
        let found = self.measurements.iter().find(|measurement| measurement.name == name);
        found.with_context(|| format!("the report has nothing on {name}"))
    }
}
