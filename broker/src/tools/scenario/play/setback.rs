//! Why a step is not done, for now or for good.

use std::fmt::Display;

use crate::model::GroupName;
use crate::tools::scenario::journal::MessageId;

/// A message that is not where it should be.
pub(super) struct Stray {
    pub message: MessageId,
    pub complaint: String,
    /// The group in which it went astray; any, if absent.
    pub group: Option<GroupName>,
}

pub(super) struct Setback {
    pub cause: String,
    /// Waiting cannot mend it.
    pub is_lasting: bool,
    pub strays: Vec<Stray>,
}

impl Setback {
    pub fn lasting(cause: impl Display) -> Setback {
        Setback { is_lasting: true, ..Setback::for_now(cause) }
    }

    pub fn for_now(cause: impl Display) -> Setback {
        Setback { cause: cause.to_string(), is_lasting: false, strays: Vec::new() }
    }
}

impl<E: std::error::Error> From<E> for Setback {
    fn from(error: E) -> Setback {
        Setback::lasting(error)
    }
}

/// The outcome of a step that is to be refused with `expected` in the cause, if that is given.
pub(super) fn unless_refused(
    expected: Option<&str>,
    outcome: Result<(), Setback>,
) -> Result<(), Setback> {
    match (expected, outcome) {
        (None, outcome) => outcome,
        (Some(expected), Err(setback)) if setback.cause.contains(expected) => Ok(()),
        (Some(expected), Err(setback)) => Err(Setback::lasting(format_args!(
            "it was refused, but not with {expected:?}: {}",
            setback.cause
        ))),
        (Some(_), Ok(())) => Err(Setback::lasting("it was to be refused, and was not")),
    }
}
