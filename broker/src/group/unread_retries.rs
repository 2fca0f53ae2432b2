//! Retries that lie where normal's members do not look.
//!
//! Consumers that pull read the group's retry topic. Those that pop read one for each topic. So a
//! canary or an earlier build of the other kind leaves retries that nobody would read. The broker
//! copies each of them to the topic that it came from, which both kinds read.

use graymq_commitlog::{Entry, properties};

use super::effects::Effects;
use super::members::{ConsumeType, Member};
use super::routing::Routing;
use super::view::View;
use crate::filter::Filter;
use crate::model::{Lane, QueueKey, QueueOffset, TopicName, property};

/// How many offsets one step looks at, since the group serves nobody meanwhile.
const STEP_ENTRIES: u64 = 256;

/// The next retries of one queue.
pub(crate) struct UnreadRetries {
    /// Each retry, with the queue that is to get its copy.
    pub messages: Vec<(Entry, QueueKey)>,
    pub read_until: QueueOffset,
}

/// Whether `topic` is a retry topic of the other kind of consumer than `member` is.
pub(super) fn needs_copies(view: View<'_>, member: &Member, topic: &TopicName) -> bool {
    let group = &view.routing.group;
    if !group.retries_through(topic) || member.filter(topic).is_some() {
        return false;
    }
    let pops = member.consumer.consume_type == ConsumeType::Pop;
    let Some(popped) = group.popped_topic(topic) else { return pops };
    // A remoting client's heartbeat does not say whether it is going to pull or to pop.
    let is_pulled = |queue| view.routing.offsets.is_pulled(&Lane::NORMAL, &queue);
    !pops && member.filter(&popped).is_some() && view.cx.queues(&popped).any(is_pulled)
}

/// A pull may be the first sign that nobody reads the POP retries of its topic.
pub(super) fn note_pull(
    routing: &mut Routing,
    lane: &Lane,
    queue: &QueueKey,
    effects: &mut Effects,
) {
    if lane.is_normal()
        && routing.offsets.note_pulled(lane, queue, true)
        && routing.group.pop_retry_topic(&queue.topic).is_ok_and(|it| routing.has_topic(&it))
    {
        effects.deadline.at_once();
    }
}

/// No request follows a retry that nobody reads, so its arrival has to ask for the tick.
pub(super) fn is_copied_on_arrival(view: View<'_>, topic: &TopicName) -> bool {
    view.members.of_lane(&Lane::NORMAL).next().is_some_and(|it| needs_copies(view, it, topic))
}

/// The queues that have such retries now.
pub(super) fn queues(view: View<'_>) -> Vec<QueueKey> {
    let View { members, routing, cx, .. } = view;
    if !cx.can_save || view.is_broadcasting() || !members.has_members(&Lane::NORMAL) {
        return Vec::new();
    }
    let of_pulls = routing.group.retry_topic();
    let known = routing.offsets.iter().map(|(queue, _)| queue);
    let of_pops = known.filter(|queue| queue.topic.is_retry() && queue.topic != of_pulls).cloned();
    let is_unread = |queue: &QueueKey| {
        let leases = routing.offsets.inflight(&Lane::NORMAL, queue);
        !routing.offsets.uncommitted(&Lane::NORMAL, queue, cx.log).is_empty()
            && leases.is_none_or(|inflight| inflight.due().is_none())
            && members.of_lane(&Lane::NORMAL).all(|it| needs_copies(view, it, &queue.topic))
    };
    cx.queues(&of_pulls).chain(of_pops).filter(is_unread).collect()
}

/// A retry whose topic has been deleted is left out.
pub(super) fn next_step(view: View<'_>, queue: &QueueKey) -> UnreadRetries {
    let View { routing, cx, .. } = view;
    let offsets = routing.offsets.uncommitted(&Lane::NORMAL, queue, cx.log);
    let read_until = offsets.end.min(QueueOffset(offsets.start.0 + STEP_ENTRIES));
    let cursor = routing.offsets.cursor(&Lane::NORMAL, queue);
    let filter = routing.lane_filter(&Lane::NORMAL, queue, offsets.start, Filter::default(), cx);
    let served = filter.map(|filter| filter.served(cx.log, queue, offsets.start..read_until));
    let with_destination = |entry: Entry| {
        let topic =
            routing.group.popped_topic(&queue.topic).or_else(|| named_topic(view, &entry))?;
        (cx.log.queue_count(&topic) > 0).then(|| (entry, QueueKey::new(&topic, 0)))
    };
    let messages = (served.into_iter().flatten())
        .filter(|entry| !cursor.is_some_and(|cursor| cursor.has_finished(entry.offset)))
        .filter_map(with_destination);
    UnreadRetries { messages: messages.collect(), read_until }
}

/// The topic that a pulling consumer's retry came from.
fn named_topic(view: View<'_>, retry: &Entry) -> Option<TopicName> {
    let mut topic: Option<TopicName> = None;
    view.cx.log.test(retry, &mut |content| {
        let name = properties::get(content.properties, property::RETRY_TOPIC);
        topic = name.and_then(|name| name.parse().ok());
        true
    });
    topic.filter(|topic| !topic.is_retry())
}
