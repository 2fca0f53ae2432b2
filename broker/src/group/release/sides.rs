//! Which lane a consumer is in while its group has a release, or why it is paused.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::StoredRelease;
use crate::gray::{DeclaredLane, Difference, Release, ReleaseState};
use crate::group::context::Context;
use crate::group::error::list;
use crate::group::members::{Consumer, Member};
use crate::group::routing::Routing;
use crate::model::{ClientId, GroupName, Lane};

/// Why a member gets no queues and no messages.
#[derive(Clone, Debug)]
pub(in crate::group) enum Pause {
    Aborted,
    Broadcasts,
    /// How its filter differs from the one that the first canary member has fixed.
    SecondCanary(Difference),
    /// How it differs from the build that was finished, and whether that build has replaced it.
    OtherBuild {
        differences: Vec<Difference>,
        replaced: bool,
    },
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Pause::Aborted => write!(f, "it is the canary of an aborted release"),
            Pause::Broadcasts => write!(f, "it broadcasts, and the group does not"),
            Pause::SecondCanary(difference) => {
                write!(f, "compared with the canary's first member, it {difference}")
            }
            Pause::OtherBuild { differences, .. } => {
                write!(f, "compared with the released build, it {}", list(differences))
            }
        }
    }
}

impl Pause {
    pub fn advice(&self, group: &GroupName) -> String {
        match self {
            Pause::Aborted => {
                format!("stop it; `graymq release start {group}` lets the next canary in")
            }
            Pause::Broadcasts => "stop it, and give it the clustering message model".to_owned(),
            Pause::SecondCanary(_) => format!(
                "stop it; to try its filter, run `graymq release abort {group}` and start another release"
            ),
            Pause::OtherBuild { .. } => format!(
                "stop it; to release this build, run `graymq release start {group}` and it becomes the canary"
            ),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct PausedMember {
    pub client_id: ClientId,
    pub reason: String,
    /// It subscribes as stable did before the finish.
    #[serde(default)]
    pub replaced: bool,
}

/// All that decides a consumer's lane.
#[derive(Clone, Copy)]
pub(in crate::group) struct Candidate<'a> {
    pub client: Option<&'a ClientId>,
    pub declared: &'a DeclaredLane,
    /// Absent if it has sent no heartbeat.
    pub consumer: Option<&'a Consumer>,
}

impl<'a> From<&'a Member> for Candidate<'a> {
    fn from(member: &'a Member) -> Candidate<'a> {
        let Member { client, declared, consumer, .. } = member;
        Candidate { client: Some(client), declared, consumer: Some(consumer) }
    }
}

/// The lane that the policy gives a consumer. A paused one gets [`Lane::paused`].
pub(in crate::group) fn lane_of(
    routing: &Routing,
    candidate: Candidate<'_>,
    cx: &Context<'_>,
) -> Lane {
    place(routing, candidate, cx).unwrap_or_else(|_| Lane::paused())
}

pub(in crate::group) fn place(
    routing: &Routing,
    Candidate { client, declared, consumer }: Candidate<'_>,
    cx: &Context<'_>,
) -> Result<Lane, Pause> {
    let group = &routing.group;
    let Some(release) = cx.policy.releases().in_force(group) else {
        return Ok(cx.policy.lane_of(client, group.as_str(), declared));
    };
    // The switch ends no pause, so the canary's lane counts even while it is off.
    let mut lane = cx.policy.lane_if_switched_on(client, group.as_str(), declared);
    if release.makes_stable(client, &lane) || (lane != release.lane && !cx.policy.is_switched_on())
    {
        lane = Lane::NORMAL;
    }
    if !lane.is_normal() && lane != release.lane {
        return Ok(lane);
    }
    let stored = routing.header.release().filter(|stored| stored.id == release.id);
    place_on_side(release, stored, lane, consumer.unwrap_or(&Consumer::default()))
}

/// `lane` is normal or the release's.
fn place_on_side(
    release: &Release,
    stored: Option<&StoredRelease>,
    lane: Lane,
    consumer: &Consumer,
) -> Result<Lane, Pause> {
    let filters = consumer.filters();
    if release.state == ReleaseState::Finished {
        let is_free = filters.is_empty() || stored.is_some_and(|stored| stored.pauses_ended);
        let differences = release.finished_with.differences(&filters);
        if is_free || differences.is_empty() {
            return Ok(lane);
        }
        let replaced = release.baseline.differences(&filters).is_empty();
        return Err(Pause::OtherBuild { differences, replaced });
    }
    let is_new = |difference: &Difference| !matches!(difference, Difference::Dropped { .. });
    let is_canary = !lane.is_normal() || release.baseline.differences(&filters).iter().any(is_new);
    match (release.is_open(), is_canary) {
        (false, true) => Err(Pause::Aborted),
        (true, _) if consumer.broadcasting => Err(Pause::Broadcasts),
        (_, false) => Ok(Lane::NORMAL),
        (true, true) => {
            let mut differences = stored.into_iter().flat_map(|it| it.canary.differences(&filters));
            match differences.find(|difference| matches!(difference, Difference::Changed { .. })) {
                Some(difference) => Err(Pause::SecondCanary(difference)),
                None => Ok(release.lane.clone()),
            }
        }
    }
}
