//! Making a group's stored state follow its release, and what time changes in a release.

use std::sync::Arc;

use super::{Sharing, StoredRelease, Watch};
use crate::filter::Filter;
use crate::gray::{Release, ReleaseState, Share};
use crate::group::context::Context;
use crate::group::effects::Deadline;
use crate::group::members::Members;
use crate::group::routing::Routing;
use crate::model::{Lane, QueueKey, Timestamp, TopicName};

/// Whether the group has yet to take the latest change of its release.
pub(in crate::group) fn is_behind(routing: &Routing, cx: &Context<'_>) -> bool {
    match (routing.header.release(), cx.policy.releases().in_force(&routing.group)) {
        (Some(stored), Some(release)) => !stored.is_up_to_date_with(release),
        (stored, release) => stored.is_some() != release.is_some(),
    }
}

/// Takes the policy's release. A broker that was down may have missed any number of commands.
pub(in crate::group) fn follow_policy(routing: &mut Routing, watch: &mut Watch, cx: &Context<'_>) {
    let release = cx.policy.releases().in_force(&routing.group);
    let old = routing.header.release().cloned();
    let is_replaced = |old: &&StoredRelease| release.is_none_or(|release| release.id != old.id);
    if let Some(old) = old.as_ref().filter(|old| old.is_open()).filter(is_replaced) {
        end_claims(routing, &old.lane, release, cx);
    }
    if let Some(ended) = release.filter(|release| !release.is_open()) {
        end_claims(routing, &ended.lane, release, cx);
    }
    let new = release.map(|release| StoredRelease::of(release, old.as_ref()));
    watch.follow(old.as_ref(), new.as_ref(), cx);
    routing.header.set_release(new);
    divide_all(routing, cx);
}

/// Ends the canary's claims, so that its backlog is merged. Stable loses the offsets that it was
/// given on topics which it does not read, since they would show a lag that grows for ever.
fn end_claims(routing: &mut Routing, lane: &Lane, release: Option<&Release>, cx: &Context<'_>) {
    let is_unread = |topic: &&TopicName| {
        !topic.is_retry()
            && release.is_some_and(|it| it.stable_filters().get(topic.as_str()).is_none())
            && routing.claims.on_topic(topic).count() == 1
    };
    let unread = routing.claims.of_lane(lane).map(|(topic, _)| topic).filter(is_unread);
    for queue in unread.flat_map(|topic| cx.queues(topic)).collect::<Vec<_>>() {
        routing.offsets.unpin(&queue);
    }
    routing.end_claims(|ended| ended == lane);
}

/// Whether [`fix_filter`] would make a change, which must be saved at once.
pub(in crate::group) fn would_fix_filter(
    routing: &Routing,
    lane: &Lane,
    topic: &TopicName,
) -> bool {
    let release = routing.header.open_release().filter(|release| release.lane == *lane);
    !topic.is_retry() && release.is_some_and(|it| it.canary.get(topic.as_str()).is_none())
}

/// Fixes the canary's filter for `topic`, if `lane` is the canary and has none yet.
pub(in crate::group) fn fix_filter(
    routing: &mut Routing,
    lane: &Lane,
    topic: &TopicName,
    filter: &Filter,
    cx: &Context<'_>,
) {
    if would_fix_filter(routing, lane, topic) {
        routing.header.change_release(|release| release.canary.insert(topic, filter));
        if routing.claims.has(lane, topic) {
            cx.queues(topic).for_each(|queue| divide(routing, &queue, Opened::Earlier, cx));
        }
    }
}

/// Whether `lane` must not claim `topic` until its last range there has been merged. A range can
/// serve only one release, and only a whole merge keeps its keys in order.
pub(in crate::group) fn waits_for_merge(routing: &Routing, lane: &Lane, topic: &TopicName) -> bool {
    if routing.consumes(lane, topic) {
        return false;
    }
    let is_canary = routing.header.open_release().is_some_and(|release| release.lane == *lane);
    let mut ranges = routing.offsets.on_topic(topic).filter_map(|(_, row)| row.open.get(lane));
    ranges.any(|range| is_canary || range.sharing.is_some())
}

/// Whether stable must not read `queue` yet. The queue is newer than the canary's claim, and is not
/// split while saving fails. Stable would skip the messages that only the canary subscribes to.
pub(in crate::group) fn waits_for_split(routing: &Routing, lane: &Lane, queue: &QueueKey) -> bool {
    routing.header.open_release().filter(|_| lane.is_normal()).is_some_and(|release| {
        let mut claims = routing.claims.on_topic(&queue.topic);
        claims.any(|(lane, claim)| *lane == release.lane && claim.queues <= queue.id)
    })
}

/// When the canary's range on a queue was opened.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::group) enum Opened {
    /// Neither side has read any of it.
    JustNow,
    Earlier,
}

/// Gives the canary's range on `queue` the present weight, from the queue's end on.
pub(in crate::group) fn divide(
    routing: &mut Routing,
    queue: &QueueKey,
    opened: Opened,
    cx: &Context<'_>,
) {
    let Some(release) = routing.header.open_release() else { return };
    let Some(range) = routing.offsets.open_range(&release.lane, queue) else { return };
    let division = release.division(&routing.group, queue);
    let mut sharing =
        range.sharing.as_deref().cloned().unwrap_or_else(|| Sharing::new(division.clone()));
    sharing.division = division;
    if opened == Opened::JustNow {
        // The canary gets the backlog that is only for it, and none of stable's.
        sharing.step(range.start, Share::NONE);
    }
    sharing.step(cx.log.bounds(queue).end.max(range.start), release.weight);
    if range.sharing.as_deref() != Some(&sharing) {
        routing.offsets.share(&release.lane.clone(), queue, Arc::new(sharing));
    }
}

/// The same for every queue that the canary claims.
pub(in crate::group) fn divide_all(routing: &mut Routing, cx: &Context<'_>) {
    let Some(release) = routing.header.open_release() else { return };
    let topics = routing.claims.of_lane(&release.lane).map(|(topic, _)| topic);
    for queue in topics.flat_map(|topic| cx.queues(topic)).collect::<Vec<_>>() {
        divide(routing, &queue, Opened::Earlier, cx);
    }
}

/// With `auto`, raises the weight to the part of the members that the canary has had for a whole
/// grace period.
pub(in crate::group) fn raise_weight(routing: &mut Routing, watch: &mut Watch, cx: &Context<'_>) {
    if let Some(weight) = watch.take_steady_share(cx) {
        routing.header.change_release(|release| release.weight = release.weight.max(weight));
        divide_all(routing, cx);
    }
}

/// Ends the pauses of a finished release, if its build has gone and another one waits. Returns
/// whether it did.
pub(in crate::group) fn end_pauses(
    routing: &mut Routing,
    members: &Members,
    watch: &Watch,
    cx: &Context<'_>,
) -> bool {
    let is_due = pauses_end(routing, members, watch, cx).is_some_and(|end| end <= cx.now.movable);
    if is_due {
        routing.header.change_release(|release| release.pauses_ended = true);
    }
    is_due
}

fn pauses_end(
    routing: &Routing,
    members: &Members,
    watch: &Watch,
    cx: &Context<'_>,
) -> Option<Timestamp> {
    let release = routing.header.release()?;
    let is_finished = release.state == ReleaseState::Finished;
    let has_pauses = !release.pauses_ended && members.has_members(&Lane::paused());
    watch.absence_ends_grace(cx).filter(|_| is_finished && has_pauses)
}

/// Adds the times at which [`raise_weight`] and [`end_pauses`] have something to do.
pub(in crate::group) fn add_deadlines(
    routing: &Routing,
    members: &Members,
    watch: &Watch,
    deadline: &mut Deadline,
    cx: &Context<'_>,
) {
    if is_behind(routing, cx) {
        deadline.at_once();
    }
    for time in
        [watch.next_raise(cx), pauses_end(routing, members, watch, cx)].into_iter().flatten()
    {
        deadline.by_movable(time);
    }
}
