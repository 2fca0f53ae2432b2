//! One kind of the Kafka gateway's stored values, with a row for each key.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::gateway::Result;
use crate::model::foreign_names;
use crate::storage::{Change, Metadata, MetadataError, Table};

pub(super) struct Rows<K, V> {
    metadata: Arc<dyn Metadata>,
    /// Each row is named by this and the JSON of its key.
    prefix: String,
    types: PhantomData<fn(K, V)>,
}

impl<K: Serialize + DeserializeOwned, V: Serialize + DeserializeOwned> Rows<K, V> {
    pub fn new(metadata: &Arc<dyn Metadata>, kind: &str) -> Self {
        Rows {
            metadata: Arc::clone(metadata),
            prefix: format!("kafka/{kind}/"),
            types: PhantomData,
        }
    }

    pub fn load(&self) -> Result<Vec<(K, V)>> {
        let rows = self.metadata.read(Table::State)?;
        let parse = |(name, value): &(String, Vec<u8>)| {
            let key = name.strip_prefix(&self.prefix)?;
            let row = || Ok((serde_json::from_str(key)?, serde_json::from_slice(value)?));
            Some(foreign_names::allow(row).map_err(|cause: serde_json::Error| {
                let (table, key, cause) = (Table::State.name(), name.clone(), cause.to_string());
                MetadataError::Unreadable { table, key, cause }.into()
            }))
        };
        rows.iter().filter_map(parse).collect()
    }

    /// Stores all of the rows, or none. A row without a value is deleted.
    pub fn save<'a>(&self, rows: impl IntoIterator<Item = (K, Option<&'a V>)>) -> Result<()>
    where
        V: 'a,
    {
        let change = |(key, value): (K, Option<&V>)| {
            let key = serde_json::to_string(&key).expect("a key is text and numbers");
            let name = format!("{}{key}", self.prefix);
            match value {
                Some(value) => Change::put(Table::State, name, value),
                None => Change::delete(Table::State, name),
            }
        };
        Ok(self.metadata.save(&Vec::from_iter(rows.into_iter().map(change)))?)
    }
}
