//! Promotion on one broker, as a whole and in the steps that a cluster takes on each of its brokers.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::core::Broker;
use crate::error::Error;
use crate::group::{Difference, Promotion};
use crate::model::{ClientId, GroupName, Lane};
use crate::sys::blocking;

/// How often a promotion looks whether its lane has drained.
const DRAIN_POLL: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct PromoteOptions {
    pub lane: Lane,
    /// The one member to promote; all of them if absent.
    pub client: Option<ClientId>,
    /// How long to wait for the lane to drain.
    pub timeout: Duration,
    /// Neither wait nor compare subscriptions.
    pub force: bool,
}

impl PromoteOptions {
    /// Waits until nothing is `owed`, or not at all if forced, and returns what is left.
    pub async fn drain<E: From<Error>, F: Future<Output = Result<u64, E>>>(
        &self,
        group: &GroupName,
        owed: impl Fn() -> F,
    ) -> Result<u64, E> {
        let (PromoteOptions { lane, timeout, force, .. }, began) = (self, Instant::now());
        loop {
            let owed = owed().await?;
            if owed == 0 || *force {
                return Ok(owed);
            }
            if began.elapsed() >= *timeout {
                return Err(Error::Inapplicable(format!(
                    "lane {lane} of group {group} has not drained: it is still owed {owed} of its messages after {} s; wait longer, or force it and normal takes them over",
                    timeout.as_secs(),
                )).into());
            }
            tokio::time::sleep(DRAIN_POLL).await;
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PromotionReport {
    pub promoted: Vec<ClientId>,
    /// Whether the lane's claims have ended; not while it has other members, or is strict.
    pub lane_ended: bool,
    /// How the promoted subscriptions differ from what normal had.
    pub differences: Vec<Difference>,
    /// What a forced promotion found the lane still owed.
    pub undrained: u64,
}

impl Broker {
    /// Waits for a lane to drain, then flags its members normal. Until then nothing has changed,
    /// so the future may be dropped.
    pub async fn promote(
        &self,
        group: &GroupName,
        options: &PromoteOptions,
    ) -> Result<PromotionReport, Error> {
        let asked = self.plan_promotion(group, options)?;
        self.check_own_policy()?;
        let undrained =
            options.drain(group, || async { self.left_to_drain(group, &asked) }).await?;
        // Members may have come and gone during the wait.
        let promotion = self.plan_promotion(group, options)?;
        self.change_policy(|policy| policy.promote(group, &promotion.clients))?;
        Ok(PromotionReport {
            lane_ended: self.finish_promotion(group, &promotion)?,
            promoted: promotion.clients,
            differences: promotion.differences,
            undrained,
        })
    }

    pub fn plan_promotion(
        &self,
        group: &GroupName,
        PromoteOptions { lane, client, force, .. }: &PromoteOptions,
    ) -> Result<Promotion, Error> {
        let cell = self.groups.require(group.as_str())?;
        Ok(self.inspect_group(&cell, |group, cx| {
            group.plan_promotion(lane, client.as_ref(), *force, cx)
        })?)
    }

    pub fn left_to_drain(&self, group: &GroupName, promotion: &Promotion) -> Result<u64, Error> {
        let cell = self.groups.require(group.as_str())?;
        Ok(blocking(|| self.inspect_group(&cell, |group, cx| group.left_to_drain(promotion, cx)))?)
    }

    /// Ends the lane if the policy has moved its last member out. Tells whether it did.
    pub fn finish_promotion(
        &self,
        group: &GroupName,
        promotion: &Promotion,
    ) -> Result<bool, Error> {
        let cell = self.groups.require(group.as_str())?;
        self.with_group(&cell, |group, cx| Ok(group.finish_promotion(promotion, cx)))
    }
}
