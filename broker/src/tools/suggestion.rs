//! Suggests a correction for a misspelt word.

/// The candidate that is closest to `word`, if it is close enough to have been meant.
pub(super) fn nearest<'a>(
    word: &str,
    candidates: impl Iterator<Item = &'a str>,
) -> Option<&'a str> {
    const MAX_COMPARED_CHARS: usize = 60;

    let word: String = word.to_lowercase().chars().take(MAX_COMPARED_CHARS).collect();
    let distances = candidates.map(|candidate| {
        (strsim::damerau_levenshtein(&word, &candidate.to_lowercase()), candidate)
    });
    let (distance, closest) = distances.min()?;
    (distance <= 1 + word.chars().count() / 4).then_some(closest)
}

/// "; did you mean `x`?" for the candidate that is close to `word`, else a list of them all.
pub(super) fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    const MAX_LISTED: usize = 20;

    let candidates: Vec<&str> = candidates.into_iter().collect();
    match nearest(word, candidates.iter().copied()) {
        Some(closest) => format!("; did you mean `{closest}`?"),
        None if candidates.is_empty() => String::new(),
        None => format!(
            "; expected one of: {}",
            candidates[..candidates.len().min(MAX_LISTED)].join(", ")
        ),
    }
}
