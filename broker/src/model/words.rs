//! Keys and enum values that users may write in any letter case, with or without `_` and `-`.

use super::quoting::excerpt;

/// The form in which names are compared, so that `broker_name` and `BROKERNAME` are `brokerName`.
pub(crate) fn fold(name: &str) -> String {
    name.trim()
        .chars()
        .filter(|c| !matches!(c, '_' | '-'))
        .map(|c| c.to_ascii_lowercase())
        .collect()
}

/// Writes each variant as its word, and reads that word in any spelling that [`fold`] makes equal.
macro_rules! words {
    ($type:ident { $($variant:ident = $word:literal),+ }) => {
        impl std::str::FromStr for $type {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::model::words::choose(text, &[$(($word, Self::$variant)),+])
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }
    };
}

pub(crate) use words;

pub(crate) fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(word, _)| fold(word) == fold(text));
    chosen.map(|&(_, value)| value).ok_or_else(|| {
        let mut words: Vec<_> = choices.iter().map(|&(word, _)| word).collect();
        let last = words.pop().unwrap_or_default();
        format!("expected {} or {last}, found {}", words.join(", "), excerpt(text))
    })
}
