//! The requests of Apache's tools that change what the gateway has stored.

use std::sync::Arc;

use graymq_remoting::messages::{
    DeleteGroupRequest, MessageQueue, OffsetTable, ResetOffsetRequest, TopicRequest,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::link::Link;
use super::pipe::{Finish, finish, forward, later, pass, relayed};
use crate::admin::group_configs;
use crate::admission::Operation;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::group::Committer;
use crate::groups::GroupHandle;
use crate::model::{GroupName, QueueOffset, Timestamp, TopicName};
use crate::upstream::UpstreamBroker;

/// A topic with ranges is reset here, in every lane. Apache then gets the lowest offset.
pub(super) fn reset_offsets(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ResetOffsetRequest { topic, group, .. } = request.header()?;
    let (groups, topic) = (&link.broker.groups, topic.parse::<TopicName>()?);
    let with_ranges =
        groups.get(group).filter(|handle| groups.relay(handle, |relay| relay.has_ranges(&topic)));
    let Some(handle) = with_ranges else { return pass(&link.upstream, request, answer) };
    link.requester(&link.sender(request)?).admission.check(Operation::Administer)?;
    later(answer, reset(Arc::clone(&link.broker), handle, topic, request.clone().into_owned()))
}

async fn reset(
    broker: Arc<UpstreamBroker>,
    handle: Arc<GroupHandle>,
    topic: TopicName,
    request: Command<'static>,
) -> Result<Finish, Failure> {
    let ResetOffsetRequest { timestamp, queue_id, offset, .. } = request.header()?;
    let id = queue_id.and_then(|id| u32::try_from(id).ok());
    let exact = id
        .and(offset)
        .filter(|&offset| offset != -1)
        .map(|it| unsigned("offset", it))
        .transpose()?;
    let mut targets = Vec::new();
    for queue in broker
        .queues_of(&topic)
        .await?
        .into_iter()
        .filter(|queue| id.is_none_or(|id| id == queue.id))
    {
        let bounds = broker.client.bounds(&queue).await?;
        let target = match exact.map(QueueOffset) {
            Some(offset) if (bounds.start..=bounds.end).contains(&offset) => offset,
            Some(offset) => {
                let cause = format!(
                    "offset {offset} is outside {queue}; use {} to {}",
                    bounds.start, bounds.end
                );
                return Err(Error::Invalid(cause).into());
            }
            None if timestamp < 0 => bounds.end,
            None => broker.client.offset_at(&queue, Timestamp(timestamp)).await?,
        };
        broker.queues.note_bounds(&queue, bounds);
        targets.push((queue, target));
    }
    let saved = broker.groups.update(&handle, |group, cx| {
        targets
            .iter()
            .for_each(|(queue, offset)| group.relay(cx).reset(queue, *offset, Committer::Consumer));
        Ok(())
    })?;
    saved.confirmed().await?;
    let rows = targets.into_iter().map(|(queue, offset)| {
        let (broker_name, topic) = (broker.client.name.clone(), topic.to_string());
        (
            MessageQueue { broker_name, topic, queue_id: queue.id.cast_signed() },
            offset.0.cast_signed(),
        )
    });
    let table = OffsetTable { offset_table: rows.collect() };
    finish(|answer| answer.send(Reply::success().json(table)))
}

pub(super) fn delete_topic(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let topic = request.header::<TopicRequest>()?.topic.parse::<TopicName>();
    after_success(link, request, answer, move |broker| {
        topic.iter().for_each(|topic| broker.forget_topic(topic));
        Ok(())
    })
}

pub(super) fn delete_group(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let DeleteGroupRequest { group_name, clean_offset } = request.header()?;
    let group = group_name.parse::<GroupName>();
    after_success(link, request, answer, move |broker| {
        group
            .iter()
            .try_for_each(|group| group_configs::delete(&broker.groups, group, clean_offset))
    })
}

/// Passes a request on, and does `follow` if Apache has carried it out.
fn after_success(
    link: &Link,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
    follow: impl FnOnce(&UpstreamBroker) -> Result<(), Error> + Send + 'static,
) -> Handled {
    let (forwarded, broker) = (forward(&link.upstream, request)?, Arc::clone(&link.broker));
    later(answer, async move {
        let reply = forwarded.reply().await?;
        if reply.status() == ResponseCode::SUCCESS {
            follow(&broker)?;
        }
        relayed(reply)
    })
}
