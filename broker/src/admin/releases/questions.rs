//! What the release commands ask each broker, and the sums of the answers.
//!
//! A broker that does not have the group answers as for a group with no member. A broker that is too
//! old for releases does not know these commands, so no release starts while there is one.

use std::collections::BTreeMap;
use std::slice;

use serde::{Deserialize, Serialize};

use crate::admin::site::Site;
use crate::admin::{GroupHost, GroupTask, Result, merge};
use crate::gray::Filters;
use crate::group::{Context, Figures, Group, RollbackReport, Survey};
use crate::model::GroupName;

fn inspect<T: Default>(
    host: GroupHost<'_>,
    group: &GroupName,
    report: impl FnOnce(&Group, &Context<'_>) -> T,
) -> T {
    let handle = host.groups.get(group.as_str());
    handle.map(|handle| host.groups.inspect(&handle, report)).unwrap_or_default()
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct SurveyGroup(GroupName);

impl GroupTask for SurveyGroup {
    type Output = Survey;

    fn groups_read(&self) -> &[GroupName] {
        slice::from_ref(&self.0)
    }

    fn on_groups(self, host: GroupHost<'_>) -> Result<Survey> {
        Ok(inspect(host, &self.0, Group::survey))
    }
}

/// The group's members on all brokers.
pub(super) async fn survey(site: &impl Site, group: &GroupName) -> Result<Survey> {
    let parts = site.ask_brokers(SurveyGroup(group.clone())).await.require_found()?;
    Ok(parts.into_iter().map(|(_, part)| part).fold(Survey::default(), Survey::and))
}

#[derive(Serialize, Deserialize)]
pub(in crate::admin) struct MeasureReleases(Vec<GroupName>);

impl GroupTask for MeasureReleases {
    type Output = BTreeMap<GroupName, Figures>;

    fn groups_read(&self) -> &[GroupName] {
        &self.0
    }

    fn on_groups(self, host: GroupHost<'_>) -> Result<Self::Output> {
        let measure = |group: &Group, cx: &Context<'_>| {
            group.measure_release(|position| host.groups.age_of(position), cx)
        };
        Ok(self.0.iter().map(|group| (group.clone(), inspect(host, group, measure))).collect())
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

impl GroupTask for PlanReleaseEnd {
    type Output = RollbackReport;

    fn groups_read(&self) -> &[GroupName] {
        slice::from_ref(&self.group)
    }

    fn on_groups(self, host: GroupHost<'_>) -> Result<RollbackReport> {
        Ok(inspect(host, &self.group, |group, cx| group.plan_release_end(&self.filters, cx)))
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
