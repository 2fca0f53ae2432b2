//! Storing groups and loading them again. A group is one value: its configuration and its ledger.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use serde::{Deserialize, Serialize};

use super::{GroupCell, GroupConfig, GroupState};
use crate::core::Broker;
use crate::error::Error;
use crate::group::{Group, StoredGroup};
use crate::model::GroupName;
use crate::storage::{Change, Table};
use crate::sys::blocking;

/// The saved revision of an erased group. It is past all others, so none is written any more.
const ERASED: u64 = u64::MAX;

#[derive(Serialize, Deserialize)]
struct GroupRow<'a> {
    config: Arc<GroupConfig>,
    ledger: Cow<'a, StoredGroup>,
}

/// One revision of a group, ready to be written.
struct Snapshot<'a> {
    cell: &'a GroupCell,
    revision: u64,
    change: Change,
}

impl GroupCell {
    fn has_saved(&self, revision: u64) -> bool {
        self.saved_revision.load(Ordering::Acquire) >= revision
    }

    pub(super) fn is_erased(&self) -> bool {
        self.has_saved(ERASED)
    }

    fn snapshot(&self, state: &GroupState) -> Snapshot<'_> {
        let stored =
            GroupRow { config: self.config(), ledger: Cow::Borrowed(state.group.ledger()) };
        Snapshot {
            cell: self,
            revision: state.revision,
            change: Change::put(Table::Groups, &self.name, &stored),
        }
    }
}

impl Broker {
    pub(in crate::core) fn restore_groups(&self) -> Result<(), Error> {
        for (name, GroupRow { config, ledger }) in
            self.metadata.load::<GroupName, _>(Table::Groups)?
        {
            let group =
                self.with_context(|cx| Group::restore(name.clone(), ledger.into_owned(), cx));
            let cell = GroupCell::new(group, Arc::unwrap_or_clone(config), 0);
            // Restoring may have pulled offsets back, which must be stored before the log grows.
            self.with_group(&cell, |_, _| Ok(()))?;
            // A save that fails, as on a full disk, is tried again by the housekeeper.
            if let Err(error) = self.with_group(&cell, |group, cx| self.resume_merges(group, cx)) {
                tracing::warn!("cannot resume the merges of group {name}: {error}");
            }
            self.groups.cells.write().insert(name, cell);
        }
        Ok(())
    }

    /// Stores a change that must be durable, after the messages that it speaks of.
    pub(super) fn save_if_it_must_be(
        &self,
        cell: &GroupCell,
        state: &GroupState,
    ) -> Result<(), Error> {
        if cell.has_saved(state.durable_revision) {
            return Ok(());
        }
        blocking(|| {
            self.log.flush()?;
            self.write_groups(vec![cell.snapshot(state)])
        })
    }

    /// Stores every group that has changed, in one transaction.
    pub(in crate::core) fn save_groups(&self) -> Result<(), Error> {
        let cells = self.groups.all();
        let mut snapshots = Vec::new();
        for cell in &cells {
            let state = cell.state.lock();
            self.save_if_it_must_be(cell, &state)?;
            if !cell.has_saved(state.revision) {
                snapshots.push(cell.snapshot(&state));
            }
        }
        self.write_groups(snapshots)
    }

    /// Takes a group off the disk and out of the table. The caller holds its lock. A snapshot that
    /// was made earlier cannot bring it back, nor overwrite a new group of the same name.
    pub(super) fn erase_group(&self, cell: &GroupCell) -> Result<(), Error> {
        let _saving = self.groups.saving.lock();
        if !cell.is_erased() {
            self.metadata.save(&[Change::delete(Table::Groups, &cell.name)])?;
            cell.saved_revision.store(ERASED, Ordering::Release);
            self.groups.cells.write().remove(&cell.name);
        }
        Ok(())
    }

    fn write_groups(&self, snapshots: Vec<Snapshot<'_>>) -> Result<(), Error> {
        let _saving = self.groups.saving.lock();
        let unsaved =
            snapshots.into_iter().filter(|snapshot| !snapshot.cell.has_saved(snapshot.revision));
        let (changes, revisions): (Vec<_>, Vec<_>) =
            unsaved.map(|Snapshot { cell, revision, change }| (change, (cell, revision))).unzip();
        self.metadata.save(&changes)?;
        revisions
            .into_iter()
            .for_each(|(cell, revision)| cell.saved_revision.store(revision, Ordering::Release));
        Ok(())
    }
}
