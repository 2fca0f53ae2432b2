//! Matches a key to a field name as fastjson does when no name is spelled exactly so.

/// Whether they differ only in letter case, underscores and hyphens.
pub(crate) fn is_other_spelling(key: &str, name: &str) -> bool {
    letters(key).eq(letters(name))
}

fn letters(text: &str) -> impl Iterator<Item = u8> {
    text.bytes().filter(|byte| !matches!(byte, b'_' | b'-')).map(|byte| byte.to_ascii_lowercase())
}
