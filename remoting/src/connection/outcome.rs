//! How a connection ends.

use std::io;

use crate::frame::FrameError;

/// Why a connection ended without an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ended {
    /// The other side closed it.
    ByPeer,
    /// A handler asked to close it.
    ByHandler,
    /// The stop token was cancelled.
    Stopped,
    /// Nothing moved for [`Config::idle_timeout`](super::Config::idle_timeout).
    Idle,
}

/// Why a connection broke.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// The peer sent something that is not a frame. The requests before it were answered.
    #[error(transparent)]
    Frame(#[from] FrameError),
    /// The stream failed, or ended within a frame.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The memory that connections share was short, and this one held some of it.
    #[doc(hidden)]
    #[error(
        "memory for connections is short, and this one does not finish its request or read its replies"
    )]
    MemoryShort,
}
