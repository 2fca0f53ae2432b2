//! The gray policy as a name server owns it.
//!
//! A change reads the store, edits what it finds and writes that back unless somebody else came
//! first. Versions follow the wall clock, so that they also order changes made in stores that know
//! nothing of each other. Brokers keep the latest policy that they were given, and a name server
//! that is behind, as after losing its folder, takes it back from them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, watch};

use crate::error::Error;
use crate::gray::{Policy, PolicyError};
use crate::model::Timestamp;
use crate::storage::{FlagStore, MetadataError, VersionedPolicy};

/// How often a shared store is asked whether another name server has changed it.
const POLL: Duration = Duration::from_millis(200);
/// How long one who only reads waits for the store, before it makes do with the last known policy.
const READ_PATIENCE: Duration = Duration::from_millis(500);
/// A policy must fit into one frame to a broker.
const MAX_POLICY_BYTES: usize = 12 * 1024 * 1024;

impl VersionedPolicy {
    /// What `edit` makes of it, under a later version.
    pub fn edited(
        mut self,
        edit: impl Fn(&mut Policy) -> Result<(), PolicyError>,
    ) -> Result<VersionedPolicy, Error> {
        edit(&mut self.policy)?;
        let bytes = serde_json::to_vec(&self.policy).map_or(usize::MAX, |json| json.len());
        Error::check_limit("bytes of flags and rules", bytes, MAX_POLICY_BYTES)?;
        let Timestamp(now) = Timestamp::by_system_clock();
        self.version = self.version.saturating_add(1).max(now.cast_unsigned());
        Ok(self)
    }
}

pub(crate) struct Flags {
    store: Box<dyn FlagStore>,
    /// What the store had when it last answered. Held during each use of the store.
    stored: Mutex<Arc<VersionedPolicy>>,
    /// When and why a shared store failed, until it answers again.
    outage: parking_lot::Mutex<Option<(Instant, String)>>,
    /// What brokers are to have. It is ahead of the store only while that cannot be reached.
    latest: watch::Sender<Arc<VersionedPolicy>>,
}

impl Flags {
    /// How often a change starts over because another one came first.
    pub const MAX_ATTEMPTS: usize = 100;

    pub fn new(store: Box<dyn FlagStore>) -> Flags {
        Flags {
            store,
            stored: Mutex::default(),
            outage: parking_lot::Mutex::default(),
            latest: watch::Sender::default(),
        }
    }

    /// The refusal of a change that has used up its attempts.
    pub fn outrun() -> Error {
        MetadataError::FlagStore("other changes keep coming first; try again".to_owned()).into()
    }

    /// Whether the latest use of a shared store has failed.
    pub fn is_down(&self) -> bool {
        self.outage.lock().is_some()
    }

    pub fn is_shared(&self) -> bool {
        self.store.is_shared()
    }

    /// The last known policy, and word of each later one.
    pub fn watch(&self) -> watch::Receiver<Arc<VersionedPolicy>> {
        self.latest.subscribe()
    }

    pub fn latest(&self) -> Arc<VersionedPolicy> {
        Arc::clone(&self.latest.borrow())
    }

    /// The stored policy if the store answers promptly, and else the last known one.
    pub async fn current(&self) -> Arc<VersionedPolicy> {
        // An outage is logged where the store is followed.
        _ = tokio::time::timeout(READ_PATIENCE, self.refresh()).await;
        self.latest()
    }

    /// Applies `edit` to the stored policy. It may be called again, on a later one.
    pub async fn change(
        &self,
        edit: impl Fn(&mut Policy) -> Result<(), PolicyError>,
    ) -> Result<Arc<VersionedPolicy>, Error> {
        self.revise(|stored| {
            let latest = self.latest();
            let policy = self.prevailing(stored, &latest).clone();
            VersionedPolicy { version: stored.version.max(latest.version), policy }
                .edited(&edit)
                .map(Some)
        })
        .await
    }

    /// Takes in what a broker has. While the store is down, that is the best there is.
    pub async fn offer(&self, offered: VersionedPolicy) {
        if self.settle(&offered).await.is_err() {
            self.publish(&Arc::new(offered));
        }
    }

    /// Reads the store, for as long as it is polled, and logs when that starts and stops failing.
    pub async fn follow_store(&self) {
        let mut failure = None;
        loop {
            match (self.refresh().await.map_err(|cause| cause.to_string()), failure.take()) {
                (Ok(()), Some(_)) => tracing::info!("the flag store answers again"),
                (Ok(()), None) => {}
                (Err(cause), earlier) => {
                    if earlier.as_ref() != Some(&cause) {
                        tracing::error!(
                            "the last known flags stay in force, and cannot be changed: {}",
                            cause.escape_debug()
                        );
                    }
                    failure = Some(cause);
                }
            }
            tokio::time::sleep(POLL).await;
        }
    }

    async fn refresh(&self) -> Result<(), Error> {
        self.settle(&self.latest()).await
    }

    /// Brings the store up to the version of `other`, if it is behind.
    async fn settle(&self, other: &VersionedPolicy) -> Result<(), Error> {
        let catch_up = |stored: &VersionedPolicy| {
            Ok((other.version > stored.version).then(|| {
                let policy = self.prevailing(stored, other);
                let version = other.version.saturating_add((*policy != other.policy).into());
                VersionedPolicy { version, policy: policy.clone() }
            }))
        };
        self.revise(catch_up).await.map(drop)
    }

    /// The later of two, except that a shared store which has been written to is always right: a
    /// broker that was moved here from another cluster must not overwrite it.
    fn prevailing<'a>(
        &self,
        stored: &'a VersionedPolicy,
        other: &'a VersionedPolicy,
    ) -> &'a Policy {
        let is_authority = self.store.is_shared() && stored.version > 0;
        if is_authority || stored.version >= other.version { &stored.policy } else { &other.policy }
    }

    /// Reads the store, writes what `revise` makes of that, if anything, and publishes the result.
    async fn revise(
        &self,
        revise: impl Fn(&VersionedPolicy) -> Result<Option<VersionedPolicy>, Error>,
    ) -> Result<Arc<VersionedPolicy>, Error> {
        let asked = Instant::now();
        let mut stored = self.stored.lock().await;
        // Otherwise all who queue for a silent store would sit out its timeout, one after another.
        if let Some((_, cause)) = self.outage.lock().as_ref().filter(|(at, _)| *at > asked) {
            return Err(MetadataError::FlagStore(cause.clone()).into());
        }
        for _ in 0..Self::MAX_ATTEMPTS {
            if let Some(read) = self.noted(self.store.read(stored.version).await)? {
                *stored = Arc::new(read);
            }
            if let Some(new) = revise(&stored)? {
                if !self.noted(self.store.replace(stored.version, &new).await)? {
                    continue;
                }
                *stored = Arc::new(new);
            }
            self.publish(&stored);
            return Ok(Arc::clone(&stored));
        }
        Err(Self::outrun())
    }

    fn noted<T>(&self, outcome: Result<T, MetadataError>) -> Result<T, MetadataError> {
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

    use futures_util::future::join_all;

    use super::*;
    use crate::storage::StoreResult;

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
