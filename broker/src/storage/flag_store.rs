//! The port through which a name server stores the gray policy, and its embedded form.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::gray::Policy;
use crate::storage::{Change, Metadata, MetadataError, Table};

const KEY: &str = "cluster_policy";

/// A policy that name servers own. Of two, the one with the higher version is the later.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct VersionedPolicy {
    /// 0 until the first change.
    pub version: u64,
    pub policy: Policy,
}

pub(crate) type StoreResult<'a, T> = BoxFuture<'a, Result<T, MetadataError>>;

pub(crate) trait FlagStore: Send + Sync {
    /// Whether other name servers use it too.
    fn is_shared(&self) -> bool;

    /// What is stored, unless that has the `known` version.
    fn read(&self, known: u64) -> StoreResult<'_, Option<VersionedPolicy>>;

    /// Stores `new` if the stored version is still `old`, and tells whether it was.
    fn replace<'a>(&'a self, old: u64, new: &'a VersionedPolicy) -> StoreResult<'a, bool>;
}

/// The policy in the name server's own metadata.
pub(crate) struct EmbeddedFlags {
    metadata: Arc<dyn Metadata>,
    stored: Mutex<VersionedPolicy>,
}

impl EmbeddedFlags {
    pub fn load(metadata: Arc<dyn Metadata>) -> Result<EmbeddedFlags, MetadataError> {
        Ok(EmbeddedFlags { stored: Mutex::new(metadata.load_state(KEY)?), metadata })
    }
}

impl FlagStore for EmbeddedFlags {
    fn is_shared(&self) -> bool {
        false
    }

    fn read(&self, known: u64) -> StoreResult<'_, Option<VersionedPolicy>> {
        let stored = self.stored.lock();
        Box::pin(std::future::ready(Ok((stored.version != known).then(|| stored.clone()))))
    }

    fn replace<'a>(&'a self, old: u64, new: &'a VersionedPolicy) -> StoreResult<'a, bool> {
        Box::pin(async move {
            let mut stored = self.stored.lock();
            if stored.version != old {
                return Ok(false);
            }
            self.metadata.save(&[Change::put(Table::State, KEY, new)])?;
            stored.clone_from(new);
            Ok(true)
        })
    }
}
