//! Why a gateway refuses a command or a subscription.

use crate::gray::PolicyError;
use crate::storage::MetadataError;

pub(crate) type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    /// The group or the lane does not exist.
    #[error("{0}")]
    NotFound(String),
    /// A gateway can never do this.
    #[error("{0}")]
    Unsupported(String),
    /// It does not apply to things as they are.
    #[error("{0}")]
    Conflict(String),
    /// The broker cannot be reached, or has refused the gateway's own request.
    #[error("{0}")]
    Upstream(String),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}
