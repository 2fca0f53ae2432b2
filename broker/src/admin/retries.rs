//! Delivering a group's retries before their time. The clock does not move.

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::controls::{advance_clock, require_enabled, require_enabled_everywhere};
use super::polling::poll;
use super::site::Site;
use super::{Cluster, ClusterTask, Result, Task};
use crate::core::Broker;
use crate::model::GroupName;

/// How many retries one command delivers, since the group serves nobody meanwhile.
const RETRIES_AT_ONCE: usize = 1000;

/// Delivers up to `limit` retries that are waiting now.
#[derive(Serialize, Deserialize)]
pub(super) struct DeliverRetries {
    group: GroupName,
    limit: usize,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Counts {
    delivered: usize,
    dead_letters: u64,
}

impl Task for DeliverRetries {
    type Output = Counts;

    async fn on_broker(self, broker: &Broker) -> Result<Counts> {
        let DeliverRetries { group, limit } = self;
        require_enabled(broker.settings.get().test_controls_enable)?;
        let mut delivered =
            broker.pending.hasten_retries(&group, limit, broker.clock.now().movable);
        if let Some(handle) = broker.groups.get(group.as_str()) {
            let left = limit - delivered;
            broker.groups.tell(&handle, |group, cx| delivered += group.hasten_retries(left, cx));
        }
        if delivered > 0 {
            advance_clock(broker, Duration::ZERO)?;
        }
        let stored = broker.topics.bounds(group.dead_letter_topic().as_str(), 0);
        Ok(Counts { delivered, dead_letters: stored.end.0 - stored.start.0 })
    }
}

/// Waits for a failed message, and delivers its retry.
pub(crate) struct Retry {
    pub group: GroupName,
    /// Goes on with all retries, until the group has this many dead letters.
    pub until_dead_letters: Option<NonZeroU64>,
    pub timeout: Duration,
}

pub(crate) enum Progress {
    Done,
    /// Retries were delivered, and more are needed.
    Delivered,
    /// What is missing.
    Waiting(String),
}

impl Retry {
    /// Does what can be done without waiting.
    pub async fn attempt(&self, site: &impl Site) -> Result<Progress> {
        let Some(wanted) = self.until_dead_letters else {
            return Ok(match self.deliver(site, 1).await?.delivered {
                0 => Progress::Waiting(NO_RETRY.to_owned()),
                _ => Progress::Done,
            });
        };
        let found = self.deliver(site, 0).await?.dead_letters;
        Ok(if found >= wanted.get() {
            Progress::Done
        } else if self.deliver(site, RETRIES_AT_ONCE).await?.delivered > 0 {
            Progress::Delivered
        } else {
            Progress::Waiting(format!("it has {found} of {wanted} dead letters, and {NO_RETRY}"))
        })
    }

    async fn deliver(&self, site: &impl Site, limit: usize) -> Result<Counts> {
        let command = DeliverRetries { group: self.group.clone(), limit };
        let parts = site.ask_brokers(command).await.require_found()?;
        Ok(Counts {
            delivered: parts.iter().map(|(_, part)| part.delivered).sum(),
            dead_letters: parts.iter().map(|(_, part)| part.dead_letters).sum(),
        })
    }

    async fn run(self, site: &impl Site) -> Result<()> {
        let goal = if self.until_dead_letters.is_some() { "the dead letters" } else { "a retry" };
        let check = || async {
            Ok(match self.attempt(site).await? {
                Progress::Done => ControlFlow::Break(()),
                Progress::Delivered => ControlFlow::Continue("it is still retrying".to_owned()),
                Progress::Waiting(missing) => ControlFlow::Continue(missing),
            })
        };
        poll(self.timeout, &format!("{goal} of group {}", self.group), check).await
    }
}

const NO_RETRY: &str = "no failed message waits for a retry; an orderly consumer retries by itself";

impl Task for Retry {
    type Output = ();

    async fn on_broker(self, broker: &Broker) -> Result<()> {
        self.run(broker).await
    }
}

impl ClusterTask for Retry {
    async fn on_cluster(self, cluster: &Cluster) -> Result<()> {
        require_enabled_everywhere(cluster).await?;
        self.run(cluster).await
    }
}
