//! Why an operation has failed, in a form that travels from a broker to its name server.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::gray::PolicyError;
use crate::group::GroupError;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    /// It cannot be right.
    Invalid,
    /// A setting or a permission rules it out.
    Forbidden,
    NotFound,
    /// It does not apply to things as they are.
    Conflict,
    /// A store has failed.
    Unavailable,
    /// A broker has not answered.
    Unreachable,
}

#[derive(Debug, Serialize, Deserialize, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Error {
    pub kind: Kind,
    pub cause: String,
}

impl Error {
    pub fn new(kind: Kind, cause: impl Display) -> Error {
        Error { kind, cause: cause.to_string() }
    }

    pub fn unreachable(brokers: &[String]) -> Error {
        let (noun, names) =
            (if brokers.len() == 1 { "broker" } else { "brokers" }, brokers.join(", "));
        let cause = format_args!(
            "{noun} {names} cannot be reached; run this again when that is mended, or after `graymq cluster forget NAME` for one that has gone for good"
        );
        Error::new(Kind::Unreachable, cause)
    }

    pub(super) fn no_broker() -> Error {
        let cause = "no graymq broker has registered with this name server; start one with `graymq broker -n ADDR`";
        Error::new(Kind::Unavailable, cause)
    }
}

impl From<crate::error::Error> for Error {
    fn from(error: crate::error::Error) -> Error {
        use crate::error::Error;

        let kind = match &error {
            Error::Name(_)
            | Error::Invalid(_)
            | Error::IllegalMessage(_)
            | Error::BadFilter(_)
            | Error::NoSuchQueue { .. }
            | Error::Log(graymq_commitlog::Error::TooLarge { .. })
            | Error::Policy(PolicyError::NormalLane | PolicyError::NoNormalQueue { .. }) => {
                Kind::Invalid
            }
            Error::Forbidden(_) | Error::SqlDisabled => Kind::Forbidden,
            Error::NoSuchTopic(_)
            | Error::NoSuchGroup(_)
            | Error::NoSuchMessage(_)
            | Error::Group(GroupError::UnknownLane { .. }) => Kind::NotFound,
            Error::Inapplicable(_) | Error::Limit { .. } | Error::Group(_) | Error::Policy(_) => {
                Kind::Conflict
            }
            Error::Log(_) | Error::Metadata(_) => Kind::Unavailable,
        };
        Self::new(kind, error)
    }
}
