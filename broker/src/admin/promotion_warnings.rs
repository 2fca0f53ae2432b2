//! What an operator should know after a promotion, although it does not stop one.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::site::Site;
use super::{GroupHost, GroupTask, Result};
use crate::group::VerdictLimits;
use crate::model::{GroupName, Lane, TopicName};

/// How many messages a lane has been delivered and has failed, since the broker started.
#[derive(Serialize, Deserialize)]
pub(super) struct CountFailures {
    group: GroupName,
    lane: Lane,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Failures {
    delivered: u64,
    failed: u64,
}

impl GroupTask for CountFailures {
    type Output = Failures;

    fn on_groups(self, host: GroupHost<'_>) -> Result<Failures> {
        let handle = host.groups.require(self.group.as_str())?;
        let outcomes = handle.peek(|group| group.outcomes()).into_iter();
        let failed = outcomes.filter(|(lane, _)| *lane == self.lane).map(|(_, it)| it.failed).sum();
        let totals = super::traffic::delivered_to(&handle);
        let own = totals.filter(|total| total.lane.as_ref() == Some(&self.lane));
        Ok(Failures { delivered: own.map(|total| total.messages).sum(), failed })
    }
}

/// `topics` are those that the lane had claimed.
pub(super) async fn find(
    site: &impl Site,
    group: &GroupName,
    lane: &Lane,
    topics: &BTreeSet<TopicName>,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let counts = site.ask_brokers(CountFailures { group: group.clone(), lane: lane.clone() }).await;
    let delivered: u64 = counts.found.iter().map(|(_, count)| count.delivered).sum();
    let failed: u64 = counts.found.iter().map(|(_, count)| count.failed).sum();
    if failed as f64 > delivered as f64 * VerdictLimits::default().max_failure_rate {
        warnings.push(format!(
            "lane {lane} has failed {failed} of {delivered} deliveries since the broker started; `graymq release finish` would have checked the canary first"
        ));
    }
    for (topic, rules) in site.read_policy().await.rules() {
        if topics.contains(topic) && rules.iter().any(|(marked, _)| marked == lane) {
            warnings.push(format!(
                "the rule of topic {topic} stays in force, and gives its share to the next canary in lane {lane} of any group; remove it with `graymq gray route {topic} --lane {lane} --off`"
            ));
        }
    }
    warnings
}
