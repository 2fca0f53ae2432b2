//! What consumers ask of the broker. Each request finds its topic and group, and lets the group decide.

mod budget;
mod consumers;
mod dead_letters;
mod long_poll;
mod pop;
mod pull;
mod reader;

pub(crate) use budget::{LongPollBudget, LongPollMemory};
pub(crate) use consumers::{Consumers, GroupQueue, PoppedFrom};
pub(crate) use dead_letters::give_up;
pub(crate) use long_poll::{LongPoll, Polled};
pub(crate) use pop::{PopBatch, PopRequest, PoppedQueue, pop};
pub(crate) use pull::{Batch, PullRequest, PullStatus, pull};
pub(crate) use reader::{Delivered, ReadLimits, Reader};
