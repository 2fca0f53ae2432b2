//! Metadata that lasts as long as the process.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use crate::storage::{Change, Metadata, MetadataError, Table};

#[derive(Default)]
pub(super) struct Memory(Mutex<BTreeMap<Table, BTreeMap<String, Vec<u8>>>>);

impl Metadata for Memory {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        Ok(self.0.lock().get(&table).cloned().into_iter().flatten().collect())
    }

    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
        let mut tables = self.0.lock();
        for Change { table, key, value } in changes {
            let table = tables.entry(*table).or_default();
            match value {
                Some(value) => table.insert(key.clone(), value.clone()),
                None => table.remove(key),
            };
        }
        Ok(())
    }
}
