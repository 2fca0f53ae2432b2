//! Why a body cannot be read or written.

use std::fmt::Display;

use crate::json::SyntaxError;

/// A body that could not be read or written.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes are not text.
    #[error("bad JSON body: {0}")]
    Utf8(#[from] std::str::Utf8Error),
    /// The text is not JSON, even in this dialect.
    #[error("bad JSON body: {0}")]
    Syntax(#[from] SyntaxError),
    /// The JSON and the type do not fit each other.
    #[error("bad JSON body: {0}")]
    Shape(String),
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        /// serde quotes the offending value, which may be megabytes long.
        const MAX_MESSAGE_BYTES: usize = 256;
        let mut message = message.to_string();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
        Self::Shape(message)
    }
}
