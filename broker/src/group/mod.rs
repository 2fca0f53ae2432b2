//! Gray lanes: who is gray, which messages are theirs, and how their offsets split off and merge
//! back inside one consumer group.
//!
//! Everything here is pure. Time and the log come in through a [`Context`], and what the caller
//! must do goes out as [`Effects`], so the simulation runs the same code as the broker.
//!
//! | concept | meaning | where |
//! | --- | --- | --- |
//! | policy | stored flags, strict groups, topic rules and the switch | `policy` |
//! | mark | the lane of a message, fixed when it is accepted | `mark`, `gray_queues` |
//! | member | a connected consumer; each lane has its own subscription table | `roster` |
//! | claim | a lane's hold on a topic in one group; it outlives the lane's members | `ledger` |
//! | range | the offsets of a queue whose marked messages are the lane's | `track` |
//! | audience | what one lane is served on one queue, and why | `audience` |
//! | copy | a message that an ended lane left unread, appended again for normal | `group::merge` |
//! | lease | a popped message's time of invisibility; a lane's leases on a queue are its window | `window` |
//! | passage | a client's way from one lane to another, without its old offsets | `passage` |
//!
//! A [`Group`] ties them together. A group without lanes is the same code with only `normal` in it.

mod audience;
mod context;
mod error;
mod ledger;
mod locks;
mod machine;
mod passage;
mod report;
mod roster;
#[cfg(test)]
mod tests;
mod track;
mod window;

pub(crate) use audience::{EntryLabel, LaneFilter};
pub(crate) use context::{Context, Effects, Entries, Log, LogError, Save, Timing};
pub(crate) use error::GroupError;
pub(crate) use ledger::StoredGroup;
pub(crate) use machine::*;
pub use report::Goal;
pub(crate) use report::*;
pub(crate) use roster::{
    Caller, ConsumeFrom, ConsumeType, Consumer, Member, Subscription, SubscriptionTable,
};
pub(crate) use window::Lease;
