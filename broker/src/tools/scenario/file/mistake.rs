//! A mistake in a scenario file, shown as a compiler shows one.

use std::fmt;

/// How much of a long line is shown on each side of the mistake.
const CONTEXT_CHARS: usize = 60;

#[derive(Debug)]
pub(crate) struct Mistake {
    pub cause: String,
    /// Absent if it is about the whole file.
    place: Option<Place>,
}

#[derive(Debug)]
struct Place {
    /// Both count from 1.
    line: usize,
    column: usize,
    before: String,
    after: String,
}

impl Mistake {
    pub fn in_whole_file(cause: impl fmt::Display) -> Mistake {
        Mistake { cause: cause.to_string(), place: None }
    }

    /// A mistake at the byte `offset` of `text`.
    pub(super) fn at(text: &str, offset: usize, cause: impl fmt::Display) -> Mistake {
        let (head, tail) = text.split_at(text.floor_char_boundary(offset));
        let line_start = head.rsplit('\n').next().unwrap_or_default();
        let column = line_start.chars().count() + 1;
        let place = Place {
            line: head.matches('\n').count() + 1,
            column,
            before: line_start
                .replace('\t', " ")
                .chars()
                .skip(column.saturating_sub(CONTEXT_CHARS + 1))
                .collect(),
            after: tail.lines().next().unwrap_or_default().chars().take(CONTEXT_CHARS).collect(),
        };
        Mistake { cause: cause.to_string(), place: Some(place) }
    }

    /// `:line:column`, to follow the file's name.
    pub fn position(&self) -> String {
        self.place
            .as_ref()
            .map(|Place { line, column, .. }| format!(":{line}:{column}"))
            .unwrap_or_default()
    }

    /// The line, and a second one that points into it.
    pub fn quotation(&self) -> Vec<String> {
        let quote = |Place { line, before, after, .. }: &Place| {
            let start = format!("{line} | {before}");
            let pointer = format!("{:width$}^", "", width = start.chars().count());
            vec![start + after, pointer]
        };
        self.place.as_ref().map(quote).unwrap_or_default()
    }
}

/// "; did you mean `x`?" for the candidate that is close to `word`, else a list of them all.
pub(super) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MOST_LISTED: usize = 20;

    let candidates: Vec<&str> = candidates.into_iter().collect();
    let word: String = word.to_lowercase().chars().take(CONTEXT_CHARS).collect();
    let distances = candidates.iter().map(|candidate| {
        (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate)
    });
    match distances.min().filter(|&(distance, _)| distance <= 1 + word.chars().count() / 4) {
        Some((_, closest)) => format!("; did you mean `{closest}`?"),
        None if candidates.is_empty() => String::new(),
        None => format!(
            "; expected one of: {}",
            candidates[..candidates.len().min(MOST_LISTED)].join(", ")
        ),
    }
}
