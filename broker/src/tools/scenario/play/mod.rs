//! Playing one scenario, step by step, and gathering the evidence if it fails.

mod cast;
mod expect;
mod program;
mod sending;
mod setback;
mod stage;
mod steps;
mod venue;

use std::collections::BTreeMap;
use std::path::Path;

use tokio_util::sync::CancellationToken;

use self::setback::Setback;
use self::stage::Stage;
use super::Outcome;
use super::file::{Mistake, Source};
use super::outcome::Failure;

/// Fills `outcome` in. Only a scenario that cannot begin is an error.
pub(super) async fn play(
    source: &Source,
    folder: &Path,
    stop: &CancellationToken,
    outcome: &mut Outcome,
) -> Result<(), Mistake> {
    let mut stage = Stage::open(&source.scenario, folder)
        .map_err(|setback| Mistake::in_whole_file(setback.cause))?;
    let mut timeline = Vec::new();
    if let Err((step, setback)) = play_steps(source, &mut stage, stop, &mut timeline).await {
        let mut evidence = vec![
            ("messages".to_owned(), stage.explain(&setback.strays)),
            ("timeline".to_owned(), timeline),
        ];
        evidence.extend(stage.cast.last_words());
        let mistake = match step {
            Some(index) => source.blame_step(index, setback.cause),
            None => Mistake::in_whole_file(setback.cause),
        };
        outcome.failure = Some(Failure { mistake, evidence });
    }
    (outcome.messages, outcome.repeats) =
        (stage.journal.catalogue.ids().len(), stage.journal.repeats);
    outcome.missed = stage.journal.missed().len();
    stage.close().await.map_err(|setback| Mistake::in_whole_file(setback.cause))
}

/// A setback comes with the number of its step, unless it showed only at the end.
async fn play_steps<'a>(
    source: &'a Source,
    stage: &mut Stage<'a>,
    stop: &CancellationToken,
    timeline: &mut Vec<String>,
) -> Result<(), (Option<usize>, Setback)> {
    let interrupted = || Err(Setback::lasting("interrupted"));
    let mut findings = Vec::new();
    for (index, step) in source.scenario.steps.iter().enumerate() {
        let receipts_before = stage.journal.receipts.len();
        let performed = stop.run_until_cancelled(stage.take_step(step.get_ref())).await;
        timeline.push(source.quote_step(index).to_owned());
        timeline.extend(consumption(stage, receipts_before));
        let present = stage.venue.broker().diagnose().unwrap_or_default();
        let news = present.iter().filter(|finding| !findings.contains(*finding));
        timeline.extend(news.map(|finding| {
            format!(
                "    doctor: in lane {} of {}, {}",
                finding.lane, finding.group, finding.problem
            )
        }));
        findings = present;
        performed.unwrap_or_else(interrupted).map_err(|setback| (Some(index), setback))?;
    }
    let checked = stop.run_until_cancelled(stage.check_nothing_is_lost()).await;
    checked.unwrap_or_else(interrupted).map_err(|setback| (None, setback))
}

/// Who has consumed how many of which messages, after the first `skipped` receipts.
fn consumption(stage: &Stage<'_>, skipped: usize) -> Vec<String> {
    let journal = &stage.journal;
    let mut counts: BTreeMap<(&str, &str), usize> = BTreeMap::new();
    for receipt in &journal.receipts[skipped..] {
        *counts
            .entry((journal.name_of(&receipt.client), &journal.catalogue[receipt.message].name))
            .or_default() += 1;
    }
    counts
        .into_iter()
        .map(|((consumer, name), count)| format!("    {consumer} got {count} of {name}"))
        .collect()
}
