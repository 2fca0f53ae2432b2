//! Asking Apache about one group: its queues' bounds, its offsets and its members.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};

use super::UpstreamBroker;
use super::broker::QUEUES_AT_ONCE;
use crate::error::Error;
use crate::group::{QueueFacts, TopicFacts};
use crate::groups::GroupHandle;
use crate::model::{ClientId, QueueKey, TopicName};

/// How long Apache may take to notice that a member of the gateway has disconnected.
const DISCONNECT_DELAY: Duration = Duration::from_millis(300);

pub(super) async fn refresh(
    broker: &UpstreamBroker,
    handle: &Arc<GroupHandle>,
) -> Result<(), Error> {
    // The members come first. One that has left has made its last commit before the offsets are read.
    let direct_consumers = direct_consumers(broker, handle).await?;
    let mut topics = Vec::new();
    for topic in broker.groups.relay(handle, |relay| relay.topics()) {
        topics.push(topic_facts(broker, handle, topic).await?);
    }
    broker.groups.relay(handle, |relay| relay.learn(&topics, direct_consumers));
    Ok(())
}

async fn direct_consumers(
    broker: &UpstreamBroker,
    handle: &Arc<GroupHandle>,
) -> Result<BTreeSet<ClientId>, Error> {
    let ask = async || {
        let listed = broker.client.members(&handle.name).await?;
        Ok::<_, Error>(broker.groups.relay(handle, |relay| relay.direct_among(listed)))
    };
    let found = ask().await?;
    if broker.groups.relay(handle, |relay| found.is_subset(relay.direct_consumers())) {
        return Ok(found);
    }
    tokio::time::sleep(DISCONNECT_DELAY).await;
    Ok(&found & &ask().await?)
}

async fn topic_facts(
    broker: &UpstreamBroker,
    handle: &GroupHandle,
    topic: TopicName,
) -> Result<TopicFacts, Error> {
    let queues = stream::iter(broker.queues_of(&topic).await?);
    let facts = queues.map(|queue| queue_facts(broker, handle, queue)).buffered(QUEUES_AT_ONCE);
    Ok(TopicFacts { topic, queues: facts.try_collect().await? })
}

async fn queue_facts(
    broker: &UpstreamBroker,
    handle: &GroupHandle,
    queue: QueueKey,
) -> Result<QueueFacts, Error> {
    refresh_bounds(broker, &queue).await?;
    let end = broker.queues.last_seen(&queue).end;
    let offset = broker.client.offset(&handle.name, &queue).await?;
    // A range must not start below an offset, so the end must be at least as new.
    if offset > Some(end) {
        refresh_bounds(broker, &queue).await?;
    }
    Ok(QueueFacts { offset, end })
}

async fn refresh_bounds(broker: &UpstreamBroker, queue: &QueueKey) -> Result<(), Error> {
    if broker.queues.refresh(queue).await? {
        for handle in broker.groups.all() {
            broker.groups.relay(&handle, |relay| relay.clamp());
        }
    }
    Ok(())
}
