//! A release as one group on one broker has taken it. It is saved together with the group's ranges,
//! so the two always agree.

use serde::{Deserialize, Serialize};

use super::sharing::Division;
use crate::gray::{Filters, Release, ReleaseState, Share};
use crate::model::{GroupName, Lane, QueueKey};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::group) struct StoredRelease {
    pub id: i64,
    pub state: ReleaseState,
    pub lane: Lane,
    pub orderly: bool,
    pub stable: Filters,
    /// For each topic, the filter of the first canary member that subscribed to it.
    pub canary: Filters,
    /// The weight in force on this broker.
    pub weight: Share,
    pub weight_changes: u32,
    /// After a finish: the new build has gone, so members with other subscriptions may consume.
    pub pauses_ended: bool,
}

impl StoredRelease {
    /// `earlier` is what the group has stored so far.
    pub fn of(release: &Release, earlier: Option<&StoredRelease>) -> StoredRelease {
        let earlier = earlier.filter(|earlier| earlier.id == release.id);
        let never_falls = release.is_open() && (release.auto || release.orderly);
        let lowest = earlier.filter(|_| never_falls).map(|earlier| earlier.weight);
        StoredRelease {
            id: release.id,
            state: release.state,
            lane: release.lane.clone(),
            orderly: release.orderly,
            stable: release.stable_filters().clone(),
            canary: earlier.map(|earlier| earlier.canary.clone()).unwrap_or_default(),
            weight: release.weight.max(lowest.unwrap_or_default()),
            weight_changes: release.weight_changes,
            pauses_ended: false,
        }
    }

    pub fn is_up_to_date_with(&self, release: &Release) -> bool {
        (self.id, self.state, self.weight_changes)
            == (release.id, release.state, release.weight_changes)
    }

    pub fn is_open(&self) -> bool {
        self.state == ReleaseState::Open
    }

    /// The only filters that `lane` may use; `None` if the release leaves that lane free.
    pub fn fixed_filters(&self, lane: &Lane) -> Option<&Filters> {
        if lane.is_normal() {
            (!self.pauses_ended).then_some(&self.stable)
        } else {
            (self.is_open() && *lane == self.lane).then_some(&self.canary)
        }
    }

    pub(super) fn division(&self, group: &GroupName, queue: &QueueKey) -> Division {
        let topic = &queue.topic;
        if topic.is_retry() {
            let popped = group.popped_topic(topic);
            let stable = self.stable.iter();
            let stable = stable.filter(|(topic, _)| popped.as_ref().is_none_or(|it| it == *topic));
            return Division::Retries { stable: stable.collect(), popped };
        }
        Division::Topic {
            stable: self.stable.get(topic.as_str()).cloned(),
            canary: self.canary.get(topic.as_str()).cloned(),
            queue_key: self.orderly.then(|| format!("{topic}/{}", queue.id)),
        }
    }
}
