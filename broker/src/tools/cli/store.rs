//! `graymq store`, which works on a data folder while no server does.

use std::ops::Range;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use graymq_commitlog::{LogPosition, Progress};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use super::output::{count, json, print_lines, printable};
use super::path_argument::path;
use super::server_flags::DEFAULT_FOLDER;
use crate::tools::offline::{self, Inspection, StoreProblem};

/// How many findings are described. A badly damaged disk can have millions, which `--json` lists.
const MAX_DESCRIBED: usize = 50;

#[derive(Args)]
pub(super) struct Store {
    #[command(subcommand)]
    action: Action,
    /// The data folder of a server that is not running
    #[arg(long, global = true, value_name = "DIR", default_value = DEFAULT_FOLDER, value_parser = path())]
    data: PathBuf,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Subcommand)]
enum Action {
    /// Read every message, index and setting, and change nothing; status 1 if any is damaged
    Check,
    /// Rebuild indexes, set unfinished appends aside, and note damaged messages as lost
    Repair,
}

impl Store {
    pub fn run(self) -> anyhow::Result<()> {
        // The bar draws on standard error, and only if that is a terminal.
        let style =
            ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {eta} left")?;
        let bar = ProgressBar::no_length().with_style(style);
        let show = |Progress { done_bytes, total_bytes, .. }| {
            bar.set_length(total_bytes);
            bar.set_position(done_bytes);
        };
        let outcome = match self.action {
            Action::Check => offline::check(&self.data, show),
            Action::Repair => offline::repair(&self.data, show),
        };
        bar.finish_and_clear();
        let inspection = outcome?;
        print_lines(match self.json {
            true => json(&inspection)?,
            false => describe(&inspection, self.action),
        });

        let remains = |finding: &&StoreProblem| {
            self.action == Action::Check || matches!(finding, StoreProblem::Metadata { .. })
        };
        let left = inspection.findings.iter().filter(remains).count();
        anyhow::ensure!(left == 0, "{} in {}", count(left, "finding"), self.data.display());
        Ok(())
    }
}

fn describe(Inspection { log, records, findings, lost }: &Inspection, action: Action) -> String {
    let mut lines = vec![format!(
        "The log has {} in {}.",
        count(records, "intact record"),
        HumanBytes(length(log))
    )];
    if !lost.is_empty() {
        let bytes = count(lost.iter().map(length).sum::<u64>(), "byte");
        lines.push(format!("An earlier repair noted {bytes} of it as lost."));
    }
    // Damaged ranges come first in the list, so only those are left out.
    let left_out = findings.len().saturating_sub(MAX_DESCRIBED);
    if left_out > 0 {
        lines.push(format!("Only --json lists the first {}.", count(left_out, "finding")));
    }
    lines.extend(findings[left_out..].iter().map(|finding| sentences(finding, action)));
    if findings.is_empty() {
        lines.push("Nothing needs repair.".to_owned());
    }
    lines.join("\n")
}

fn sentences(finding: &StoreProblem, action: Action) -> String {
    let location = |at: &Range<LogPosition>| {
        format!("at log position {} ({})", at.start, count(length(at), "byte"))
    };
    let (problem, to_do, done) = match finding {
        StoreProblem::Damage(at) => (
            format!("The messages {} are damaged, and are never served", location(at)),
            "notes them as lost",
            "They are noted as lost",
        ),
        StoreProblem::UnfinishedAppend(at) => (
            format!("A crash left an unfinished append {}", location(at)),
            "sets it aside",
            "It is set aside in a .cut file",
        ),
        StoreProblem::Indexes { count: indexes } => (
            format!("The index of {} is lost or damaged", count(indexes, "segment")),
            "rebuilds it",
            "It is rebuilt",
        ),
        StoreProblem::Manifest => (
            "One copy of the manifest is lost or damaged".to_owned(),
            "replaces it",
            "It is replaced",
        ),
        StoreProblem::Metadata { problem } => {
            return format!(
                "The metadata cannot be used: {}.\n  Restore meta.redb from a backup. Without that \
                 file, a server keeps the messages but has no topics, offsets or lanes.",
                printable(problem)
            );
        }
    };
    match action {
        Action::Check => format!("{problem}. `graymq store repair` {to_do}."),
        Action::Repair => format!("{problem}. {done}."),
    }
}

fn length(range: &Range<LogPosition>) -> u64 {
    range.end.0 - range.start.0
}
