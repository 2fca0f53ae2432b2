//! Keeps the policy the same on a name server and on its brokers.
//!
//! Name servers that share a flag store agree through that store. Otherwise they agree through the
//! brokers: each proposes its change to the first broker by name, and that broker refuses a change
//! which was not made from its latest version.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Mutex, oneshot};

use super::channel::{BrokerChannel, ask};
use super::channels::BrokerChannels;
use super::policy_commands::{AdoptPolicy, FindLaterPolicy, ProposePolicy};
use crate::admin::{Error, Result};
use crate::gray::{Policy, PolicyError};
use crate::namesrv::{Flags, next_version};
use crate::storage::VersionedPolicy;

/// How often the policy is sent again to a broker that has not accepted it.
const RETRY_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct ClusterPolicy {
    flags: Arc<Flags>,
    channels: Arc<BrokerChannels>,
    /// Held during a proposal, so that this name server's own changes do not conflict.
    proposing: Mutex<()>,
}

impl ClusterPolicy {
    pub fn new(flags: Arc<Flags>, channels: Arc<BrokerChannels>) -> ClusterPolicy {
        ClusterPolicy { flags, channels, proposing: Mutex::default() }
    }

    /// Sends a broker the policy, and every later version until its channel closes. The future
    /// ends after the first attempt.
    pub fn keep_updated(
        &self,
        channel: Arc<dyn BrokerChannel>,
    ) -> impl Future<Output = ()> + use<> {
        let (attempted, first_attempt) = oneshot::channel();
        tokio::spawn(send_updates(Arc::clone(&self.flags), channel, attempted));
        async { _ = first_attempt.await }
    }

    pub async fn current(&self) -> Arc<VersionedPolicy> {
        self.read_from_brokers().await;
        self.flags.current().await
    }

    pub async fn change(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError>,
    ) -> Result<Arc<VersionedPolicy>> {
        let brokers = self.read_from_brokers().await;
        let changed = match self.propose(&brokers, &edit).await? {
            Some(changed) => changed,
            None => self.flags.change(&edit).await?,
        };
        let answers = self.channels.ask_all(&AdoptPolicy(Arc::clone(&changed))).await;
        if let Err(Error { kind, cause }) = answers.require_all() {
            let stored = "the change is stored, and each broker takes it as soon as it can";
            return Err(Error::new(kind, format_args!("{stored}, but {cause}")));
        }
        Ok(changed)
    }

    /// Proposes a change to the first of `brokers` that answers, and returns the new policy.
    /// Returns `None` if none of them answers.
    async fn propose(
        &self,
        brokers: &[String],
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError>,
    ) -> Result<Option<Arc<VersionedPolicy>>> {
        let _proposing = self.proposing.lock().await;
        'brokers: for broker in brokers {
            for _ in 0..Flags::MAX_ATTEMPTS {
                let base = Arc::unwrap_or_clone(self.flags.current().await);
                let proposal =
                    ProposePolicy { base: base.version, new: next_version(base, &edit)? };
                match self.channels.ask_one(broker, &proposal).await {
                    Ok(None) => {
                        self.flags.accept_if_later(proposal.new.clone()).await;
                        return Ok(Some(Arc::new(proposal.new)));
                    }
                    // Another name server's change came first, so the edit is made again on that.
                    Ok(Some(later)) => self.flags.accept_if_later(later).await,
                    Err(_) => continue 'brokers,
                }
            }
            return Err(Flags::too_many_conflicts().into());
        }
        Ok(None)
    }

    /// Takes the latest policy from the brokers, and returns those that answered, sorted by name.
    /// With a shared flag store this is not needed, and no broker is asked.
    async fn read_from_brokers(&self) -> Vec<String> {
        if self.flags.is_shared() {
            return Vec::new();
        }
        let question = FindLaterPolicy { than: self.flags.latest().version };
        let answers = self.channels.ask_all(&question).await.found;
        let brokers = answers.iter().map(|(broker, _)| broker.clone()).collect();
        let later_policies = answers.into_iter().filter_map(|(_, later)| later);
        if let Some(latest) = later_policies.max_by_key(|later| later.version) {
            self.flags.accept_if_later(latest).await;
        }
        brokers
    }
}

/// Drops `attempted` after the first attempt.
async fn send_updates(
    flags: Arc<Flags>,
    channel: Arc<dyn BrokerChannel>,
    attempted: oneshot::Sender<()>,
) {
    // This may be the first read of the flag store since the name server started.
    flags.current().await;
    let mut versions = flags.watch();
    let mut attempted = Some(attempted);
    let mut accepted_version = None;
    while !channel.is_closed() {
        let latest = Arc::clone(&versions.borrow_and_update());
        let version = latest.version;
        if accepted_version != Some(version) {
            if ask(&*channel, &AdoptPolicy(latest)).await.is_ok() {
                accepted_version = Some(version);
            }
            drop(attempted.take());
            // The broker may be ahead, for example if this name server has lost its folder.
            if let Ok(Some(later)) = ask(&*channel, &FindLaterPolicy { than: version }).await {
                flags.accept_if_later(later).await;
            }
        }
        _ = tokio::time::timeout(RETRY_INTERVAL, versions.changed()).await;
    }
}
