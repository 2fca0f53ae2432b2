//! A group's offsets. They are Apache's, unless the queue has lanes.

use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::messages::{CommitOffsetRequest, OffsetReply, QueryOffsetRequest};
use graymq_remoting::{Command, Reply};
use tokio::time::{Instant, timeout_at};

use super::link::Link;
use super::pipe::{finish, forward, later, pass, relayed};
use crate::admission::Operation;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::decode;
use crate::front::remoting::failure::unsigned;
use crate::model::{QueueKey, QueueOffset};

/// How long a query waits for a claim to be split. After that the lane is told normal's offset, which
/// is never past the start of its range.
const SPLIT_WAIT: Duration = Duration::from_secs(2);

pub(super) fn query_offset(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let QueryOffsetRequest { consumer_group: group, topic, queue_id, .. } = request.header()?;
    let (handle, caller) =
        link.enter(&link.sender(request)?, group, Operation::Consume { group, topic })?;
    let queue = QueueKey { topic: topic.parse()?, id: queue_id.cast_unsigned() };
    let (link, request) = (Arc::clone(link), request.clone().into_owned());
    later(answer, async move {
        let (groups, deadline) = (&link.broker.groups, Instant::now() + SPLIT_WAIT);
        while let Some(change) = groups
            .relay(&handle, |relay| relay.waits_for_split(&queue).then(|| handle.next_change()))
        {
            link.broker.want_facts(&handle.name);
            if timeout_at(deadline, change).await.is_err() {
                break;
            }
        }
        let stored =
            groups.update(&handle, |group, cx| Ok(group.relay(cx).offset(&caller, &queue)))?;
        match stored.confirmed().await? {
            Some(offset) => finish(move |answer| {
                answer.send(Reply::success().fields(OffsetReply { offset: offset.0.cast_signed() }))
            }),
            None => relayed(forward(&link.upstream, &request)?.reply().await?),
        }
    })
}

pub(super) fn commit_offset(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let CommitOffsetRequest { consumer_group: group, topic, queue_id, commit_offset } =
        request.header()?;
    let (handle, caller) =
        link.enter(&link.sender(request)?, group, Operation::Consume { group, topic })?;
    let queue = QueueKey { topic: topic.parse()?, id: unsigned("queueId", queue_id)? };
    let offset = QueueOffset(unsigned("commitOffset", commit_offset)?);
    let committer = decode::committer(request, &link.session, &link.has_read);
    let committed = link.broker.groups.update(&handle, |group, cx| {
        Ok(group.relay(cx).commit(&caller, committer, &queue, offset))
    })?;
    match committed.split() {
        (true, _) => pass(&link.upstream, request, answer),
        (false, saved) => answer.done_when_confirmed(saved),
    }
}
