//! Suggests a correction for a misspelt word.

/// "; did you mean `x`?" for the candidate that is close to `word`, else a list of them all.
pub(super) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_COMPARED_CHARS: usize = 60;
    const MAX_LISTED: usize = 20;

    let candidates: Vec<&str> = candidates.into_iter().collect();
    let word: String = word.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect();
    let distances = candidates.iter().map(|candidate| {
        (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate)
    });
    match distances.min().filter(|&(distance, _)| distance <= 1 + word.chars().count() / 4) {
        Some((_, closest)) => format!("; did you mean `{closest}`?"),
        None if candidates.is_empty() => String::new(),
        None => format!(
            "; expected one of: {}",
            candidates[..candidates.len().min(MAX_LISTED)].join(", ")
        ),
    }
}
