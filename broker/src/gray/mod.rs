//! Lane policy: which lane a client is in, and which lane a message is marked with.
//!
//! Everything here is pure. How a consumer group serves its lanes is in [`group`](crate::group).

mod baggage;
mod error;
mod gray_queues;
mod hash;
mod mark;
mod policy;

pub(crate) use baggage::BaggageKey;
pub(crate) use error::PolicyError;
pub(crate) use gray_queues::GrayQueues;
pub(crate) use hash::stable_hash;
pub(crate) use mark::{Mark, MarkSource, Marker, TopicRule};
pub(crate) use policy::{
    ClientPattern, DeclaredLane, Flag, MAX_LANES, Policy, PromotedClient, side_lane,
};
