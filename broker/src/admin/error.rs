//! Why an operation has failed, in a form that travels from a broker to its name server.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::error::Error as BrokerError;
use crate::gray::PolicyError;
use crate::group::GroupError;

pub(crate) type Result<T> = std::result::Result<T, Error>;
/// The result of a command on this broker, before it is turned into an [`Error`].
pub(super) type BrokerResult<T> = std::result::Result<T, BrokerError>;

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
            "{noun} {names} cannot be reached; run this again when that is fixed, or after `graymq cluster forget NAME` for one that has gone for good"
        );
        Error::new(Kind::Unreachable, cause)
    }

    pub(super) fn no_broker() -> Error {
        let cause = "no graymq broker has registered with this name server; start one with `graymq broker -n ADDR`";
        Error::new(Kind::Unavailable, cause)
    }
}

impl From<BrokerError> for Error {
    fn from(error: BrokerError) -> Error {
        use BrokerError as E;
        let kind = match &error {
            E::Name(_)
            | E::Invalid(_)
            | E::IllegalMessage(_)
            | E::BadFilter(_)
            | E::NoSuchQueue { .. }
            | E::Log(graymq_commitlog::Error::TooLarge { .. })
            | E::Policy(PolicyError::NormalLane | PolicyError::NoNormalQueue { .. }) => {
                Kind::Invalid
            }
            E::Forbidden(_) | E::Denied(_) | E::SqlDisabled => Kind::Forbidden,
            E::NoSuchTopic(_)
            | E::NoSuchGroup(_)
            | E::NoSuchMessage(_)
            | E::Policy(PolicyError::NoRelease(_))
            | E::Group(GroupError::UnknownLane { .. }) => Kind::NotFound,
            E::Log(_)
            | E::Metadata(_)
            | E::NotSaved(_)
            | E::Injected(_)
            | E::Group(GroupError::CannotSave) => Kind::Unavailable,
            E::Upstream(_) => Kind::Unavailable,
            E::Inapplicable(_) | E::Limit { .. } | E::Group(_) | E::Policy(_) => Kind::Conflict,
        };
        Error::new(kind, error)
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Error {
        BrokerError::Policy(error).into()
    }
}

impl From<GroupError> for Error {
    fn from(error: GroupError) -> Error {
        BrokerError::Group(error).into()
    }
}
