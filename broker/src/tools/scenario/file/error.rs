//! Why a scenario is invalid or has failed, with the line of its file that is at fault.

use std::fmt;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::model::hide_secrets;

#[derive(Debug)]
pub(crate) struct ScenarioError {
    pub cause: String,
    /// Absent if the error is about the whole file.
    location: Option<Location>,
}

#[derive(Debug)]
struct Location {
    /// Counted from 1.
    line_number: usize,
    line: String,
    /// In bytes from the start of the line.
    offset: usize,
}

impl ScenarioError {
    pub fn in_whole_file(cause: impl fmt::Display) -> ScenarioError {
        ScenarioError { cause: cause.to_string(), location: None }
    }

    /// An error at the byte `offset` of `text`.
    pub(super) fn at(text: &str, offset: usize, cause: impl fmt::Display) -> ScenarioError {
        let before = &text[..text.floor_char_boundary(offset)];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let location = Location {
            line_number: before.matches('\n').count() + 1,
            line: text[line_start..].split('\n').next().unwrap_or_default().to_owned(),
            offset: before.len() - line_start,
        };
        ScenarioError { cause: cause.to_string(), location: Some(location) }
    }

    /// `:line:column`, to follow the file's name.
    pub fn position(&self) -> String {
        let Some(Location { line_number, line, offset }) = &self.location else {
            return String::new();
        };
        format!(":{line_number}:{}", line[..*offset].chars().count() + 1)
    }

    /// The line with a marker under the error. A line that may hold a secret is not shown, and
    /// neither is one that did not decode.
    pub fn quotation(&self) -> Vec<String> {
        let Some(Location { line_number, line, offset }) = &self.location else {
            return Vec::new();
        };
        if hide_secrets(line) != *line || line.contains(char::REPLACEMENT_CHARACTER) {
            return Vec::new();
        }
        let marker = AnnotationKind::Primary.span(*offset..*offset);
        let snippet = Snippet::source(line).line_start(*line_number).annotation(marker);
        let report = [Group::with_level(Level::ERROR).element(snippet)];
        Renderer::plain().render(&report).lines().map(str::to_owned).collect()
    }
}
