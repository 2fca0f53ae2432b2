//! Why a request of the producer or the consumer failed.

use std::io;

use graymq_remoting::ResponseCode;
use graymq_remoting::connection::CallError;
use graymq_remoting::frame::FieldError;
use graymq_remoting::messages::RecordError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("cannot connect to {address}: {cause}")]
    Connect { address: String, cause: io::Error },
    #[error("{0}")]
    NoQueue(String),
    #[error(transparent)]
    Call(#[from] CallError),
    #[error(transparent)]
    Field(#[from] FieldError),
    #[error(transparent)]
    Body(#[from] graymq_remoting::fastjson::Error),
    #[error(transparent)]
    Record(#[from] RecordError),
}

impl Error {
    /// The code, if the server refused a request.
    pub(super) fn code(&self) -> Option<ResponseCode> {
        match self {
            Error::Call(CallError::Refused { code, .. }) => Some(*code),
            _ => None,
        }
    }
}
