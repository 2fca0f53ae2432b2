//! The one mapping from errors to Apache's response codes.
//!
//! Producers try again after `SYSTEM_ERROR`, `SERVICE_NOT_AVAILABLE`, `NO_PERMISSION` and
//! `TOPIC_NOT_EXIST`. So a final refusal must be `MESSAGE_ILLEGAL` or `INVALID_PARAMETER`.

use std::fmt::Display;

use graymq_commitlog::Error as LogError;
use graymq_remoting::frame::FieldError;
use graymq_remoting::{RequestCode, ResponseCode, fastjson};

use crate::auth::acl::Denial;
use crate::error::Error;
use crate::faults::Effect;
use crate::group::GroupError;
use crate::model::NameError;

#[derive(Debug)]
pub(super) enum Failure {
    Refused {
        code: ResponseCode,
        remark: String,
    },
    Denied(Denial),
    /// A fault that a test has asked for, which has yet to be carried out.
    Injected(Effect),
    /// The server that a gateway has passed the request to has not answered.
    Unanswered,
}

impl Failure {
    pub fn new(code: ResponseCode, cause: impl Display) -> Failure {
        Failure::Refused { code, remark: cause.to_string() }
    }

    /// What the client is told, if anything.
    pub fn into_code_and_remark(self) -> Option<(ResponseCode, String)> {
        Some(match self {
            Failure::Unanswered => return None,
            Failure::Refused { code, remark } => (code, remark),
            Failure::Denied(denial) => (ResponseCode::NO_PERMISSION, denial.to_string()),
            Failure::Injected(effect) => {
                let code = match effect {
                    Effect::Code(code) => ResponseCode(code),
                    _ => ResponseCode::SYSTEM_ERROR,
                };
                (code, Error::Injected(effect).to_string())
            }
        })
    }

    /// `server` is the kind of server that was asked.
    pub fn unsupported(code: RequestCode, server: &str) -> Failure {
        let cause = format_args!("graymq's {server} does not support request code {code}");
        Failure::new(ResponseCode::REQUEST_CODE_NOT_SUPPORTED, cause)
    }
}

/// A number that the wire gives a sign to, and that must not have one.
pub(super) fn unsigned<N: Copy + Display, U: TryFrom<N>>(
    field: &str,
    number: N,
) -> Result<U, Error> {
    U::try_from(number)
        .map_err(|_| Error::Invalid(format!("{field} must not be negative, and is {number}")))
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        let code = match error {
            Error::Denied(denial) => return Failure::Denied(denial),
            Error::Injected(effect) => return Failure::Injected(effect),
            Error::Name(_)
            | Error::Invalid(_)
            | Error::NoSuchQueue { .. }
            | Error::Limit { .. } => ResponseCode::INVALID_PARAMETER,
            Error::IllegalMessage(_) | Error::Log(LogError::TooLarge { .. }) => {
                ResponseCode::MESSAGE_ILLEGAL
            }
            Error::Forbidden(_) => ResponseCode::NO_PERMISSION,
            Error::Inapplicable(_) => ResponseCode::ILLEGAL_OPERATION,
            Error::NoSuchTopic(_) | Error::Log(LogError::StaleQueue { .. }) => {
                ResponseCode::TOPIC_NOT_EXIST
            }
            Error::NoSuchGroup(_) => ResponseCode::SUBSCRIPTION_GROUP_NOT_EXIST,
            Error::NoSuchMessage(_) => ResponseCode::QUERY_NOT_FOUND,
            Error::BadFilter(_) => ResponseCode::SUBSCRIPTION_PARSE_FAILED,
            Error::Group(GroupError::NotSubscribed { .. }) => ResponseCode::SUBSCRIPTION_NOT_EXIST,
            // Of all codes, this one makes a client pause without logging an error or committing.
            Error::Group(
                GroupError::StaleSubscription
                | GroupError::MustAskForOffset
                | GroupError::ChangingLane
                | GroupError::Paused
                | GroupError::FilterIsFixed { .. },
            ) => ResponseCode::SUBSCRIPTION_NOT_LATEST,
            Error::Group(GroupError::CannotSave) => ResponseCode::SERVICE_NOT_AVAILABLE,
            Error::Group(_) | Error::Policy(_) => ResponseCode::INVALID_PARAMETER,
            Error::Log(LogError::Full { .. } | LogError::SyncFailed { .. }) => {
                ResponseCode::SERVICE_NOT_AVAILABLE
            }
            Error::Metadata(_) | Error::NotSaved(_) => ResponseCode::SERVICE_NOT_AVAILABLE,
            Error::SqlDisabled | Error::Log(_) | Error::Upstream(_) => ResponseCode::SYSTEM_ERROR,
        };
        Failure::new(code, error)
    }
}

impl From<NameError> for Failure {
    fn from(error: NameError) -> Failure {
        Error::Name(error).into()
    }
}

impl From<FieldError> for Failure {
    fn from(error: FieldError) -> Failure {
        Failure::new(ResponseCode::SYSTEM_ERROR, error)
    }
}

impl From<fastjson::Error> for Failure {
    fn from(error: fastjson::Error) -> Failure {
        Failure::new(ResponseCode::SYSTEM_ERROR, error)
    }
}
