//! The options of a run.

use std::time::Duration;

use super::schedule::Amount;
use crate::model::GroupName;

/// The run fails if the broker answers nothing for this long.
pub(super) const BROKER_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Load {
    pub name_server: String,
    /// The first by name, if none is given.
    pub broker: Option<String>,
    pub topics: u32,
    /// Of each topic.
    pub queues: u32,
    pub body_bytes: usize,
    pub connections: usize,
    /// The most sends in flight on one connection.
    pub window: usize,
    pub amount: Amount,
    /// Sends a second, over all connections. Without it, a send goes whenever a window has room.
    pub rate: Option<u64>,
    /// The share of messages that is marked for the gray lane, which then has consumers of its own.
    pub marked_percent: u64,
    /// If it is given, the gray lane's consumers are the canary of a release.
    pub release: Option<Box<dyn ReleaseControl>>,
    pub mode: Mode,
    /// Whether the topics outlast the run.
    pub keep: bool,
}

/// Starts and ends the release of a run's group.
pub(crate) trait ReleaseControl {
    fn start(&self, group: &GroupName) -> anyhow::Result<()>;

    fn abort(&self, group: &GroupName) -> anyhow::Result<()>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Send,
    /// Consumers wait for the messages as they are sent.
    SendAndConsume,
    /// The messages are sent first, and then all pulled this many times.
    CatchUp {
        passes: u64,
    },
}
