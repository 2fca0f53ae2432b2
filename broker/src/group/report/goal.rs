//! The states of a group that a test can wait for.

use serde::{Deserialize, Serialize};

use super::{LaneStatus, Wait};
use crate::group::passage::{Passage, Passenger};
use crate::group::{Context, Group, LogError};
use crate::model::Lane;

/// A state of a consumer group, or of one of its lanes, to wait for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Goal {
    /// It has exactly this many members, and none of them is changing lanes.
    Members(usize),
    /// It has subscribed to something, and has committed every message that it is owed.
    Drained,
}

impl Group {
    /// What still keeps `lane`, or else the whole group, from `goal`.
    pub fn short_of(
        &self,
        goal: Goal,
        lane: Option<&Lane>,
        cx: &Context<'_>,
    ) -> Result<Option<String>, LogError> {
        match goal {
            Goal::Members(wanted) => Ok(self.short_of_members(wanted, lane)),
            Goal::Drained => self.short_of_drained(lane, cx),
        }
    }

    fn short_of_members(&self, wanted: usize, lane: Option<&Lane>) -> Option<String> {
        let members =
            self.roster.members().filter(|member| lane.is_none_or(|lane| member.lane == *lane));
        let clients: Vec<_> = members.map(|member| &member.client).collect();
        if clients.len() != wanted {
            return Some(format!("it has {}", clients.len()));
        }
        let changing = clients.into_iter().find(|&client| {
            self.passages.get(&Passenger::Client(client.clone())).is_some_and(Passage::is_sidelined)
        });
        changing.map(|client| format!("client {client} is still changing lanes"))
    }

    fn short_of_drained(
        &self,
        lane: Option<&Lane>,
        cx: &Context<'_>,
    ) -> Result<Option<String>, LogError> {
        if self.ledger.broadcasting {
            return Ok(Some("it broadcasts, so only its members know their offsets".to_owned()));
        }
        let mut lanes = self.status(cx)?.lanes;
        // What an ended lane has yet to hand over is normal's already.
        let is_merging = |status: &LaneStatus| {
            status
                .topics
                .iter()
                .any(|topic| matches!(topic.waits_for, Some(Wait::Merge | Wait::Unlock { .. })))
        };
        lanes.retain(|status| {
            lane.is_none_or(|lane| status.lane == *lane || lane.is_normal() && is_merging(status))
        });
        // A lane that has ended has no topics any more, and has handed over all that it was owed.
        let has_ended = lane.is_some_and(|lane| self.ledger.recent_lanes.contains(lane));
        if !has_ended && lanes.iter().all(|status| status.topics.is_empty()) {
            return Ok(Some("no consumer of it has subscribed to anything".to_owned()));
        }
        let backlogs: Vec<String> = lanes.iter().flat_map(backlogs).collect();
        Ok((!backlogs.is_empty()).then(|| backlogs.join("; ")))
    }
}

fn backlogs(LaneStatus { lane, topics, .. }: &LaneStatus) -> impl Iterator<Item = String> {
    topics.iter().filter(|status| status.owed > 0).map(move |status| {
        let wait = status.waits_for.as_ref().map(|wait| format!(" and waits for {wait}"));
        format!(
            "lane {lane} is owed {} on topic {}{}",
            status.owed,
            status.topic,
            wait.unwrap_or_default()
        )
    })
}
