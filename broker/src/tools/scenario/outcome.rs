//! The result of one scenario, and its failure report.

use std::path::PathBuf;
use std::time::Duration;

use super::file::ScenarioError;

pub(crate) struct Outcome {
    pub file: PathBuf,
    pub description: Option<String>,
    pub duration: Duration,
    pub messages: usize,
    /// How many of them no consumer has got.
    pub missed: usize,
    /// How often a group got a message again, not counting retries.
    pub repeats: usize,
    pub failure: Option<Failure>,
}

pub(crate) struct Failure {
    pub error: ScenarioError,
    /// What has probably led to the error.
    pub causes: Vec<String>,
    /// Lines that help to understand the error, each part under its heading.
    pub details: Vec<(String, Vec<String>)>,
}

impl From<ScenarioError> for Failure {
    fn from(error: ScenarioError) -> Failure {
        Failure { error, causes: Vec::new(), details: Vec::new() }
    }
}

impl Outcome {
    /// The lines of the report. They hold users' text unescaped.
    pub fn failure_report(&self) -> Vec<String> {
        let Some(Failure { error, causes, details }) = &self.failure else { return Vec::new() };
        let indent = |line: &String| format!("  {line}");
        let mut lines =
            vec![format!("{}{}: {}", self.file.display(), error.position(), error.cause)];
        lines.extend(causes.iter().map(indent));
        lines.extend(error.quotation().iter().map(indent));
        for (heading, part) in details.iter().filter(|(_, part)| !part.is_empty()) {
            lines.extend([String::new(), format!("{heading}:")]);
            for equal in part.chunk_by(|line, next| line == next) {
                lines.push(match equal.len() {
                    1 => indent(&equal[0]),
                    times => format!("{} ({times} times)", indent(&equal[0])),
                });
            }
        }
        lines
    }
}
