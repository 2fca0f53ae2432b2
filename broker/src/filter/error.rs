//! Why an expression is refused.

/// The longest expression of either type: room for an `IN` list of ten thousand order ids.
pub(super) const MAX_EXPRESSION_BYTES: usize = 256 * 1024;

/// Why an expression was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FilterError {
    /// The type is neither `TAG` nor `SQL92`.
    #[error("unknown expression type {0:?}; use TAG or SQL92")]
    UnknownType(String),
    /// The expression has this many bytes, which is too many.
    #[error("the expression has {0} bytes; the limit is {MAX_EXPRESSION_BYTES}")]
    TooLong(usize),
    /// A tag expression holds only separators.
    #[error("the tag expression names no tag; use * for all messages")]
    NoTags,
    /// A SQL92 expression is malformed.
    #[error("invalid SQL92 expression at character {position}: {cause}")]
    Sql {
        /// Where the error is, counting characters from 1.
        position: usize,
        /// What is wrong there.
        cause: String,
    },
}

pub(super) fn check_length(expression: &str) -> Result<(), FilterError> {
    if expression.len() > MAX_EXPRESSION_BYTES {
        return Err(FilterError::TooLong(expression.len()));
    }
    Ok(())
}

/// As much of a client's text as belongs in an error message.
pub(super) fn excerpt(text: &str) -> String {
    text.chars().take(40).collect()
}
