//! The one mapping from errors to the status codes of Apache's proxy.

use std::fmt::Display;

use graymq_commitlog::Error as LogError;
use graymq_remoting::ResponseCode;

use super::wire::{Code, Status};
use crate::error::Error;
use crate::faults::Effect;
use crate::group::GroupError;

#[derive(Debug)]
pub(super) enum Failure {
    /// It goes into the reply, under gRPC's own OK.
    Refused(Status),
    /// A fault that a test has asked for, which has yet to be carried out.
    Injected(Effect),
}

impl Failure {
    pub fn new(code: Code, cause: impl Display) -> Failure {
        Failure::Refused(Status::new(code, cause.to_string()))
    }

    /// `feature` is in the plural.
    pub fn unsupported(feature: &str) -> Failure {
        Failure::new(Code::NotImplemented, format_args!("graymq does not support {feature}"))
    }

    pub fn into_status(self) -> Status {
        match self {
            Failure::Refused(status) => status,
            Failure::Injected(effect) => {
                let code = match effect {
                    Effect::Code(code) => of_response_code(ResponseCode(code)),
                    _ => Code::InternalServerError,
                };
                Status::new(code, Error::Injected(effect).to_string())
            }
        }
    }

    /// The same as one of gRPC's own errors, which is how a telemetry stream is refused.
    pub fn into_grpc_status(self) -> tonic::Status {
        let status = self.into_status();
        let code = match status.code() {
            Code::Unauthorized => tonic::Code::Unauthenticated,
            Code::Forbidden => tonic::Code::PermissionDenied,
            Code::TooManyRequests => tonic::Code::ResourceExhausted,
            Code::NotImplemented => tonic::Code::Unimplemented,
            Code::InternalServerError => tonic::Code::Internal,
            _ => tonic::Code::InvalidArgument,
        };
        tonic::Status::new(code, status.message)
    }
}

/// A fault names a remoting code, and applies to both protocols.
fn of_response_code(code: ResponseCode) -> Code {
    match code {
        ResponseCode::SYSTEM_BUSY => Code::TooManyRequests,
        ResponseCode::REQUEST_CODE_NOT_SUPPORTED => Code::NotImplemented,
        ResponseCode::NO_PERMISSION => Code::Forbidden,
        ResponseCode::TOPIC_NOT_EXIST => Code::TopicNotFound,
        ResponseCode::SUBSCRIPTION_GROUP_NOT_EXIST => Code::ConsumerGroupNotFound,
        _ => Code::InternalServerError,
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let code = match error {
            Error::Injected(effect) => return Failure::Injected(effect),
            Error::Denied(_) | Error::Forbidden(_) => Code::Forbidden,
            Error::Name(_)
            | Error::Invalid(_)
            | Error::IllegalMessage(_)
            | Error::NoSuchQueue { .. }
            | Error::Policy(_) => Code::BadRequest,
            Error::Log(LogError::TooLarge { .. }) => Code::PayloadTooLarge,
            Error::Limit { .. } | Error::Group(GroupError::ChangingLane) => Code::TooManyRequests,
            Error::NoSuchTopic(_) | Error::Log(LogError::StaleQueue { .. }) => Code::TopicNotFound,
            Error::NoSuchGroup(_) => Code::ConsumerGroupNotFound,
            Error::NoSuchMessage(_) => Code::MessageNotFound,
            Error::BadFilter(_) | Error::SqlDisabled => Code::IllegalFilterExpression,
            Error::Inapplicable(_)
            | Error::Group(_)
            | Error::NotSaved(_)
            | Error::Upstream(_)
            | Error::Log(_)
            | Error::Metadata(_) => Code::InternalServerError,
        };
        Failure::new(code, error)
    }
}
