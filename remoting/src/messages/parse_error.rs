//! The error for ids, handles and receipts that are written as text.

/// Text that does not have the form of an id, handle or receipt.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct ParseError {
    text: String,
    expected: &'static str,
}

impl ParseError {
    pub(super) fn new(text: &str, expected: &'static str) -> Self {
        Self { text: crate::json::excerpt(text).to_owned(), expected }
    }
}
