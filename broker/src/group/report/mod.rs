//! What a group can tell a person: its status, what is wrong with it, and where a message went.
//!
//! Reports count backlogs, which takes time, so the broker makes them from a clone of the group.
//! Their JSON forms are part of the HTTP API.

mod difference;
mod doctor;
mod explain;
mod goal;
mod lag;
mod status;

pub(crate) use difference::Difference;
pub(super) use difference::{Filters, differences};
pub(crate) use doctor::{Finding, FindingKind};
pub(crate) use explain::Delivery;
#[cfg(test)]
pub(crate) use explain::Reason;
pub use goal::Goal;
pub(crate) use lag::Lag;
pub(crate) use status::{GroupStatus, LaneStatus, MemberStatus, TopicStatus, Wait};
