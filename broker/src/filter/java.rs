//! Java's string functions, where Rust's differ.

/// Java's `String.trim`, which strips control characters but leaves Unicode's other spaces.
pub(super) fn java_trim(text: &str) -> &str {
    text.trim_matches(|c| c <= ' ')
}
