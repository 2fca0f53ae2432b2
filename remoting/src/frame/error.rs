//! What can be wrong with a frame or with one of its fields.

use super::limits::{MAX_FIELDS, MAX_FRAME_BYTES};
use crate::fastjson::{self, SyntaxError};

/// Bytes that are not a frame. The connection that sent them has to be closed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FrameError {
    /// An HTTP/1 request.
    #[error("the peer speaks HTTP, not RocketMQ's remoting protocol")]
    Http,
    /// The HTTP/2 preface, which is how gRPC clients begin.
    #[error("the peer speaks HTTP/2, as gRPC clients do, not RocketMQ's remoting protocol")]
    Http2,
    /// A TLS handshake.
    #[error("the peer began a TLS handshake on a plain connection")]
    Tls,
    /// The declared length is over [`MAX_FRAME_BYTES`].
    #[error("a frame of {bytes} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge {
        /// The declared size, prefix included.
        bytes: u64,
    },
    /// The declared length leaves no room for the header's length.
    #[error("a frame of {bytes} bytes is too short to hold a header")]
    TooShort {
        /// The declared size, prefix included.
        bytes: u64,
    },
    /// The encoding byte is neither 0 nor 1.
    #[error("header encoding {0} is neither JSON (0) nor ROCKETMQ (1)")]
    UnknownEncoding(u8),
    /// The header is longer than its frame.
    #[error("a header of {header_bytes} bytes does not fit its frame of {frame_bytes}")]
    HeaderOverrun {
        /// The declared size of the header.
        header_bytes: usize,
        /// The declared size of the frame.
        frame_bytes: usize,
    },
    /// A JSON header that does not parse.
    #[error("bad JSON header: {0}")]
    Json(#[from] SyntaxError),
    /// A binary header with a length that is negative or runs past its end.
    #[error("bad binary header: it ends within its {0}")]
    Binary(&'static str),
    /// More than [`MAX_FIELDS`] fields.
    #[error("a header holds more than {MAX_FIELDS} fields")]
    TooManyFields,
}

/// A message that cannot be made into a frame.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum EncodeError {
    /// The frame would be over [`MAX_FRAME_BYTES`].
    #[error("a frame of {bytes} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge {
        /// The size that it came to.
        bytes: usize,
    },
    /// The binary header has 15 bits for the length of a field's name.
    #[error("a field name is over the binary header's limit of {} bytes", i16::MAX)]
    NameTooLong,
    /// The body has no JSON form.
    #[error(transparent)]
    Body(#[from] fastjson::Error),
}

/// A header field that a request or reply needs and does not have in a usable form.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FieldError {
    /// The field is absent.
    #[error("the header field {field} is missing")]
    Missing {
        /// Its name on the wire.
        field: &'static str,
    },
    /// The field does not parse.
    #[error("the header field {field} must be {expected}, not {value:?}")]
    Invalid {
        /// Its name on the wire.
        field: &'static str,
        /// What it should hold.
        expected: &'static str,
        /// The start of what it held.
        value: String,
    },
}
