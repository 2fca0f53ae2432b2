//! What the release commands ask each broker, and the sums of the answers.
//!
//! A broker that does not have the group answers as for a group with no member. A broker that is too
//! old for releases does not know these commands, so no release starts while there is one.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::admin::groups::age_of;
use crate::admin::site::Site;
use crate::admin::{Result, Task, merge};
use crate::core::Broker;
use crate::gray::Filters;
use crate::group::{Context, Figures, Group, RollbackReport, Survey};
use crate::model::GroupName;

fn inspect<T: Default>(
    broker: &Broker,
    group: &GroupName,
    report: impl FnOnce(&Group, &Context<'_>) -> T,
) -> T {
    let handle = broker.groups.get(group.as_str());
    handle.map(|handle| broker.groups.inspect(&handle, report)).unwrap_or_default()
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct SurveyGroup(GroupName);

impl Task for SurveyGroup {
    type Output = Survey;

    async fn on_broker(self, broker: &Broker) -> Result<Survey> {
        Ok(inspect(broker, &self.0, Group::survey))
    }
}

/// The group's members on all brokers.
pub(super) async fn survey(site: &impl Site, group: &GroupName) -> Result<Survey> {
    let parts = site.ask_brokers(SurveyGroup(group.clone())).await.require_found()?;
    Ok(parts.into_iter().map(|(_, part)| part).fold(Survey::default(), Survey::and))
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct MeasureReleases(Vec<GroupName>);

impl Task for MeasureReleases {
    type Output = BTreeMap<GroupName, Figures>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let measure = |group: &Group, cx: &Context<'_>| {
            group.measure_release(|position| age_of(broker, position), cx)
        };
        Ok(self.0.iter().map(|group| (group.clone(), inspect(broker, group, measure))).collect())
    }
}

/// The figures of these groups' releases on all brokers.
pub(super) async fn measure(
    site: &impl Site,
    groups: Vec<GroupName>,
) -> Result<BTreeMap<GroupName, Figures>> {
    let mut sums = BTreeMap::<GroupName, Figures>::new();
    if !groups.is_empty() {
        site.check_is_whole()?;
        let parts = site.ask_brokers(MeasureReleases(groups)).await.require_found()?;
        for (group, part) in parts.into_iter().flat_map(|(_, part)| part) {
            let sum = sums.remove(&group).unwrap_or_default().and(part);
            sums.insert(group, sum);
        }
    }
    Ok(sums)
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct PlanReleaseEnd {
    group: GroupName,
    filters: Filters,
}

impl Task for PlanReleaseEnd {
    type Output = RollbackReport;

    async fn on_broker(self, broker: &Broker) -> Result<RollbackReport> {
        Ok(inspect(broker, &self.group, |group, cx| group.plan_release_end(&self.filters, cx)))
    }
}

/// What happens to the lag if the release ends now, and `filters` are then the group's. A broker
/// that does not answer is left out, because it must not delay an abort.
pub(super) async fn plan_end(
    site: &impl Site,
    group: &GroupName,
    filters: &Filters,
) -> RollbackReport {
    let plan = PlanReleaseEnd { group: group.clone(), filters: filters.clone() };
    merge::rollback(site.ask_brokers(plan).await.found)
}
