//! A small producer and consumer that speak the wire protocol as the official clients do, for
//! scenarios and for `graymq consume`. They know nothing of lanes.

mod connections;
mod consumer;
mod producer;

use std::io;

use graymq_remoting::ResponseCode;
use graymq_remoting::connection::CallError;
use graymq_remoting::frame::FieldError;
use graymq_remoting::messages::RecordError;

pub(crate) use consumer::{Consumer, Plan, Verdict};
pub(crate) use producer::{Outgoing, Producer};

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
    fn code(&self) -> Option<ResponseCode> {
        match self {
            Error::Call(CallError::Refused { code, .. }) => Some(*code),
            _ => None,
        }
    }
}
