//! Values that several replies to tools contain.

use graymq_remoting::messages::{DataVersion, MessageQueue};
use serde::Serialize;

use crate::front::remoting::broker::context::RequestContext;
use crate::model::{Lane, QueueKey, QueueOffset};
use crate::route::Endpoint;

/// A body with further keys. Apache always sends them, and some clients fail without one.
#[derive(Serialize)]
pub(super) struct WithKeys<T> {
    #[serde(flatten)]
    pub body: T,
    #[serde(flatten)]
    pub keys: serde_json::Value,
}

pub(super) fn message_queue(cx: &RequestContext<'_>, queue: &QueueKey) -> MessageQueue {
    MessageQueue {
        broker_name: cx.broker.settings.get().broker_name.clone(),
        queue_id: queue.id.cast_signed(),
        topic: queue.topic.to_string(),
    }
}

/// The broker's address, as the cluster's listing gives it to this client.
pub(super) fn own_address(cx: &RequestContext<'_>) -> Endpoint {
    cx.broker.advertiser.endpoint(&Lane::NORMAL, cx.connection.local_endpoint)
}

/// Changes to tables are not numbered, so each listing is a version of its own.
pub(super) fn data_version(cx: &RequestContext<'_>) -> DataVersion {
    DataVersion { timestamp: cx.broker.clock.wall().0, ..DataVersion::default() }
}

/// When the message at `offset` was stored, if it is still kept.
pub(super) fn store_time(
    cx: &RequestContext<'_>,
    queue: &QueueKey,
    offset: QueueOffset,
) -> Option<i64> {
    let queue = cx.broker.topics.queue(queue.topic.as_str(), queue.id)?;
    Some(cx.broker.messages.read_offset(&queue, offset)?.store_time())
}

/// The same for the message before `offset`.
pub(super) fn store_time_before(
    cx: &RequestContext<'_>,
    queue: &QueueKey,
    offset: QueueOffset,
) -> Option<i64> {
    store_time(cx, queue, QueueOffset(offset.0.checked_sub(1)?))
}
