//! One consumer group: its members, its offsets, and its lanes.
//!
//! Everything here is pure. Time and the log come in through a [`Context`], and what the caller
//! must do goes out as [`effects::Effects`], so the simulation runs the same code as the broker. A group
//! without lanes is the same code with only the lane `normal` in it.
//!
//! [`Group`] is the entry point. It calls these parts, each of which hides its own state:
//!
//! | part | state |
//! | --- | --- |
//! | `members` | the connected consumers, and one subscription table for each lane |
//! | `locks` | the queue locks of orderly consumers |
//! | `callers` | the clients that have changed lanes, and the queues that they may use |
//! | `routing` | the next three parts, which it changes together |
//! | `header` | the message model, the read modes, the names of recent lanes and the release |
//! | `claims` | for each topic, the lanes that claim it |
//! | `offsets` | for each queue, the lanes' offsets, ranges and POP leases |
//! | `release::watch` | each lane's failures, and what a verdict on the canary needs |
//! | `upstream` | in a gateway, how far each connection has read, and the direct consumers |
//!
//! A *claim* says that a lane reads a topic. It lasts longer than the lane's members. A *range* is
//! the offsets of a queue in which the messages with a lane's mark belong to that lane. A *lease*
//! is the time for which a popped message is invisible.
//!
//! `joining`, `pull`, `pop`, `leases`, `failures`, `merge`, `promotion`, `report` and the rest of
//! `release` have no state. They are functions over the parts that they need. All of them
//! ask a [`LaneFilter`] which lane is served a message.

mod assignment;
mod callers;
mod claims;
mod consumer_group;
mod context;
mod deadline;
mod effects;
mod error;
mod failures;
mod header;
mod inflight;
mod joining;
mod lane_filter;
mod lane_switch;
mod leases;
mod locks;
mod members;
mod merge;
mod offsets;
mod orderly;
mod pop;
mod promotion;
mod pull;
mod queue_offsets;
mod release;
mod report;
mod routing;
mod scan_cache;
mod stored;
mod table;
mod unread_retries;
mod upstream;
mod view;

pub(crate) use assignment::{AllocateStrategy, AssignmentRequest, BrokerQueue, ReadMode};
pub(crate) use claims::Hold;
pub(crate) use consumer_group::Group;
pub(crate) use context::{Content, Context, Entries, Log, Timing};
pub(crate) use effects::{Deadline, Save};
pub(crate) use error::GroupError;
pub(crate) use failures::{AfterFailure, Failure};
pub(crate) use inflight::{Lease, Renewal};
pub(crate) use lane_filter::{EntryLabel, LaneFilter};
pub(crate) use leases::{ExpiredLeases, LeaseId};
pub(crate) use members::{
    Caller, Capabilities, ClientLibrary, ConsumeFrom, ConsumeType, Consumer, Member, MemberList,
    Protocol, Subscription, SubscriptionTable,
};
pub(crate) use merge::{Merge, MergeStep};
pub(crate) use offsets::Committer;
pub(crate) use pop::{Pop, PopMode, TakenMessages};
pub(crate) use promotion::{Promotion, RollbackReport, Skipped};
pub(crate) use pull::{Pass, Pull, Selected, Selection};
pub(crate) use queue_offsets::QueueOffsets;
pub(crate) use release::{Check, Figures, PausedMember, Side, Survey, Verdict, VerdictLimits};
pub use report::Goal;
#[cfg(test)]
pub(crate) use report::Reason;
pub(crate) use report::{
    DeliveryReport, Finding, FindingKind, GroupStatus, Lag, LaneStatus, MemberStatus, TopicStatus,
    Wait,
};
pub(crate) use stored::{StoredChange, StoredGroup};
pub(crate) use unread_retries::UnreadRetries;
pub(crate) use upstream::{Admitted, Fetch, Idle, QueueFacts, Relay, Served, TopicFacts};
