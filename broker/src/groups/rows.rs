//! The stored form of groups: one row for each part that can change by itself.
//!
//! A row's key is the group's name and then the part's, joined by `/`. No group or topic has that
//! character in its name.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::config::GroupConfig;
use crate::group::{StoredChange, StoredGroup};
use crate::model::{GroupName, QueueId, QueueKey, TopicName};
use crate::storage::{Change, Metadata, MetadataError, Table};

/// All that is stored of one group. Its JSON is a row of [`Table::GroupsOfFormat1`].
#[derive(Default, Deserialize)]
pub(super) struct LoadedGroup {
    pub config: GroupConfig,
    #[serde(rename = "ledger")]
    pub stored: StoredGroup,
}

pub(super) fn config_row(group: &GroupName, config: &GroupConfig) -> Change {
    Change::put(Table::GroupConfigs, group, config)
}

pub(super) fn state_row(group: &GroupName, change: &StoredChange) -> Change {
    fn put_or_delete(table: Table, key: String, row: Option<&impl Serialize>) -> Change {
        match row {
            Some(row) => Change::put(table, key, row),
            None => Change::delete(table, key),
        }
    }
    match change {
        StoredChange::Header(row) => Change::put(Table::GroupHeaders, group, row),
        StoredChange::Topic(topic, row) => {
            put_or_delete(Table::GroupTopics, format!("{group}/{topic}"), row.as_ref())
        }
        StoredChange::Queue(QueueKey { topic, id }, row) => {
            put_or_delete(Table::GroupQueues, format!("{group}/{topic}/{id}"), row.as_ref())
        }
        StoredChange::Client(client, row) => {
            put_or_delete(Table::GroupClients, format!("{group}/{client}"), row.as_ref())
        }
    }
}

/// A key of the form `A/B`.
struct Key<A, B>(A, B);

impl<A: FromStr<Err: ToString>, B: FromStr<Err: ToString>> FromStr for Key<A, B> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (first, rest) = text.split_once('/').ok_or("its key lacks a part")?;
        let first = first.parse().map_err(|cause: A::Err| cause.to_string())?;
        Ok(Key(first, rest.parse().map_err(|cause: B::Err| cause.to_string())?))
    }
}

/// Reads every group. Groups in format 1 are first rewritten as rows, in one transaction.
pub(super) fn load(
    metadata: &dyn Metadata,
) -> Result<BTreeMap<GroupName, LoadedGroup>, MetadataError> {
    migrate_format_1(metadata)?;
    let mut groups = BTreeMap::<GroupName, LoadedGroup>::new();
    for (group, config) in metadata.load(Table::GroupConfigs)? {
        groups.entry(group).or_default().config = config;
    }
    let mut apply = |group, change| groups.entry(group).or_default().stored.apply(change);
    for (group, row) in metadata.load(Table::GroupHeaders)? {
        apply(group, StoredChange::Header(row));
    }
    for (Key(group, topic), row) in metadata.load(Table::GroupTopics)? {
        apply(group, StoredChange::Topic(topic, Some(row)));
    }
    for (key, row) in metadata.load::<Key<_, Key<TopicName, QueueId>>, _>(Table::GroupQueues)? {
        let Key(group, Key(topic, id)) = key;
        apply(group, StoredChange::Queue(QueueKey { topic, id }, Some(row)));
    }
    for (Key(group, client), row) in metadata.load(Table::GroupClients)? {
        apply(group, StoredChange::Client(client, Some(row)));
    }
    Ok(groups)
}

fn migrate_format_1(metadata: &dyn Metadata) -> Result<(), MetadataError> {
    let mut changes = Vec::new();
    for (group, LoadedGroup { config, stored }) in metadata.load(Table::GroupsOfFormat1)? {
        changes.push(config_row(&group, &config));
        changes.extend(stored.into_changes().iter().map(|change| state_row(&group, change)));
        changes.push(Change::delete(Table::GroupsOfFormat1, group));
    }
    metadata.save(&changes)
}

/// The queues of which some group has a row.
pub(crate) fn stored_queues(metadata: &dyn Metadata) -> Result<BTreeSet<QueueKey>, MetadataError> {
    let rows =
        metadata.load::<Key<GroupName, Key<TopicName, QueueId>>, IgnoredAny>(Table::GroupQueues)?;
    Ok(rows.into_iter().map(|(Key(_, Key(topic, id)), _)| QueueKey { topic, id }).collect())
}
