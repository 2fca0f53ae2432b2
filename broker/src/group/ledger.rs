//! What a group remembers across restarts.
//!
//! Its JSON form is part of the storage format: add fields with defaults, and rename nothing.

use std::collections::BTreeMap;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::track::Track;
use crate::filter::Filter;
use crate::gray::Origin;
use crate::group::ReadMode;
use crate::model::{ClientId, Lane, QueueId, QueueKey, Timestamp, TopicName};

/// A lane's hold on one topic. While it lasts, the lane has an open range on each queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// What the lane subscribed to. A strict lane has none until its first member comes.
    pub filter: Option<Filter>,
    /// How many of the topic's queues have been split.
    pub queues: u32,
    /// When a member or a pull last subscribed, in movable time.
    #[serde(skip)]
    pub last_used: Timestamp,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct TopicLedger {
    pub claims: BTreeMap<Lane, Claim>,
    pub tracks: BTreeMap<QueueId, Track>,
    /// What normal last subscribed to. It outlasts normal's members, so that a canary can still
    /// be compared with the old build after that has been stopped.
    pub normal_filter: Option<Filter>,
    /// The lanes beside normal that take locks here, each with the wall time of its latest. A
    /// restart forgets the locks, but their holders pull on and must not overtake normal.
    pub orderly: BTreeMap<Lane, Timestamp>,
}

/// A client whose lane its requests do not show, or once did not.
///
/// It is remembered because it may come back after a restart, on a connection that says nothing
/// of its lane, with the offsets of a lane that is no longer its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LabelledClient {
    pub address: IpAddr,
    pub origin: Origin,
    /// In wall time.
    pub last_seen: Timestamp,
    #[serde(skip)]
    pub unregistered: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredGroup {
    pub(super) topics: BTreeMap<TopicName, TopicLedger>,
    pub(super) labelled: BTreeMap<ClientId, LabelledClient>,
    /// Whether the latest heartbeat asked for broadcasting.
    pub(super) broadcasting: bool,
    /// The lanes whose marks are kept from a broadcasting group's normal members, each with the
    /// movable time at which it last had a member.
    pub(super) broadcast_lanes: BTreeMap<Lane, Timestamp>,
    /// The lanes that the group has had lately, oldest first. Ending one of them again is no
    /// mistake, whereas naming any other probably is.
    pub(super) recent_lanes: Vec<Lane>,
    /// Whether members that ask for an assignment are to pull or pop, where that has been set.
    pub(super) read_modes: BTreeMap<TopicName, ReadMode>,
}

impl StoredGroup {
    pub(super) fn claim(&self, topic: &TopicName, lane: &Lane) -> Option<&Claim> {
        self.topics.get(topic)?.claims.get(lane)
    }

    pub(super) fn claim_mut(&mut self, topic: &TopicName, lane: &Lane) -> Option<&mut Claim> {
        self.topics.get_mut(topic)?.claims.get_mut(lane)
    }

    /// The topics that `lane` claims.
    pub(super) fn claims_of<'a>(
        &'a self,
        lane: &'a Lane,
    ) -> impl Iterator<Item = (&'a TopicName, &'a Claim)> {
        self.topics.iter().filter_map(|(topic, ledger)| Some((topic, ledger.claims.get(lane)?)))
    }

    pub(super) fn track(&self, queue: &QueueKey) -> Option<&Track> {
        self.topics.get(&queue.topic)?.tracks.get(&queue.id)
    }

    pub(super) fn topic_mut(&mut self, topic: &TopicName) -> &mut TopicLedger {
        self.topics.entry(topic.clone()).or_default()
    }

    pub(super) fn track_mut(&mut self, queue: &QueueKey) -> &mut Track {
        self.topic_mut(&queue.topic).tracks.entry(queue.id).or_default()
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = (QueueKey, &Track)> {
        self.topics.iter().flat_map(|(topic, ledger)| {
            ledger.tracks.iter().map(|(&id, track)| (QueueKey::new(topic, id), track))
        })
    }

    pub(super) fn tracks_mut(&mut self) -> impl Iterator<Item = (QueueKey, &mut Track)> {
        self.topics.iter_mut().flat_map(|(topic, ledger)| {
            ledger.tracks.iter_mut().map(|(&id, track)| (QueueKey::new(topic, id), track))
        })
    }
}
