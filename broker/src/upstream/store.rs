//! One broker's part of a gateway's metadata. Its keys begin with the broker's number.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::storage::{Change, Metadata, MetadataError, Table};

pub(super) struct BrokerStore {
    all: Arc<dyn Metadata>,
    prefix: String,
    /// Held during a write.
    is_closed: Mutex<bool>,
}

impl BrokerStore {
    pub fn new(all: Arc<dyn Metadata>, number: u16) -> BrokerStore {
        BrokerStore { all, prefix: format!("{number}/"), is_closed: Mutex::new(false) }
    }

    /// Refuses all later writes. A command that still runs must not overwrite the next owner's rows.
    pub fn close(&self) {
        *self.is_closed.lock() = true;
    }
}

impl Metadata for BrokerStore {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        let own =
            |(key, value): (String, _)| Some((key.strip_prefix(&self.prefix)?.to_owned(), value));
        Ok(self.all.read(table)?.into_iter().filter_map(own).collect())
    }

    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
        let is_closed = self.is_closed.lock();
        if *is_closed {
            return Err(MetadataError::Store(
                "the connection to the upstream broker has ended".into(),
            ));
        }
        let prefixed = |change: &Change| Change {
            key: format!("{}{}", self.prefix, change.key),
            ..change.clone()
        };
        self.all.write(&changes.iter().map(prefixed).collect::<Vec<_>>())
    }
}
