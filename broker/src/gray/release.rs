//! What operators have decided about one group's release, and which command may follow which.
//!
//! A release has two sides. *Stable* is the lane `normal`, and the *canary* is the release's lane.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Filters, PolicyError, Share, Weight};
use crate::model::{ClientId, GroupName, Lane, Timestamp};

/// The most changes of weight in one release. Each queue stores all of them.
const MAX_WEIGHT_CHANGES: u32 = 1000;
/// How many of a group's latest commands are kept.
const HISTORY_LENGTH: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReleaseState {
    Open,
    Aborted,
    Finished,
    /// Only the history is left, and the group has plain lanes.
    Cleared,
}

impl fmt::Display for ReleaseState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            ReleaseState::Open => "open",
            ReleaseState::Aborted => "aborted",
            ReleaseState::Finished => "finished",
            ReleaseState::Cleared => "cleared",
        })
    }
}

/// One command that changed a release.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ReleaseEvent {
    /// In wall time.
    #[serde(rename = "time_millis")]
    pub time: Timestamp,
    pub command: String,
    pub detail: String,
}

/// What `start` has been told, and what it has found out about stable.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub lane: Lane,
    pub weight: Weight,
    pub baseline: Filters,
    pub stable_clients: BTreeSet<ClientId>,
    pub orderly: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Release {
    /// Higher than that of the group's earlier releases.
    pub id: i64,
    pub state: ReleaseState,
    pub lane: Lane,
    /// What stable subscribed to at the start.
    pub baseline: Filters,
    /// What the canary subscribed to at the finish. It is empty before that.
    pub finished_with: Filters,
    /// Stable's members at the start. They are stable on any port.
    pub stable_clients: BTreeSet<ClientId>,
    /// The lanes of finished releases. Their members are stable too.
    pub stable_lanes: BTreeSet<Lane>,
    pub orderly: bool,
    pub first_weight: Weight,
    /// With `auto`, the weight from which each broker starts.
    pub weight: Share,
    pub auto: bool,
    pub weight_changes: u32,
    /// Oldest first. It includes the commands of the group's earlier releases.
    pub history: Vec<ReleaseEvent>,
}

impl Release {
    /// Opens a release. `earlier` is the group's last one, which has ended.
    pub(super) fn open(opening: Opening, earlier: Option<&Release>, at: Timestamp) -> Release {
        let Opening { lane, weight, baseline, stable_clients, orderly } = opening;
        let mut stable_lanes = earlier.map(|it| it.stable_lanes.clone()).unwrap_or_default();
        stable_lanes.remove(&lane);
        let detail = format!("lane {lane}, weight {weight}");
        let mut release = Release {
            id: earlier.map_or(at.0, |earlier| at.0.max(earlier.id.saturating_add(1))),
            state: ReleaseState::Open,
            lane,
            baseline,
            finished_with: Filters::default(),
            stable_clients,
            stable_lanes,
            orderly,
            first_weight: weight,
            weight: if let Weight::Fixed(share) = weight { share } else { Share::NONE },
            auto: weight == Weight::Auto,
            weight_changes: 0,
            history: earlier.map(|earlier| earlier.history.clone()).unwrap_or_default(),
        };
        release.record("start", detail, at);
        release
    }

    pub fn is_open(&self) -> bool {
        self.state == ReleaseState::Open
    }

    /// What stable subscribes to now.
    pub fn stable_filters(&self) -> &Filters {
        if self.state == ReleaseState::Finished { &self.finished_with } else { &self.baseline }
    }

    /// The weight that was last asked for.
    pub fn requested_weight(&self) -> Weight {
        if self.auto { Weight::Auto } else { Weight::Fixed(self.weight) }
    }

    /// Whether a client counts as stable, although it asks for `lane`.
    pub fn makes_stable(&self, client: Option<&ClientId>, lane: &Lane) -> bool {
        self.stable_lanes.contains(lane)
            || client.is_some_and(|client| self.stable_clients.contains(client))
    }

    /// Checks that a `start` of this open release only repeats the first one.
    pub fn check_repeated_start(
        &self,
        group: &GroupName,
        lane: Option<&Lane>,
        weight: Option<Weight>,
    ) -> Result<(), PolicyError> {
        let has_weight = |weight| [self.first_weight, self.requested_weight()].contains(&weight);
        if lane.is_none_or(|lane| *lane == self.lane) && weight.is_none_or(has_weight) {
            return Ok(());
        }
        let (lane, weight) = (self.lane.clone(), self.requested_weight());
        Err(PolicyError::ReleaseIsOpen { group: group.clone(), lane, weight })
    }

    /// Refuses `command` unless the release is open.
    pub fn check_is_open(
        &self,
        group: &GroupName,
        command: &'static str,
    ) -> Result<(), PolicyError> {
        match self.state {
            ReleaseState::Open => Ok(()),
            ReleaseState::Cleared => Err(PolicyError::NoRelease(group.clone())),
            state => Err(PolicyError::ReleaseHasEnded { group: group.clone(), state, command }),
        }
    }

    /// `in_force` is the highest weight that any broker has, which `auto` may have raised.
    pub(super) fn set_weight(
        &mut self,
        group: &GroupName,
        weight: Weight,
        in_force: Share,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        self.check_is_open(group, "given a weight")?;
        if weight == self.requested_weight() {
            return Ok(());
        }
        if self.weight_changes >= MAX_WEIGHT_CHANGES {
            let what = "changes of weight in one release";
            return Err(PolicyError::Limit { what, limit: MAX_WEIGHT_CHANGES as usize });
        }
        if let Weight::Fixed(share) = weight {
            let present = in_force.max(self.weight);
            if self.orderly && share < present {
                return Err(PolicyError::OrderlyWeight { group: group.clone(), present });
            }
            self.weight = share;
        }
        self.auto = weight == Weight::Auto;
        self.weight_changes += 1;
        self.record("weight", weight.to_string(), at);
        Ok(())
    }

    pub(super) fn abort(
        &mut self,
        group: &GroupName,
        detail: &str,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        if self.state != ReleaseState::Aborted {
            self.check_is_open(group, "aborted")?;
            self.end(ReleaseState::Aborted, "abort", detail, at);
        }
        Ok(())
    }

    pub(super) fn finish(
        &mut self,
        group: &GroupName,
        canary: &Filters,
        detail: &str,
        at: Timestamp,
    ) -> Result<(), PolicyError> {
        if self.state != ReleaseState::Finished {
            self.check_is_open(group, "finished")?;
            self.finished_with = canary.clone();
            self.stable_lanes.insert(self.lane.clone());
            self.end(ReleaseState::Finished, "finish", detail, at);
        }
        Ok(())
    }

    pub(super) fn clear(&mut self, group: &GroupName, at: Timestamp) -> Result<(), PolicyError> {
        match self.state {
            ReleaseState::Open => return Err(PolicyError::ClearWhileOpen(group.clone())),
            ReleaseState::Cleared => {}
            ReleaseState::Aborted | ReleaseState::Finished => {
                self.baseline = Filters::default();
                self.finished_with = Filters::default();
                self.stable_clients.clear();
                self.stable_lanes.clear();
                self.end(ReleaseState::Cleared, "clear", "", at);
            }
        }
        Ok(())
    }

    fn end(&mut self, state: ReleaseState, command: &str, detail: &str, at: Timestamp) {
        self.state = state;
        self.weight = Share::NONE;
        self.auto = false;
        self.record(command, detail.to_owned(), at);
    }

    fn record(&mut self, command: &str, detail: String, time: Timestamp) {
        self.history.push(ReleaseEvent { time, command: command.to_owned(), detail });
        self.history.drain(..self.history.len().saturating_sub(HISTORY_LENGTH));
    }
}
