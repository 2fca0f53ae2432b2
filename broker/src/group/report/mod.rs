//! What a group can tell a person: its status, what is wrong with it, and where a message went.
//!
//! Reports count lag, which takes time, so the broker makes them from a clone of the group. Their
//! JSON forms are part of the HTTP API.

mod doctor;
mod explain;
mod goal;
mod lag;
mod one_process;
mod rule_losses;
mod status;

pub(crate) use doctor::{Finding, FindingKind};
pub(super) use doctor::{diagnose, has_problem_to_watch};
pub(crate) use explain::DeliveryReport;
#[cfg(test)]
pub(crate) use explain::Reason;
pub(super) use explain::explain;
pub use goal::Goal;
pub(super) use goal::distance_from;
pub(crate) use lag::Lag;
pub(super) use lag::{has_backlog, lag_on, lags, offset_for_tools};
pub(super) use status::status;
pub(crate) use status::{GroupStatus, LaneStatus, MemberStatus, TopicStatus, Wait};
