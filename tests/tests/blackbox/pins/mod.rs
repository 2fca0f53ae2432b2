//! Pins what programs and stored data rely on, by playing the transcripts in `tests/fixtures/pins`.
//!
//! A transcript has one step on each line that begins with `>`; [`Player::step`] lists the steps.
//! The `<` line below a step is the answer that a release gave. Today's answer must
//! [contain](pattern) it, so a later release can add fields, and cannot rename or remove one. A `~`
//! line is a cluster command that must be sent during the step, with its request and its answer.
//! If the release's answer was a wrong result, it stays, and a `!` line below it has the right one.
//!
//! To pin something new, write its `>` and `~ NAME` lines, and run these tests with
//! `GRAYMQ_RECORD_WITH` set to the absolute path of a binary. That fills in the missing answers. It
//! never changes one that is there.

mod pattern;
mod player;
mod readers;
mod relay;

use std::path::Path;
use std::{env, fs};

use serde_json::Value;

use self::player::Player;
use self::relay::Exchange;
use crate::support::RECORD_WITH;

/// Splits off the first word.
fn first_word(text: &str) -> (&str, &str) {
    text.split_once(' ').unwrap_or((text, ""))
}

/// Parses JSON values that have spaces between them.
fn json_values(text: &str) -> Vec<Value> {
    let values = serde_json::Deserializer::from_str(text).into_iter();
    values.collect::<Result<_, _>>().unwrap_or_else(|cause| panic!("{cause}: {text}"))
}

async fn play(name: &str) {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/pins/{name}.txt"));
    let transcript = fs::read_to_string(&file).unwrap();
    let is_recording = env::var_os(RECORD_WITH).is_some();
    let mut player = Player::new();
    let mut recorded = Vec::new();
    let mut lines = transcript.lines().zip(1..).peekable();
    while let Some((line, number)) = lines.next() {
        recorded.push(line.to_owned());
        let Some(step) = line.strip_prefix("> ") else {
            assert!(line.is_empty() || line.starts_with('#'), "{name}.txt:{number} is no step");
            continue;
        };
        let place = format!("{name}.txt:{number}: {step}");
        let mut take = |sign: &str| {
            let (line, _) = lines.next_if(|(line, _)| line.starts_with(sign))?;
            Some(&line[sign.len()..])
        };
        let commands: Vec<&str> = std::iter::from_fn(|| take("~ ")).collect();
        let pinned_answer = take("< ");
        let correction = take("! ");

        player.relay_log.expect(commands.iter().filter_map(|line| Exchange::parse(line)).collect());
        let answer = player.step(step).await;
        let exchanges = player.relay_log.take();

        for command in commands {
            let (command_name, pinned) = first_word(command);
            let sent = exchanges.iter().filter(|exchange| exchange.name == command_name);
            let sent: Vec<_> = sent.map(Exchange::values).collect();
            let line = check(&place, pinned, &sent, is_recording);
            recorded.push(format!("~ {command_name} {line}"));
        }
        if let (Some(answer), Some(correction)) = (&answer, correction) {
            if !is_recording {
                check(&place, correction, std::slice::from_ref(answer), false);
            }
            recorded.push(format!("< {}\n! {correction}", pinned_answer.unwrap_or_default()));
        } else if let Some(answer) = answer {
            let line = check(&place, pinned_answer.unwrap_or_default(), &[answer], is_recording);
            recorded.push(format!("< {line}"));
        }
    }
    if is_recording {
        fs::write(file, recorded.join("\n") + "\n").unwrap();
    }
}

/// Checks that one of `candidates` contains the `pinned` values, and returns the line to keep.
fn check(place: &str, pinned: &str, candidates: &[Vec<Value>], is_recording: bool) -> String {
    assert!(!candidates.is_empty(), "{place}\nthis command was not sent: {pinned}");
    if pinned.is_empty() {
        assert!(is_recording, "{place}\nhas no pinned answer");
        let values = candidates[0].iter().map(|value| pattern::of(value).to_string());
        return values.collect::<Vec<_>>().join(" ");
    }
    let wanted = Value::from(json_values(pinned));
    let mut differences = Vec::new();
    for candidate in candidates {
        let candidate = Value::from(candidate.clone());
        match pattern::select(&wanted, &candidate) {
            Ok(_) => return pinned.to_owned(),
            Err(difference) => differences.push(format!("{difference}\nin {candidate}")),
        }
    }
    panic!("{place}\n{}", differences.join("\n"));
}

/// The relay runs on other threads, as a step blocks this one.
macro_rules! transcripts {
    ($($test:ident: $file:literal,)+) => {
        $(#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        async fn $test() {
            play($file).await;
        })+
    };
}

transcripts! {
    http_bodies_and_metrics_keep_their_fields: "http",
    json_output_keeps_its_fields: "json-output",
    commands_keep_their_flags: "flags",
    cluster_commands_keep_their_names_requests_and_answers: "cluster",
    tables_keep_their_names_and_json: "tables",
    every_stored_field_of_format_1_is_read: "format-1",
}
