//! A broker's metadata. It outlasts a kill, and it can run out of room.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::storage::{Change, Metadata, MetadataError, Table, metadata_in_memory};

pub struct Disk {
    rows: Arc<dyn Metadata>,
    is_full: AtomicBool,
}

impl Disk {
    pub fn new() -> Disk {
        Disk { rows: metadata_in_memory(), is_full: AtomicBool::new(false) }
    }

    pub fn set_full(&self, is_full: bool) {
        self.is_full.store(is_full, Ordering::Relaxed);
    }
}

impl Metadata for Disk {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        self.rows.read(table)
    }

    /// The policy always finds room. The hard case is a new policy that the group cannot follow.
    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
        let is_policy = changes.iter().all(|change| change.table == Table::State);
        if self.is_full.load(Ordering::Relaxed) && !is_policy {
            return Err(MetadataError::Store("the disk is full".into()));
        }
        self.rows.write(changes)
    }
}
