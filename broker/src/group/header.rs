//! The facts that hold for a whole group: its message model, its read modes, its lanes' names and
//! its release.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::assignment::ReadMode;
use super::effects::Save;
use super::release::StoredRelease;
use super::table::Table;
use crate::gray::MAX_LANES;
use crate::model::{Lane, Timestamp, TopicName};

/// The stored row of a group as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredHeader {
    /// Whether the group's message model is broadcasting.
    broadcasting: bool,
    /// The lanes whose marked messages a broadcasting group's normal members do not get, each
    /// with the movable time at which it appeared.
    broadcast_lanes: BTreeMap<Lane, Timestamp>,
    /// The lanes that the group has had lately, oldest first. A command may name one of these
    /// after it has ended. Any other unknown name is probably a typing mistake.
    recent_lanes: Vec<Lane>,
    /// Whether members that ask for an assignment are to pull or pop, where that has been set.
    read_modes: BTreeMap<TopicName, ReadMode>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) release: Option<StoredRelease>,
}

#[derive(Clone, Debug)]
pub(super) struct Header {
    /// It always has exactly one row.
    table: Table<(), StoredHeader>,
    /// When each broadcast lane was last in use, in movable time.
    last_used: BTreeMap<Lane, Timestamp>,
}

impl Header {
    /// The grace periods of the broadcast lanes start at `now`, in movable time.
    pub fn new(stored: Arc<StoredHeader>, now: Timestamp) -> Header {
        let last_used = stored.broadcast_lanes.keys().map(|lane| (lane.clone(), now)).collect();
        Header { table: Table::new(Arc::new([((), stored)].into())), last_used }
    }

    pub fn table(&mut self) -> &mut Table<(), StoredHeader> {
        &mut self.table
    }

    pub fn stored(&self) -> Arc<StoredHeader> {
        Arc::clone(&self.table.rows()[&()])
    }

    /// Takes back the unsaved changes. A broadcast lane that comes back gets a new grace period.
    pub fn undo_unsaved(&mut self, now: Timestamp) {
        self.table.undo_unsaved();
        let lanes = self.broadcast_lanes();
        self.last_used =
            lanes.map(|lane| (lane.clone(), *self.last_used.get(lane).unwrap_or(&now))).collect();
    }

    fn row(&self) -> &StoredHeader {
        self.table.get(&()).expect("the header's row is never removed")
    }

    pub fn is_broadcasting(&self) -> bool {
        self.row().broadcasting
    }

    pub fn set_broadcasting(&mut self, broadcasting: bool) {
        self.table.change(&(), Save::Now).broadcasting = broadcasting;
    }

    pub fn broadcast_lanes(&self) -> impl Iterator<Item = &Lane> {
        self.row().broadcast_lanes.keys()
    }

    pub fn has_broadcast_lane(&self, lane: &Lane) -> bool {
        self.row().broadcast_lanes.contains_key(lane)
    }

    /// When a broadcast lane was last in use, in movable time.
    pub fn last_used(&self, lane: &Lane) -> Timestamp {
        self.last_used.get(lane).copied().unwrap_or_default()
    }

    /// Restarts the grace period of `lane`, if it is a broadcast lane.
    pub fn renew(&mut self, lane: &Lane, now: Timestamp) {
        if self.has_broadcast_lane(lane) {
            self.last_used.insert(lane.clone(), now);
        }
    }

    pub fn end_broadcast_lanes(&mut self, has_ended: impl Fn(&Lane) -> bool) {
        if self.broadcast_lanes().any(&has_ended) {
            self.table.change(&(), Save::Now).broadcast_lanes.retain(|lane, _| !has_ended(lane));
            self.last_used.retain(|lane, _| !has_ended(lane));
        }
    }

    pub fn is_recent(&self, lane: &Lane) -> bool {
        self.row().recent_lanes.contains(lane)
    }

    /// Records that `lane`, which is not normal, is in use.
    pub fn note_lane(&mut self, lane: &Lane, now: Timestamp) {
        if !self.is_recent(lane) {
            let recent = &mut self.table.change(&(), Save::Later).recent_lanes;
            recent.push(lane.clone());
            recent.drain(..recent.len().saturating_sub(MAX_LANES));
        }
        if self.is_broadcasting() && !self.has_broadcast_lane(lane) {
            self.table.change(&(), Save::Now).broadcast_lanes.insert(lane.clone(), now);
        }
        self.renew(lane, now);
    }

    pub fn set_recent_lanes(&mut self, lanes: Vec<Lane>) {
        if self.row().recent_lanes != lanes {
            self.table.change(&(), Save::Now).recent_lanes = lanes;
        }
    }

    pub fn release(&self) -> Option<&StoredRelease> {
        self.row().release.as_ref()
    }

    pub fn open_release(&self) -> Option<&StoredRelease> {
        self.release().filter(|release| release.is_open())
    }

    pub fn set_release(&mut self, release: Option<StoredRelease>) {
        self.table.change(&(), Save::Now).release = release;
    }

    pub fn change_release(&mut self, change: impl FnOnce(&mut StoredRelease)) {
        if let Some(release) = &mut self.table.change(&(), Save::Now).release {
            change(release);
        }
    }

    pub fn read_modes(&self) -> &BTreeMap<TopicName, ReadMode> {
        &self.row().read_modes
    }

    /// Returns whether the mode has changed.
    pub fn set_read_mode(&mut self, topic: &TopicName, mode: ReadMode) -> bool {
        let changes = self.read_modes().get(topic) != Some(&mode);
        if changes {
            self.table.change(&(), Save::Now).read_modes.insert(topic.clone(), mode);
        }
        changes
    }
}
