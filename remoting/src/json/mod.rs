//! JSON tokens, for headers and bodies alike: a scanner that copies a string only if it has escapes, and the
//! escaping writer. Like fastjson, the scanner lets control characters stand unescaped.

mod escape;
mod names;
mod scanner;
mod search;

pub(crate) use escape::write_escaped;
pub(crate) use names::is_other_spelling;
pub use scanner::SyntaxError;
pub(crate) use scanner::{MAX_DEPTH, Scanner, Text};

/// The start of a peer's text, short enough to quote in an error that may be logged or sent back.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(64)]
}

/// Reads a boolean as clients write one: as a word in any letter case, or as 0 or 1.
#[inline]
pub(crate) fn parse_bool(text: &str) -> Option<bool> {
    if text.eq_ignore_ascii_case("false") || text == "0" {
        Some(false)
    } else if text.eq_ignore_ascii_case("true") || text == "1" {
        Some(true)
    } else {
        None
    }
}
