//! A consumer reports that it has failed a message: whose failure that is, and what may follow.

use graymq_commitlog::{Entry, properties};

use super::context::Context;
use super::release::{Outcomes, StoredRelease, Watch};
use super::routing::Routing;
use crate::gray::ReleaseState;
use crate::model::{Lane, QueueKey, property};

/// A message that a consumer has failed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failure<'a> {
    /// The queue that it was served from.
    pub queue: &'a QueueKey,
    pub properties: &'a str,
    /// The consumer has no retries left for it.
    pub gives_up: bool,
}

/// What the broker stores for a failed message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AfterFailure {
    Retry,
    /// The canary has given up on a message that stable subscribes to.
    RetryForStable,
    DeadLetter,
}

/// The lane that was served a stored message. The request that reports its failure may come on a
/// connection that does not show a lane.
pub(super) fn lane_served(
    routing: &Routing,
    queue: &QueueKey,
    entry: &Entry,
    cx: &Context<'_>,
) -> Lane {
    routing.range_with(queue, entry, cx).map_or(Lane::NORMAL, |(lane, _)| lane.clone())
}

/// The release whose canary `lane` is. After a finish, the canary is stable. After an abort, it may
/// still report what it had fetched.
fn release_of_canary<'a>(routing: &'a Routing, lane: &Lane) -> Option<&'a StoredRelease> {
    let release = routing.header.release().filter(|it| it.state != ReleaseState::Finished);
    release.filter(|release| *lane == release.lane || lane.is_paused())
}

/// Whether `lane` is a canary, and stable subscribes to this message of `queue`.
pub(super) fn is_for_stable(
    routing: &Routing,
    lane: &Lane,
    queue: &QueueKey,
    properties: &str,
) -> bool {
    let Some(release) = release_of_canary(routing, lane) else { return false };
    let popped = routing.group.popped_topic(&queue.topic);
    let first_topic = match &popped {
        Some(topic) => topic.as_str(),
        None => properties::get(properties, property::RETRY_TOPIC).unwrap_or(queue.topic.as_str()),
    };
    release.stable.take(first_topic, properties)
}

/// Counts a failure of `lane`, and decides what follows it.
pub(super) fn decide(
    routing: &Routing,
    watch: &mut Watch,
    lane: &Lane,
    Failure { queue, properties, gives_up }: Failure<'_>,
) -> AfterFailure {
    let after = match gives_up {
        false => AfterFailure::Retry,
        true if is_for_stable(routing, lane, queue, properties) => AfterFailure::RetryForStable,
        true => AfterFailure::DeadLetter,
    };
    let outcomes = Outcomes {
        failed: 1,
        dead_letters: (after == AfterFailure::DeadLetter).into(),
        handed_over: (after == AfterFailure::RetryForStable).into(),
    };
    let lane = release_of_canary(routing, lane).map_or(lane, |release| &release.lane);
    if !lane.is_paused() {
        watch.note(lane, queue, outcomes, routing);
    }
    after
}
