//! Why the broker refuses a request. Each front end maps these to its own codes in one place.

use std::fmt::Display;
use std::sync::Arc;

use crate::auth::acl::Denial;
use crate::faults::{Effect, FaultError, MAX_FAULTS};
use crate::filter::FilterError;
use crate::gray::PolicyError;
use crate::group::GroupError;
use crate::model::{GroupName, NameError, QueueId, TopicName};
use crate::storage::{MetadataError, OpenError};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Name(#[from] NameError),
    /// A parameter that cannot be right.
    #[error("{0}")]
    Invalid(String),
    /// A message that will never be accepted.
    #[error("{0}")]
    IllegalMessage(String),
    /// A valid request that a setting or a permission rules out.
    #[error("{0}")]
    Forbidden(String),
    /// An operation that does not apply to things as they are.
    #[error("{0}")]
    Inapplicable(String),
    /// A gateway's upstream broker or name server has not answered, or has refused.
    #[error("{0}")]
    Upstream(String),
    #[error(
        "topic {0} does not exist; create it with `graymq topic create {0}` or start with `--topic {0}`"
    )]
    NoSuchTopic(TopicName),
    #[error("queue {queue} does not exist in topic {topic}, which has {queues} for this use")]
    NoSuchQueue { topic: TopicName, queue: QueueId, queues: u32 },
    #[error("group {0} does not exist")]
    NoSuchGroup(GroupName),
    #[error("no stored message has the id {0}")]
    NoSuchMessage(String),
    #[error("bad filter expression: {0}")]
    BadFilter(#[from] FilterError),
    #[error("SQL92 filters are off; set enablePropertyFilter=true")]
    SqlDisabled,
    #[error("too many {what}; the limit is {limit}")]
    Limit { what: &'static str, limit: usize },
    #[error(transparent)]
    Group(GroupError),
    #[error(transparent)]
    Policy(PolicyError),
    #[error(transparent)]
    Denied(#[from] Denial),
    /// A test has asked for this request to fail. The front carries the effect out.
    #[error("a fault injected with `graymq fault`")]
    Injected(Effect),
    /// The request depends on a change to its group that could not be saved.
    #[error("{0}")]
    NotSaved(Arc<Error>),
    #[error(transparent)]
    Log(#[from] graymq_commitlog::Error),
    #[error(transparent)]
    Metadata(#[from] MetadataError),
}

impl Error {
    pub fn invalid(cause: impl Display) -> Error {
        Error::Invalid(cause.to_string())
    }

    pub fn illegal_message(cause: impl Display) -> Error {
        Error::IllegalMessage(cause.to_string())
    }

    /// Whether the request named a message that cannot be read, and never will be again.
    pub fn is_for_a_missing_message(&self) -> bool {
        use graymq_commitlog::Error::{Damaged, Expired, NoRecord};

        matches!(self, Error::Log(Damaged { .. } | Expired { .. } | NoRecord { .. }))
    }

    /// Refuses a `count` of `what` that is over its `limit`.
    pub fn check_limit(what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
        if count > limit { Err(Error::Limit { what, limit }) } else { Ok(()) }
    }
}

impl From<GroupError> for Error {
    fn from(error: GroupError) -> Error {
        match error {
            GroupError::Limit { what, limit } => Error::Limit { what, limit },
            GroupError::Policy(error) => error.into(),
            other => Error::Group(other),
        }
    }
}

impl From<PolicyError> for Error {
    fn from(error: PolicyError) -> Error {
        match error {
            PolicyError::Limit { what, limit } => Error::Limit { what, limit },
            other => Error::Policy(other),
        }
    }
}

impl From<OpenError> for Error {
    fn from(error: OpenError) -> Error {
        match error {
            OpenError::Log(error) => Error::Log(error),
            OpenError::Metadata(error) => Error::Metadata(error),
        }
    }
}

impl From<FaultError> for Error {
    fn from(error: FaultError) -> Error {
        match error {
            FaultError::TooMany => Error::Limit { what: "faults", limit: MAX_FAULTS },
            other => Error::invalid(other),
        }
    }
}
