//! How a consumer is set up, and what its listener answers.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::filter::Filter;
use crate::model::{ClientId, GroupName, TopicName};

/// How long it waits before it repeats something that failed.
pub(super) const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) struct ConsumerOptions {
    pub name_server: String,
    pub client: ClientId,
    pub group: GroupName,
    pub subscriptions: BTreeMap<TopicName, Filter>,
    /// Lock each queue, and retry a failed message before consuming the next.
    pub orderly: bool,
    pub broadcast: bool,
    pub max_retries: i32,
}

/// A listener's answer for one message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ConsumeStatus {
    Success,
    ReconsumeLater,
    /// The listener has not finished. It is given the same message again later.
    InProgress,
}
