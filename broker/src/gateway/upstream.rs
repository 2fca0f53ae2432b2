//! What a gateway needs from the broker behind it.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::{GroupLane, Result};

/// The broker behind a gateway, and its words for what RocketMQ calls a group and a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct About {
    pub broker: String,
    pub upstream: String,
    /// The part of the broker that has lanes, such as a virtual host.
    pub scope: String,
    pub group_word: String,
    pub topic_word: String,
}

/// What the broker knows of one lane of a group.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Backlog {
    /// The messages that no consumer has been given.
    pub ready: u64,
    /// All consumers, also those of other gateways and those that connect directly.
    pub consumers: u64,
}

/// Every operation can be repeated, and can be dropped halfway.
pub(super) trait Upstream: Send + Sync {
    fn about(&self) -> About;

    /// Succeeds if the broker answers and accepts the gateway's account.
    fn ping(&self) -> BoxFuture<'_, Result<()>>;

    /// Succeeds if the group exists, and can have this lane.
    fn check<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>>;

    /// Makes what a member of the lane needs to subscribe. No message goes there yet.
    fn prepare<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>>;

    /// Prepares the lane, and sends its marked messages there from now on.
    fn open<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>>;

    /// Lets normal have the lane's marked messages from now on.
    fn close<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>>;

    /// Hands a closed lane's backlog to normal, until none is left or `stop` is cancelled.
    fn merge<'a>(
        &'a self,
        key: &'a GroupLane,
        stop: CancellationToken,
    ) -> BoxFuture<'a, Result<()>>;

    /// Removes what [`prepare`](Self::prepare) made.
    fn remove<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<()>>;

    /// `None` if the group does not exist, or the lane has not been prepared.
    fn backlog<'a>(&'a self, key: &'a GroupLane) -> BoxFuture<'a, Result<Option<Backlog>>>;

    /// Completes once the lane has consumed the messages that it has now. A broker whose messages are
    /// acknowledged one by one needs none, since the gateway counts those.
    fn present_consumed<'a>(&'a self, _key: &'a GroupLane) -> BoxFuture<'a, Result<()>> {
        Box::pin(std::future::pending())
    }
}

/// How long a closed lane must stay empty before it is removed. A message that was on its way
/// there has arrived by then, or is sent again.
pub(super) fn removal_delay(grace: Duration) -> Duration {
    grace.max(Duration::from_secs(1))
}
