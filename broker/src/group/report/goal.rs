//! The states of a group that a test can wait for.

use serde::{Deserialize, Serialize};

use super::status::{LaneStatus, Wait, status};
use crate::group::view::View;
use crate::model::Lane;

/// A state of a consumer group, or of one of its lanes, to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Goal {
    /// It has exactly this many members, and none of them is changing lanes.
    Members(usize),
    /// It has subscribed to something, and has committed every message that is meant for it.
    Drained,
}

pub(in crate::group) fn distance_from(
    view: View<'_>,
    goal: Goal,
    lane: Option<&Lane>,
) -> Option<String> {
    match goal {
        Goal::Members(wanted) => distance_from_members(view, wanted, lane),
        Goal::Drained => distance_from_drained(view, lane),
    }
}

fn distance_from_members(view: View<'_>, wanted: usize, lane: Option<&Lane>) -> Option<String> {
    let members = view.members.all().filter(|member| lane.is_none_or(|lane| member.lane == *lane));
    let clients: Vec<_> = members.map(|member| &member.client).collect();
    if clients.len() != wanted {
        return Some(format!("it has {}", clients.len()));
    }
    let changing = clients.into_iter().find(|client| view.callers.is_changing_lanes(client))?;
    Some(format!("client {changing} is still changing lanes"))
}

fn distance_from_drained(view: View<'_>, lane: Option<&Lane>) -> Option<String> {
    if view.is_broadcasting() {
        return Some("it broadcasts, so only its members know their offsets".to_owned());
    }
    let mut lanes = status(view).lanes;
    if let Some(lane) = lane {
        // The messages that a merge has yet to copy count as normal's.
        lanes.retain(|status| status.lane == *lane || (lane.is_normal() && is_merging(status)));
    }
    // A lane that has ended has no topics any more, and normal has taken over its lag.
    let has_ended = lane.is_some_and(|lane| view.routing.header.is_recent(lane));
    if !has_ended && lanes.iter().all(|status| status.topics.is_empty()) {
        return Some("no consumer of it has subscribed to anything".to_owned());
    }
    let lags: Vec<String> = lanes.iter().flat_map(describe_lags).collect();
    if lags.is_empty() && view.cx.log.was_cut_short() {
        return Some("its queues could not be read to their ends".to_owned());
    }
    (!lags.is_empty()).then(|| lags.join("; "))
}

fn is_merging(lane: &LaneStatus) -> bool {
    let mut topics = lane.topics.iter();
    topics.any(|topic| matches!(topic.waits_for, Some(Wait::Merge | Wait::Unlock { .. })))
}

fn describe_lags(LaneStatus { lane, topics, .. }: &LaneStatus) -> impl Iterator<Item = String> {
    topics.iter().filter(|status| status.lag > 0).map(move |status| {
        let lag = format!("lane {lane} has a lag of {} on topic {}", status.lag, status.topic);
        match &status.waits_for {
            Some(wait) => format!("{lag} and waits for {wait}"),
            None => lag,
        }
    })
}
