//! Creating, configuring and deleting groups. A change is on disk before it is confirmed.

use crate::core::{TopicConfig, Topics};
use crate::error::Error;
use crate::group::{Group, ReadMode};
use crate::groups::{GroupConfig, Groups};
use crate::model::{GroupName, TopicName};

/// Creates groups and their retry topics. Clients then need not wait for their next route refresh
/// before their first retry.
pub(crate) fn declare(groups: &Groups, topics: &Topics, names: &[GroupName]) -> Result<(), Error> {
    for name in names {
        groups.get_or_create(name)?;
    }
    topics.create_missing(
        &names.iter().map(|name| (name.retry_topic(), TopicConfig::plain(1))).collect(),
    )
}

/// Creates groups whose gRPC consumers get each message group in order, or makes them such.
pub(crate) fn declare_fifo(groups: &Groups, names: &[GroupName]) -> Result<(), Error> {
    if names.is_empty() {
        return Ok(());
    }
    put(groups, names, |_, old| {
        let mut config = old.clone();
        config.make_fifo();
        Ok(config)
    })
}

/// Creates or updates groups. `configure` is given each one's index in `names` and its present
/// configuration. If it refuses one group, none changes.
pub(crate) fn put(
    groups: &Groups,
    names: &[GroupName],
    configure: impl Fn(usize, &GroupConfig) -> Result<GroupConfig, Error>,
) -> Result<(), Error> {
    groups.check_room(names)?;
    let mut configs = Vec::new();
    for (index, name) in names.iter().enumerate() {
        let old = groups.get(name.as_str()).map(|handle| handle.config()).unwrap_or_default();
        let config = GroupConfig { deleted: false, ..configure(index, &old)? };
        config.check()?;
        configs.push(config);
    }
    for (name, config) in names.iter().zip(configs) {
        groups.set_config(&groups.get_or_create(name)?, config);
    }
    groups.save()
}

/// Deletes a group, and its offsets too if asked. An unknown group is no error.
///
/// As on Apache, the members stay connected, and offsets that are kept pass to a new group of the
/// same name.
pub(crate) fn delete(groups: &Groups, name: &GroupName, with_offsets: bool) -> Result<(), Error> {
    let Some(handle) = groups.get(name.as_str()) else { return Ok(()) };
    groups.set_config(&handle, GroupConfig::of_deleted_group());
    if with_offsets {
        groups.tell(&handle, Group::forget_offsets);
    }
    groups.erase_if_unused(&handle);
    groups.save()
}

/// Every choice between pull and POP that has been made for a group and a topic.
pub(crate) fn read_modes(groups: &Groups) -> Vec<(TopicName, GroupName, ReadMode)> {
    let mut modes = Vec::new();
    for handle in groups.all() {
        handle.peek(|group| {
            modes.extend(
                group.read_modes().map(|(topic, mode)| (topic.clone(), handle.name.clone(), mode)),
            );
        });
    }
    modes
}
