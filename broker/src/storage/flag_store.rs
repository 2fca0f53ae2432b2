//! Where a name server stores the gray policy: the interface, and the store in its own metadata.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::metadata::{Change, Metadata, MetadataError, Table};
use crate::gray::Policy;

const KEY: &str = "cluster_policy";

/// A policy that name servers own. A higher version is a later policy.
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

    /// Returns the stored policy, or `None` if it still has the `known` version.
    fn read(&self, known: u64) -> StoreResult<'_, Option<VersionedPolicy>>;

    /// Stores `new` if the stored version is still `old`, and returns whether it did.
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
        let changed = (stored.version != known).then(|| stored.clone());
        Box::pin(std::future::ready(Ok(changed)))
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
