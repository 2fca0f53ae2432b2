//! The checks and counts for the end of a plain lane: a promotion, a rollback, or forgetting a topic.

use serde::{Deserialize, Serialize};

use super::error::GroupError;
use super::members::Member;
use super::view::View;
use crate::filter::Filter;
use crate::gray::{Difference, Filters, PolicyError, side_lane};
use crate::model::{ClientId, Lane, QueueKey, QueueOffset, TopicName};

/// A promotion that may go ahead once the lane has drained.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Promotion {
    pub lane: Lane,
    pub clients: Vec<ClientId>,
    /// How the lane's subscriptions differ from normal's, which they are about to replace.
    pub differences: Vec<Difference>,
    /// Each claimed queue's end when the promotion was asked for. Later messages do not delay it.
    ends: Vec<(QueueKey, QueueOffset)>,
}

impl Promotion {
    /// The topics that the lane has claimed, once for each queue.
    pub fn topics(&self) -> impl Iterator<Item = &TopicName> {
        self.ends.iter().map(|(queue, _)| &queue.topic)
    }
}

/// Messages of a rolled-back lane that normal does not subscribe to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Skipped {
    pub topic: TopicName,
    pub messages: u64,
    /// Normal's filter; absent if normal does not read the topic at all.
    pub normal_filter: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct RollbackReport {
    /// How many messages the lane had not consumed.
    pub handed_over: u64,
    /// The part of them that normal will not consume.
    pub skipped: Vec<Skipped>,
}

fn check_known(view: View<'_>, lane: &Lane) -> Result<(), GroupError> {
    side_lane(lane)?;
    view.cx.policy.check_is_plain(&view.routing.group, lane)?;
    if view.routing.header.is_recent(lane) || view.live_lanes().contains(lane) {
        return Ok(());
    }
    Err(GroupError::UnknownLane { group: view.routing.group.clone(), lane: lane.clone() })
}

fn claimed_queues<'a>(view: View<'a>, lane: &'a Lane) -> impl Iterator<Item = QueueKey> {
    let claims = view.routing.claims.of_lane(lane);
    claims.flat_map(|(topic, claim)| (0..claim.queues).map(|id| QueueKey::new(topic, id)))
}

pub(super) fn plan_promotion(
    view: View<'_>,
    lane: &Lane,
    client: Option<&ClientId>,
    force: bool,
) -> Result<Promotion, GroupError> {
    check_known(view, lane)?;
    let chosen: Vec<&Member> = view
        .members
        .of_lane(lane)
        .filter(|member| client.is_none_or(|client| member.client == *client))
        .collect();
    if let Some(client) = client
        && chosen.is_empty()
    {
        return Err(GroupError::NotAMember { client: client.clone(), lane: lane.clone() });
    }
    if !force {
        check_fit_with_normal(view, lane, &chosen)?;
    }
    let mut clients: Vec<ClientId> = chosen.iter().map(|member| member.client.clone()).collect();
    clients.sort();
    clients.dedup();
    let ends = claimed_queues(view, lane).map(|queue| {
        let end = view.cx.log.bounds(&queue).end;
        (queue, end)
    });
    Ok(Promotion {
        lane: lane.clone(),
        clients,
        differences: view.differences_from_normal(lane),
        ends: ends.collect(),
    })
}

/// Refuses to promote members that have a normal member's id, or other subscriptions than it.
fn check_fit_with_normal(
    view: View<'_>,
    lane: &Lane,
    promoted: &[&Member],
) -> Result<(), GroupError> {
    let mut joining: Vec<Filters> =
        promoted.iter().map(|member| member.consumer.filters()).collect();
    if joining.is_empty() && view.routing.claims.of_lane(lane).next().is_some() {
        joining.push(view.filters_of(lane));
    }
    for normal in view.members.of_lane(&Lane::NORMAL) {
        let client = normal.client.clone();
        if promoted.iter().any(|member| member.client == client) {
            return Err(GroupError::SameId(client));
        }
        let present = normal.consumer.filters();
        if let Some(new) = joining.iter().find(|new| **new != present) {
            let differences = present.differences(new);
            return Err(GroupError::SubscriptionsDiffer {
                client,
                lane: lane.clone(),
                differences,
            });
        }
    }
    Ok(())
}

pub(super) fn left_to_drain(view: View<'_>, promotion: &Promotion) -> u64 {
    let queues = promotion.ends.iter();
    let lags = queues.map(|(queue, end)| view.unconsumed(&promotion.lane, queue, *end).count());
    // A count that is too low must not pass for a drained lane.
    (lags.sum::<usize>() as u64).max(view.cx.log.was_cut_short().into())
}

pub(super) fn check_rollback(view: View<'_>, lane: &Lane) -> Result<(), GroupError> {
    check_known(view, lane)?;
    let clients: Vec<ClientId> =
        view.members.of_lane(lane).map(|member| member.client.clone()).collect();
    if !clients.is_empty() {
        return Err(GroupError::HasMembers { lane: lane.clone(), clients });
    }
    if view.is_strict(lane) {
        return Err(
            PolicyError::Strict { group: view.routing.group.clone(), lane: lane.clone() }.into()
        );
    }
    if view.cx.can_save { Ok(()) } else { Err(GroupError::CannotSave) }
}

pub(super) fn plan_rollback(view: View<'_>, lane: &Lane) -> Result<RollbackReport, GroupError> {
    check_rollback(view, lane)?;
    let View { routing, members, cx, .. } = view;
    let mut report = RollbackReport::default();
    for (topic, _) in routing.claims.of_lane(lane) {
        let is_read = !routing.normal_ignores(members, topic);
        let normal_filter = is_read.then(|| routing.filter_of(members, &Lane::NORMAL, topic));
        let mut skipped = 0;
        for entry in view.unconsumed_in_topic(lane, topic) {
            let is_taken = normal_filter
                .as_ref()
                .is_some_and(|filter| filter.takes_all() || cx.log.matches(&entry, filter));
            report.handed_over += 1;
            skipped += u64::from(!is_taken);
        }
        if skipped > 0 {
            let normal_filter = normal_filter.as_ref().map(Filter::to_string);
            report.skipped.push(Skipped { topic: topic.clone(), messages: skipped, normal_filter });
        }
    }
    Ok(report)
}

/// The queues on which a rollback of `lane` removes normal's pinned offset.
///
/// A topic that only the rolled-back build read should not show a growing lag for ever. But a
/// normal member that has yet to start needs the pin, or it might start after the copies.
pub(super) fn unused_pins(view: View<'_>, lane: &Lane, handed_over: u64) -> Vec<QueueKey> {
    let View { routing, members, .. } = view;
    let nobody_needs_pins = handed_over == 0 && !members.has_members(&Lane::NORMAL);
    let is_unused = |topic: &TopicName| {
        let is_only_claim = routing.claims.on_topic(topic).count() == 1;
        is_only_claim && (nobody_needs_pins || routing.normal_ignores(members, topic))
    };
    claimed_queues(view, lane).filter(|queue| is_unused(&queue.topic)).collect()
}

/// Refuses to forget a topic that some lane subscribes to, claims or is merging.
pub(super) fn check_abandon(view: View<'_>, topic: &TopicName) -> Result<(), GroupError> {
    let View { routing, members, cx, .. } = view;
    let subscribers = members.all().filter(|it| !it.lane.is_paused() && it.filter(topic).is_some());
    let mut lanes = subscribers
        .map(|member| &member.lane)
        .chain(routing.claims.on_topic(topic).map(|(lane, _)| lane))
        .chain(routing.offsets.on_topic(topic).flat_map(|(_, row)| row.open.keys()));
    match lanes.next() {
        Some(lane) => Err(GroupError::StillRead {
            group: routing.group.clone(),
            lane: lane.clone(),
            topic: topic.clone(),
        }),
        None if cx.can_save => Ok(()),
        None => Err(GroupError::CannotSave),
    }
}

pub(super) fn plan_abandon(view: View<'_>, topic: &TopicName) -> Result<u64, GroupError> {
    check_abandon(view, topic)?;
    if !view.routing.offsets.has_topic(topic) {
        return Ok(0);
    }
    Ok(view.unconsumed_in_topic(&Lane::NORMAL, topic).count() as u64)
}
