//! Which lanes claim each topic, with which filter, and when they last used it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::effects::Save;
use super::locks::LOCK_LIFETIME;
use super::table::{Rows, Table};
use crate::filter::Filter;
use crate::model::{Lane, Now, Timestamp, TopicName};

/// Says that a lane reads a topic. While it lasts, the lane has an open range on each queue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Claim {
    /// What the lane subscribed to. A strict lane has no filter until its first member comes.
    pub filter: Option<Filter>,
    /// How many of the topic's queues have been split.
    pub queues: u32,
}

/// The stored row of one topic.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StoredTopic {
    pub(super) claims: BTreeMap<Lane, Claim>,
    /// What normal last subscribed to. It is kept when normal has no members, so that a canary can
    /// still be compared with the old build after that has been stopped.
    normal_filter: Option<Filter>,
    /// The lanes that take locks here, each with the steady time of its first
    /// lock. A restart forgets the locks, but their holders go on pulling and must stay in order.
    orderly: BTreeMap<Lane, Timestamp>,
}

impl StoredTopic {
    pub(super) fn is_empty(&self) -> bool {
        self.claims.is_empty() && self.normal_filter.is_none() && self.orderly.is_empty()
    }
}

/// Names the claim that a held pull uses. A claim does not lapse while a pull is held.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Hold {
    pub lane: Lane,
    pub topic: TopicName,
}

type ClaimKey = (TopicName, Lane);

fn key(topic: &TopicName, lane: &Lane) -> ClaimKey {
    (topic.clone(), lane.clone())
}

#[derive(Clone, Debug)]
pub(super) struct Claims {
    topics: Table<TopicName, StoredTopic>,
    /// How many held pulls use each claim.
    held_pulls: BTreeMap<ClaimKey, usize>,
    /// When a member or a pull last used each claim, in movable time.
    last_used: BTreeMap<ClaimKey, Timestamp>,
    /// When each orderly lane last took a lock, in steady time.
    last_locked: BTreeMap<ClaimKey, Timestamp>,
    /// The time to assume where the two maps above have none. No client could connect while the
    /// broker was down, so all periods start again with it.
    started: Now,
}

impl Claims {
    pub fn new(rows: Rows<TopicName, StoredTopic>, started: Now) -> Claims {
        Claims {
            topics: Table::new(rows),
            held_pulls: BTreeMap::new(),
            last_used: BTreeMap::new(),
            last_locked: BTreeMap::new(),
            started,
        }
    }

    pub fn table(&mut self) -> &mut Table<TopicName, StoredTopic> {
        &mut self.topics
    }

    pub fn rows(&self) -> Rows<TopicName, StoredTopic> {
        self.topics.rows()
    }

    /// Takes back the unsaved changes. A claim that comes back gets a new grace period.
    pub fn undo_unsaved(&mut self, now: Now) {
        self.topics.undo_unsaved();
        self.started = now;
    }

    /// Changes a topic's row, and removes it if nothing is left in it.
    fn change(&mut self, topic: &TopicName, save: Save, change: impl FnOnce(&mut StoredTopic)) {
        let row = self.topics.change(topic, save);
        change(row);
        if row.is_empty() {
            self.topics.remove(topic, save);
        }
    }

    /// The topics that some lane claims or has subscribed to.
    pub fn topics(&self) -> impl Iterator<Item = &TopicName> {
        self.topics.iter().map(|(topic, _)| topic)
    }

    pub fn has_topic(&self, topic: &TopicName) -> bool {
        self.topics.get(topic).is_some()
    }

    pub fn get(&self, lane: &Lane, topic: &str) -> Option<&Claim> {
        self.topics.get(topic)?.claims.get(lane)
    }

    pub fn has(&self, lane: &Lane, topic: &TopicName) -> bool {
        self.get(lane, topic.as_str()).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&TopicName, &Lane, &Claim)> {
        self.topics.iter().flat_map(|(topic, row)| {
            row.claims.iter().map(move |(lane, claim)| (topic, lane, claim))
        })
    }

    pub fn of_lane<'a>(
        &'a self,
        lane: &'a Lane,
    ) -> impl Iterator<Item = (&'a TopicName, &'a Claim)> {
        self.topics.iter().filter_map(|(topic, row)| Some((topic, row.claims.get(lane)?)))
    }

    pub fn on_topic(&self, topic: &TopicName) -> impl Iterator<Item = (&Lane, &Claim)> + use<'_> {
        self.topics.get(topic).into_iter().flat_map(|row| &row.claims)
    }

    /// Records that the lane claims the first `queues` queues of `topic`.
    pub fn claim_queues(&mut self, lane: &Lane, topic: &TopicName, queues: u32) {
        self.change(topic, Save::Now, |row| {
            row.claims.entry(lane.clone()).or_default().queues = queues;
        });
    }

    /// Ends the claims that `has_ended` chooses.
    pub fn end_where(&mut self, has_ended: impl Fn(&Lane, &TopicName) -> bool) {
        let ended: Vec<ClaimKey> = self
            .iter()
            .filter(|(topic, lane, _)| has_ended(lane, topic))
            .map(|(topic, lane, _)| key(topic, lane))
            .collect();
        for (topic, lane) in ended {
            self.end(&lane, &topic);
        }
    }

    pub fn end(&mut self, lane: &Lane, topic: &TopicName) {
        self.change(topic, Save::Now, |row| {
            row.claims.remove(lane);
        });
    }

    /// Forgets the claims and filters on `topic`.
    pub fn remove_topic(&mut self, topic: &TopicName) {
        self.topics.remove(topic, Save::Now);
    }

    /// What `lane` last subscribed to on `topic`.
    pub fn filter(&self, lane: &Lane, topic: &TopicName) -> Option<&Filter> {
        let row = self.topics.get(topic)?;
        if lane.is_normal() {
            row.normal_filter.as_ref()
        } else {
            row.claims.get(lane)?.filter.as_ref()
        }
    }

    /// Remembers the filter of normal, or of a lane that claims `topic`.
    pub fn set_filter(&mut self, lane: &Lane, topic: &TopicName, filter: &Filter) {
        if self.filter(lane, topic) == Some(filter) {
            return;
        }
        self.change(topic, Save::Later, |row| {
            if lane.is_normal() {
                row.normal_filter = Some(filter.clone());
            } else if let Some(claim) = row.claims.get_mut(lane) {
                claim.filter = Some(filter.clone());
            }
        });
    }

    /// Forgets normal's filter on every topic that `is_read` does not choose.
    pub fn retain_normal_filters(&mut self, is_read: impl Fn(&TopicName) -> bool) {
        let dropped =
            self.topics.keys_where(|topic, row| row.normal_filter.is_some() && !is_read(topic));
        for topic in &dropped {
            self.change(topic, Save::Later, |row| row.normal_filter = None);
        }
    }

    /// When the claim was last in use, in movable time.
    pub fn last_used(&self, lane: &Lane, topic: &TopicName) -> Timestamp {
        self.last_used.get(&key(topic, lane)).copied().unwrap_or(self.started.movable)
    }

    /// Restarts the grace period of a claim, if it exists.
    pub fn renew(&mut self, lane: &Lane, topic: &TopicName, now: Timestamp) {
        if self.has(lane, topic) {
            self.last_used.insert(key(topic, lane), now);
        }
    }

    pub fn has_held_pull(&self, lane: &Lane, topic: &TopicName) -> bool {
        self.held_pulls.contains_key(&key(topic, lane))
    }

    pub fn begin_hold(&mut self, hold: Hold) {
        *self.held_pulls.entry((hold.topic, hold.lane)).or_default() += 1;
    }

    /// Returns whether it was the last held pull on its claim.
    pub fn end_hold(&mut self, hold: &Hold, now: Timestamp) -> bool {
        self.renew(&hold.lane, &hold.topic, now);
        let key = key(&hold.topic, &hold.lane);
        match self.held_pulls.get_mut(&key) {
            Some(count) if *count > 1 => {
                *count -= 1;
                false
            }
            _ => self.held_pulls.remove(&key).is_some(),
        }
    }

    pub fn is_orderly(&self, lane: &Lane, topic: &TopicName) -> bool {
        self.topics.get(topic).is_some_and(|row| row.orderly.contains_key(lane))
    }

    /// Whether [`Claims::note_orderly`] would make a change that must be saved at once.
    pub fn would_become_orderly(&self, lane: &Lane, topic: &TopicName) -> bool {
        !lane.is_normal() && !self.is_orderly(lane, topic)
    }

    /// Records that `lane` has taken a lock on `topic`, or has popped it in order.
    pub fn note_orderly(&mut self, lane: &Lane, topic: &TopicName, now: Timestamp) {
        if !self.is_orderly(lane, topic) {
            // Normal waits for no other lane. Only the start of a release asks whether it is orderly.
            let save = if lane.is_normal() { Save::Later } else { Save::Now };
            self.topics.change(topic, save).orderly.insert(lane.clone(), now);
        }
        self.last_locked.insert(key(topic, lane), now);
    }

    /// The orderly lanes that have no claim, each with the steady time at which its last lock ends.
    fn unclaimed_orderly_lanes(&self) -> impl Iterator<Item = (ClaimKey, Timestamp)> {
        self.topics.iter().flat_map(move |(topic, row)| {
            let unclaimed = row.orderly.keys().filter(|lane| !row.claims.contains_key(lane));
            unclaimed.map(move |lane| {
                let key = key(topic, lane);
                let locked = self.last_locked.get(&key).copied().unwrap_or(self.started.steady);
                (key, locked + LOCK_LIFETIME)
            })
        })
    }

    /// When [`Claims::forget_ended_lanes`] next has something to do, in steady time.
    pub fn next_expiry(&self) -> Option<Timestamp> {
        self.unclaimed_orderly_lanes().map(|(_, expires)| expires).min()
    }

    /// Forgets what is known of lanes that have neither a claim nor a lock.
    pub fn forget_ended_lanes(&mut self, now: Timestamp) {
        let ended: Vec<_> =
            self.unclaimed_orderly_lanes().filter(|(_, expires)| *expires <= now).collect();
        for ((topic, lane), _) in ended {
            self.change(&topic, Save::Later, |row| {
                row.orderly.remove(&lane);
            });
        }
        let topics = &self.topics;
        self.last_used.retain(|(topic, lane), _| {
            topics.get(topic).is_some_and(|row| row.claims.contains_key(lane))
        });
        self.last_locked.retain(|(topic, lane), _| {
            topics.get(topic).is_some_and(|row| row.orderly.contains_key(lane))
        });
    }
}
