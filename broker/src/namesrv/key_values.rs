//! Apache's KV config: text by namespace and key, which is stored across restarts.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::storage::{Change, Metadata, Table};

const MAX_ENTRIES: usize = 100_000;
/// The most bytes in all namespaces, keys and values together.
const MAX_BYTES: usize = 8 * 1024 * 1024;

#[derive(Serialize, Deserialize)]
struct Stored {
    namespace: String,
    key: String,
    value: String,
}

/// It starts with the length of the namespace, so that `a`, `bc` differs from `ab`, `c`.
fn stored_key(namespace: &str, key: &str) -> String {
    format!("{}:{namespace}{key}", namespace.len())
}

#[derive(Default)]
struct Entries {
    values: BTreeMap<(String, String), String>,
    bytes: usize,
}

impl Entries {
    fn insert(&mut self, Stored { namespace, key, value }: Stored) {
        self.remove(&namespace, &key);
        self.bytes += namespace.len() + key.len() + value.len();
        self.values.insert((namespace, key), value);
    }

    fn remove(&mut self, namespace: &str, key: &str) {
        if let Some(value) = self.values.remove(&(namespace.to_owned(), key.to_owned())) {
            self.bytes -= namespace.len() + key.len() + value.len();
        }
    }

    fn get(&self, namespace: &str, key: &str) -> Option<&String> {
        self.values.get(&(namespace.to_owned(), key.to_owned()))
    }
}

pub(crate) struct KeyValues {
    metadata: Arc<dyn Metadata>,
    entries: Mutex<Entries>,
}

impl KeyValues {
    pub(super) fn load(metadata: Arc<dyn Metadata>) -> Result<KeyValues, Error> {
        let mut entries = Entries::default();
        for (_, stored) in metadata.load::<String, Stored>(Table::KeyValues)? {
            entries.insert(stored);
        }
        Ok(KeyValues { metadata, entries: Mutex::new(entries) })
    }

    pub fn get(&self, namespace: &str, key: &str) -> Option<String> {
        self.entries.lock().get(namespace, key).cloned()
    }

    pub fn list(&self, namespace: &str) -> BTreeMap<String, String> {
        let entries = self.entries.lock();
        let from_first = entries.values.range((namespace.to_owned(), String::new())..);
        from_first
            .take_while(|((found, _), _)| found == namespace)
            .map(|((_, key), value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn put(&self, namespace: &str, key: &str, value: &str) -> Result<(), Error> {
        let mut entries = self.entries.lock();
        let mut count = entries.values.len();
        let mut bytes = entries.bytes + value.len();
        if let Some(old) = entries.get(namespace, key) {
            bytes -= old.len();
        } else {
            count += 1;
            bytes += namespace.len() + key.len();
        }
        Error::check_limit("key-value entries", count, MAX_ENTRIES)?;
        Error::check_limit("bytes of key-value entries", bytes, MAX_BYTES)?;
        let stored = Stored { namespace: namespace.into(), key: key.into(), value: value.into() };
        self.metadata.save(&[Change::put(
            Table::KeyValues,
            stored_key(namespace, key),
            &stored,
        )])?;
        entries.insert(stored);
        Ok(())
    }

    /// An unknown key is no error.
    pub fn delete(&self, namespace: &str, key: &str) -> Result<(), Error> {
        let mut entries = self.entries.lock();
        self.metadata.save(&[Change::delete(Table::KeyValues, stored_key(namespace, key))])?;
        entries.remove(namespace, key);
        Ok(())
    }
}
