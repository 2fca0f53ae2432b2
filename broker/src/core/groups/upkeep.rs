//! Configuring and deleting groups. Both are on disk before they are confirmed.

use std::sync::Arc;

use super::{GroupCell, GroupConfig};
use crate::core::Broker;
use crate::error::Error;
use crate::model::GroupName;

impl GroupCell {
    /// The change is stored with the next save.
    pub(super) fn reconfigure(&self, change: impl FnOnce(&GroupConfig) -> Option<GroupConfig>) {
        let mut state = self.state.lock();
        if let Some(config) = change(&self.config()) {
            *self.config.write() = Arc::new(config);
            state.revision += 1;
        }
    }
}

impl Broker {
    /// A group's configuration. As on Apache, asking creates the group if a client could.
    pub fn group_config(&self, group: &str) -> Result<Arc<GroupConfig>, Error> {
        Ok(self.group_for_client(group)?.config())
    }

    pub fn group_configs(&self) -> Vec<(GroupName, Arc<GroupConfig>)> {
        self.groups.listed().iter().map(|cell| (cell.name.clone(), cell.config())).collect()
    }

    /// Creates or updates groups. `configure` is given each one's place in `names` and its present
    /// configuration, and if it refuses one, none changes.
    pub fn put_groups(
        &self,
        names: &[GroupName],
        configure: impl Fn(usize, &GroupConfig) -> Result<GroupConfig, Error>,
    ) -> Result<(), Error> {
        self.groups.check_room(names)?;
        let configured = names.iter().enumerate().map(|(place, name)| {
            let old = self.groups.get(name.as_str()).map(|cell| cell.config()).unwrap_or_default();
            let config = GroupConfig { deleted: false, ..configure(place, &old)? };
            config.check().map(|()| (name, config))
        });
        for (name, config) in configured.collect::<Result<Vec<_>, _>>()? {
            self.groups.get_or_create(name)?.reconfigure(|_| Some(config));
        }
        self.save_groups()
    }

    /// Deletes a group, and its offsets too if asked. An unknown one is no error.
    ///
    /// As on Apache, the members stay connected, and offsets that are kept pass to a new group of
    /// the same name.
    pub fn delete_group(&self, name: &GroupName, with_offsets: bool) -> Result<(), Error> {
        let Some(cell) = self.groups.get(name.as_str()) else { return Ok(()) };
        cell.reconfigure(|_| Some(GroupConfig { deleted: true, ..GroupConfig::default() }));
        if with_offsets {
            self.with_group(&cell, |group, cx| {
                group.forget_offsets(cx);
                Ok(())
            })?;
        }
        let state = cell.state.lock();
        let in_use = state.group.is_active() || state.group.topics_with_offsets().next().is_some();
        if cell.is_deleted() && !in_use {
            return self.erase_group(&cell);
        }
        drop(state);
        self.save_groups()
    }
}
