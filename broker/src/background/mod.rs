//! Work that no request asks for: the threads that do it, and knowing when one of them has died.

mod health;
mod periodic;
mod worker;

pub(crate) use health::Health;
pub(crate) use periodic::{FailureLog, Interval};
pub(crate) use worker::{Wakeup, Worker};
