//! What a group remembers across restarts, as rows that are saved one by one.
//!
//! The JSON of each row is part of the storage format: add fields with defaults, and rename none.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::callers::RememberedClient;
use super::claims::StoredTopic;
use super::header::StoredHeader;
use super::queue_offsets::QueueOffsets;
use super::table::Rows;
#[cfg(test)]
use crate::filter::Filter;
use crate::model::{ClientId, QueueId, QueueKey, TopicName};
#[cfg(test)]
use crate::model::{Lane, QueueOffset};

/// The new value of one row. `None` deletes the row.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum StoredChange {
    Header(StoredHeader),
    Topic(TopicName, Option<StoredTopic>),
    Queue(QueueKey, Option<QueueOffsets>),
    Client(ClientId, Option<RememberedClient>),
}

/// All rows of one group. Its own JSON is that of storage format 1, which kept a group whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "WholeGroup", into = "WholeGroup")]
pub(crate) struct StoredGroup {
    pub(super) header: Arc<StoredHeader>,
    pub(super) topics: Rows<TopicName, StoredTopic>,
    pub(super) queues: Rows<QueueKey, QueueOffsets>,
    pub(super) clients: Rows<ClientId, RememberedClient>,
}

impl StoredGroup {
    /// Sets or deletes one row. Different rows may come in any order.
    pub fn apply(&mut self, change: StoredChange) {
        match change {
            StoredChange::Header(header) => self.header = Arc::new(header),
            StoredChange::Topic(topic, row) => set_row(&mut self.topics, topic, row),
            StoredChange::Queue(queue, row) => set_row(&mut self.queues, queue, row),
            StoredChange::Client(client, row) => set_row(&mut self.clients, client, row),
        }
    }

    /// Every row, starting with the header.
    pub fn into_changes(self) -> Vec<StoredChange> {
        let mut changes = vec![StoredChange::Header(Arc::unwrap_or_clone(self.header))];
        changes.extend(owned(self.topics).map(|(key, row)| StoredChange::Topic(key, Some(row))));
        changes.extend(owned(self.queues).map(|(key, row)| StoredChange::Queue(key, Some(row))));
        changes.extend(owned(self.clients).map(|(key, row)| StoredChange::Client(key, Some(row))));
        changes
    }
}

/// What the simulation asks of the rows.
#[cfg(test)]
impl StoredGroup {
    pub fn committed(&self, lane: &Lane, queue: &QueueKey) -> Option<QueueOffset> {
        self.queues.get(queue)?.cursor(lane)?.committed
    }

    pub fn was_read_by_normal(&self, queue: &QueueKey) -> bool {
        self.queues.get(queue).is_some_and(|row| row.was_read_by_normal())
    }

    /// Each open range, with the offsets in it that its lane has consumed.
    pub fn open_ranges(
        &self,
    ) -> impl Iterator<Item = (&QueueKey, &Lane, std::ops::Range<QueueOffset>)> {
        let rows = self.queues.iter();
        rows.flat_map(|(queue, row)| {
            row.open.iter().map(move |(lane, it)| (queue, lane, it.start..it.unread_from()))
        })
    }

    pub fn has_ended_pauses(&self) -> bool {
        self.header.release.as_ref().is_some_and(|release| release.pauses_ended)
    }

    pub fn remembers(&self, client: &ClientId) -> bool {
        self.clients.contains_key(client)
    }

    /// The lanes that claim `topic`, each with its filter.
    pub fn claims_on(&self, topic: &str) -> Vec<(&Lane, Option<&Filter>)> {
        let Some(row) = self.topics.get(topic) else { return Vec::new() };
        row.claims.iter().map(|(lane, claim)| (lane, claim.filter.as_ref())).collect()
    }
}

fn set_row<K: Ord + Clone, V>(rows: &mut Rows<K, V>, key: K, row: Option<V>) {
    let rows = Arc::make_mut(rows);
    match row {
        Some(row) => rows.insert(key, Arc::new(row)),
        None => rows.remove(&key),
    };
}

fn owned<K: Clone, V: Clone>(rows: Rows<K, V>) -> impl Iterator<Item = (K, V)> {
    Arc::unwrap_or_clone(rows).into_iter().map(|(key, row)| (key, Arc::unwrap_or_clone(row)))
}

/// A group in storage format 1.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WholeGroup {
    topics: BTreeMap<TopicName, WholeTopic>,
    #[serde(rename = "labelled")]
    clients: BTreeMap<ClientId, RememberedClient>,
    #[serde(flatten)]
    header: StoredHeader,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WholeTopic {
    #[serde(flatten)]
    topic: StoredTopic,
    #[serde(rename = "tracks")]
    queues: BTreeMap<QueueId, QueueOffsets>,
}

impl From<WholeGroup> for StoredGroup {
    fn from(whole: WholeGroup) -> StoredGroup {
        let mut stored = StoredGroup { header: Arc::new(whole.header), ..StoredGroup::default() };
        for (name, WholeTopic { topic, queues }) in whole.topics {
            for (id, offsets) in queues {
                stored.apply(StoredChange::Queue(QueueKey::new(&name, id), Some(offsets)));
            }
            if !topic.is_empty() {
                stored.apply(StoredChange::Topic(name, Some(topic)));
            }
        }
        for (client, remembered) in whole.clients {
            stored.apply(StoredChange::Client(client, Some(remembered)));
        }
        stored
    }
}

impl From<StoredGroup> for WholeGroup {
    fn from(stored: StoredGroup) -> WholeGroup {
        let mut topics: BTreeMap<TopicName, WholeTopic> = BTreeMap::new();
        for (name, topic) in owned(stored.topics) {
            topics.entry(name).or_default().topic = topic;
        }
        for (queue, offsets) in owned(stored.queues) {
            topics.entry(queue.topic).or_default().queues.insert(queue.id, offsets);
        }
        let clients = owned(stored.clients).collect();
        WholeGroup { topics, clients, header: Arc::unwrap_or_clone(stored.header) }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_group_of_format_1_is_split_into_rows_with_the_same_fields() {
        let lease = json!([7, {"since": 1, "until": 50, "repeats": 0}]);
        let queue = json!({
            "normal": {"committed": 4, "reset_pending": false},
            "pinned": true,
            "reset_offline": false,
            "open": {"gray": {
                "start": 5,
                "cursor": {
                    "committed": 7,
                    "reset_pending": false,
                    "window": {"end": 9, "ordered": true, "attempt": 3, "leases": [lease]},
                },
                "normal_has_marks_until": 5,
            }},
            "closed": [["blue", {"start": 1, "end": 3}]],
        });
        let topic = json!({
            "claims": {"gray": {"filter": {"tags": ["a"]}, "queues": 3}},
            "normal_filter": "all",
            "orderly": {"gray": 20},
        });
        let client = json!({
            "address": "10.0.0.1",
            "origin": {"gray_flag": "gray", "shown": "normal"},
            "last_seen": 30,
        });
        let header = json!({
            "broadcasting": true,
            "broadcast_lanes": {"blue": 40},
            "recent_lanes": ["blue", "gray"],
            "read_modes": {"T": {"pop": {"sharing": 1}}, "U": "pull"},
        });
        let mut whole = header.clone();
        whole["topics"] = json!({"T": topic});
        whole["topics"]["T"]["tracks"] = json!({"2": queue});
        whole["labelled"] = json!({"c": client});

        let stored: StoredGroup = serde_json::from_str(&whole.to_string()).unwrap();
        assert_eq!(json!(stored), whole);
        let rows = stored.into_changes().into_iter().map(|change| match change {
            StoredChange::Header(row) => json!(row),
            StoredChange::Topic(key, row) => json!([key, row]),
            StoredChange::Queue(key, row) => json!([key.topic, key.id, row]),
            StoredChange::Client(key, row) => json!([key, row]),
        });
        let expected = [header, json!(["T", topic]), json!(["T", 2, queue]), json!(["c", client])];
        assert_eq!(rows.collect::<Vec<_>>(), expected);
    }
}
