//! How one scenario went, and the words for it.

use std::path::PathBuf;
use std::time::Duration;

use super::file::Mistake;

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
    pub mistake: Mistake,
    /// Whatever helps to understand it, each part under its heading.
    pub evidence: Vec<(String, Vec<String>)>,
}

impl From<Mistake> for Failure {
    fn from(mistake: Mistake) -> Failure {
        Failure { mistake, evidence: Vec::new() }
    }
}

impl Outcome {
    /// All that is known of the failure. The lines hold users' text as it is.
    pub fn failure_report(&self) -> Vec<String> {
        let Some(Failure { mistake, evidence }) = &self.failure else { return Vec::new() };
        let indent = |line: &String| format!("  {line}");
        let mut lines =
            vec![format!("{}{}: {}", self.file.display(), mistake.position(), mistake.cause)];
        lines.extend(mistake.quotation().iter().map(indent));
        for (heading, part) in evidence.iter().filter(|(_, part)| !part.is_empty()) {
            lines.extend([String::new(), format!("{heading}:")]);
            lines.extend(part.iter().map(indent));
        }
        lines
    }
}
