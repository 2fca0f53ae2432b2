//! Carrying the policy between a name server and its brokers.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;

use super::{BrokerChannel, Cluster, ask};
use crate::admin::policy::{AdoptPolicy, FindLaterPolicy, ProposePolicy};
use crate::admin::{Error, Result};
use crate::gray::{Policy, PolicyError};
use crate::namesrv::Flags;
use crate::storage::VersionedPolicy;

/// How often a broker that has failed to take the policy is given it again.
const RETRY: Duration = Duration::from_secs(1);

impl Cluster {
    /// Gives a broker the policy, and each later one for as long as its connection lasts. The
    /// future ends after the first attempt.
    pub(super) fn supply(
        self: &Arc<Self>,
        channel: Arc<dyn BrokerChannel>,
    ) -> impl Future<Output = ()> + use<> {
        let (cluster, (attempted, first_attempt)) = (Arc::clone(self), oneshot::channel::<()>());
        tokio::spawn(async move {
            // Nothing else may have read the store since the start.
            cluster.flags.current().await;
            let (mut policy, mut attempted, mut given) =
                (cluster.flags.watch(), Some(attempted), None);
            while !channel.is_closed() {
                let latest = Arc::clone(&policy.borrow_and_update());
                let version = latest.version;
                if given != Some(version) {
                    given = ask(&*channel, &AdoptPolicy(latest)).await.ok().map(|()| version);
                    drop(attempted.take());
                    if let Ok(Some(later)) =
                        ask(&*channel, &FindLaterPolicy { than: version }).await
                    {
                        cluster.flags.offer(later).await;
                    }
                }
                _ = tokio::time::timeout(RETRY, policy.changed()).await;
            }
        });
        async { _ = first_attempt.await }
    }

    /// The last known policy.
    pub(in crate::admin) async fn policy(&self) -> Arc<VersionedPolicy> {
        self.catch_up().await;
        self.flags.current().await
    }

    /// Stores a change, and returns when every broker has it in force.
    pub(in crate::admin) async fn change_policy(
        &self,
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError>,
    ) -> Result<Arc<VersionedPolicy>> {
        let judges = self.catch_up().await;
        let changed = match self.change_before(&judges, &edit).await? {
            Some(changed) => changed,
            None => self.flags.change(&edit).await?,
        };
        self.ask_all(&AdoptPolicy(Arc::clone(&changed))).await.require_all().map_err(|Error { kind, cause }| {
            Error::new(kind, format_args!("the change is stored, and each broker takes it as soon as it can, but {cause}"))
        })?;
        Ok(changed)
    }

    /// Makes a change on the first of `judges` that will hear it, if any does. Name servers that
    /// share no store come to the same broker, which so puts their changes in one order.
    async fn change_before(
        &self,
        judges: &[String],
        edit: impl Fn(&mut Policy) -> std::result::Result<(), PolicyError>,
    ) -> Result<Option<Arc<VersionedPolicy>>> {
        let _turn = self.proposing.lock().await;
        'judges: for judge in judges {
            for _ in 0..Flags::MAX_ATTEMPTS {
                let base = Arc::unwrap_or_clone(self.flags.current().await);
                let proposal = ProposePolicy { base: base.version, new: base.edited(&edit)? };
                match self.ask_one(judge, &proposal).await {
                    Ok(Some(later)) => self.flags.offer(later).await,
                    Ok(None) => {
                        self.flags.offer(proposal.new.clone()).await;
                        return Ok(Some(Arc::new(proposal.new)));
                    }
                    Err(_) => continue 'judges,
                }
            }
            return Err(Flags::outrun().into());
        }
        Ok(None)
    }

    /// Without a shared store, only the brokers know what was changed through other name servers.
    /// Returns those that have said so, in the order of their names.
    async fn catch_up(&self) -> Vec<String> {
        if self.flags.is_shared() {
            return Vec::new();
        }
        let answers = self.ask_all(&FindLaterPolicy { than: self.flags.latest().version }).await;
        let (brokers, later): (_, Vec<_>) = answers.found.into_iter().unzip();
        if let Some(latest) = later.into_iter().flatten().max_by_key(|later| later.version) {
            self.flags.offer(latest).await;
        }
        brokers
    }
}
