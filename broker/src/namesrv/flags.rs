//! The gray policy that a name server owns: flags, strict lanes, topic rules and the switch.
//!
//! A change reads the flag store, edits the policy, and writes it back if the stored version is
//! still the same. Versions follow the wall clock, so they also order changes that were made in
//! different stores. Each broker keeps the latest policy that it was sent. A name server that is
//! behind, for example because it has lost its folder, takes the policy back from the brokers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, watch};

use crate::error::Error;
use crate::gray::{Policy, PolicyError};
use crate::model::Timestamp;
use crate::storage::{FlagStore, MetadataError, VersionedPolicy};

/// How often a shared store is asked whether another name server has changed it.
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// How long a reader waits for the store. After that it gets the last known policy.
const READ_TIMEOUT: Duration = Duration::from_millis(500);
/// A policy must fit into one frame to a broker.
const MAX_POLICY_BYTES: usize = 12 * 1024 * 1024;

/// Applies `edit` to a policy, and gives the result a later version.
pub(crate) fn next_version(
    base: VersionedPolicy,
    edit: impl Fn(&mut Policy) -> Result<(), PolicyError>,
) -> Result<VersionedPolicy, Error> {
    let mut policy = base.policy;
    edit(&mut policy)?;
    let bytes = serde_json::to_vec(&policy).map_or(usize::MAX, |json| json.len());
    Error::check_limit("bytes of flags and rules", bytes, MAX_POLICY_BYTES)?;
    let Timestamp(now) = Timestamp::by_system_clock();
    let version = base.version.saturating_add(1).max(now.cast_unsigned());
    Ok(VersionedPolicy { version, policy })
}

pub(crate) struct Flags {
    store: Box<dyn FlagStore>,
    /// What the store had when it last answered. The lock is held during each use of the store.
    stored: Mutex<Arc<VersionedPolicy>>,
    /// When and why a shared store failed. It is cleared when the store answers again.
    outage: parking_lot::Mutex<Option<(Instant, String)>>,
    /// The policy to send to brokers. It is later than the stored one only during an outage.
    latest: watch::Sender<Arc<VersionedPolicy>>,
}

impl Flags {
    /// How often a change is tried when it conflicts with other changes.
    pub const MAX_ATTEMPTS: usize = 100;

    pub fn new(store: Box<dyn FlagStore>) -> Flags {
        Flags {
            store,
            stored: Mutex::default(),
            outage: parking_lot::Mutex::default(),
            latest: watch::Sender::default(),
        }
    }

    /// The error for a change that has conflicted on every attempt.
    pub fn too_many_conflicts() -> Error {
        MetadataError::FlagStore("other changes keep coming first; try again".to_owned()).into()
    }

    /// Whether the latest use of a shared store has failed.
    pub fn is_down(&self) -> bool {
        self.outage.lock().is_some()
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// Watches the last known policy.
    pub fn watch(&self) -> watch::Receiver<Arc<VersionedPolicy>> {
        self.latest.subscribe()
    }

    pub fn latest(&self) -> Arc<VersionedPolicy> {
        Arc::clone(&self.latest.borrow())
    }

    /// The stored policy if the store answers promptly, and else the last known one.
    pub async fn current(&self) -> Arc<VersionedPolicy> {
        // An outage is logged where the store is followed.
        _ = tokio::time::timeout(READ_TIMEOUT, self.refresh()).await;
        self.latest()
    }

    /// Applies `edit` to the stored policy. After a conflict, `edit` is called again on the later
    /// one.
    pub async fn change(
        &self,
        edit: impl Fn(&mut Policy) -> Result<(), PolicyError>,
    ) -> Result<Arc<VersionedPolicy>, Error> {
        self.update(|stored| {
            let latest = self.latest();
            let policy = self.choose(stored, &latest).clone();
            let base = VersionedPolicy { version: stored.version.max(latest.version), policy };
            next_version(base, &edit).map(Some)
        })
        .await
    }

    /// Stores a broker's policy if it is later than the stored one. While the store is down, it
    /// still becomes the last known policy.
    pub async fn accept_if_later(&self, policy: VersionedPolicy) {
        if self.store_if_later(&policy).await.is_err() {
            self.publish(&Arc::new(policy));
        }
    }

    /// Reads the store again and again, and logs when an outage begins and ends. It never returns.
    pub async fn follow_store(&self) {
        let mut last_failure = None;
        loop {
            let failure = self.refresh().await.err().map(|cause| cause.to_string());
            if failure != last_failure {
                match &failure {
                    Some(cause) => tracing::error!(
                        "the last known flags stay in force, and cannot be changed: {}",
                        cause.escape_debug()
                    ),
                    None => tracing::info!("the flag store answers again"),
                }
            }
            last_failure = failure;
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        self.store_if_later(&self.latest()).await
    }

    /// Raises the stored version to that of `other`, if it is lower.
    async fn store_if_later(&self, other: &VersionedPolicy) -> Result<(), Error> {
        self.update(|stored| {
            if other.version <= stored.version {
                return Ok(None);
            }
            let policy = self.choose(stored, other).clone();
            // If the stored policy wins, it needs a still later version to replace `other` on
            // brokers.
            let version = if policy == other.policy {
                other.version
            } else {
                other.version.saturating_add(1)
            };
            Ok(Some(VersionedPolicy { version, policy }))
        })
        .await?;
        Ok(())
    }

    /// Chooses the later policy. But a shared store that is not empty always wins, so that a broker
    /// which was moved here from another cluster cannot overwrite it.
    fn choose<'a>(&self, stored: &'a VersionedPolicy, other: &'a VersionedPolicy) -> &'a Policy {
        let store_wins = self.store.is_shared() && stored.version > 0;
        if store_wins || stored.version >= other.version { &stored.policy } else { &other.policy }
    }

    /// Reads the store, writes the policy that `change` returns, if any, and publishes the result.
    async fn update(
        &self,
        change: impl Fn(&VersionedPolicy) -> Result<Option<VersionedPolicy>, Error>,
    ) -> Result<Arc<VersionedPolicy>, Error> {
        let started = Instant::now();
        let mut stored = self.stored.lock().await;
        // If the store has failed while this call waited for the lock, fail at once. Otherwise each
        // waiting call would wait for its own timeout, one after another.
        if let Some((failed_at, cause)) = &*self.outage.lock()
            && *failed_at > started
        {
            return Err(MetadataError::FlagStore(cause.clone()).into());
        }
        for _ in 0..Self::MAX_ATTEMPTS {
            if let Some(read) = self.track_outage(self.store.read(stored.version).await)? {
                *stored = Arc::new(read);
            }
            if let Some(new) = change(&stored)? {
                if !self.track_outage(self.store.replace(stored.version, &new).await)? {
                    continue;
                }
                *stored = Arc::new(new);
            }
            self.publish(&stored);
            return Ok(Arc::clone(&stored));
        }
        Err(Self::too_many_conflicts())
    }

    fn track_outage<T>(&self, outcome: Result<T, MetadataError>) -> Result<T, MetadataError> {
        *self.outage.lock() = match &outcome {
            Err(MetadataError::FlagStore(cause)) => Some((Instant::now(), cause.clone())),
            _ => None,
        };
        outcome
    }

    fn publish(&self, policy: &Arc<VersionedPolicy>) {
        self.latest.send_if_modified(|latest| {
            let is_later = policy.version > latest.version;
            if is_later {
                *latest = Arc::clone(policy);
            }
            is_later
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use futures_util::future::{BoxFuture, join_all};

    use super::*;

    type StoreResult<'a, T> = BoxFuture<'a, Result<T, MetadataError>>;

    /// Fails each use after a while, and counts them.
    struct Silent(Arc<AtomicUsize>);

    impl Silent {
        fn time_out<T>(&self) -> StoreResult<'_, T> {
            self.0.fetch_add(1, Ordering::Relaxed);
            Box::pin(async {
                tokio::time::sleep(Duration::from_millis(1)).await;
                Err(MetadataError::FlagStore("no answer".to_owned()))
            })
        }
    }

    impl FlagStore for Silent {
        fn is_shared(&self) -> bool {
            true
        }

        fn read(&self, _: u64) -> StoreResult<'_, Option<VersionedPolicy>> {
            self.time_out()
        }

        fn replace<'a>(&'a self, _: u64, _: &'a VersionedPolicy) -> StoreResult<'a, bool> {
            self.time_out()
        }
    }

    #[tokio::test]
    async fn changes_that_queue_for_a_silent_store_share_one_timeout() {
        let uses = Arc::default();
        let flags = Flags::new(Box::new(Silent(Arc::clone(&uses))));
        for round in 1..=2 {
            for outcome in join_all((0..8).map(|_| flags.change(|_| Ok(())))).await {
                assert_eq!(outcome.unwrap_err().to_string(), "the flag store failed: no answer");
            }
            assert_eq!(uses.load(Ordering::Relaxed), round);
        }
    }
}
