//! The commands that read releases. The JSON of their reports is part of the HTTP API.

use serde::{Deserialize, Serialize};

use super::questions::measure;
use crate::admin::Result;
use crate::admin::site::{Site, SiteTask};
use crate::gray::{Difference, Filters, PolicyError, Release, ReleaseEvent, ReleaseState, Share};
use crate::group::{Check, Figures, PausedMember, VerdictLimits};
use crate::model::{GroupName, Lane};

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReleaseReport {
    pub group: GroupName,
    pub state: ReleaseState,
    pub lane: Lane,
    /// With `auto`, the highest weight that any broker has reached.
    pub weight: Share,
    pub auto: bool,
    pub orderly: bool,
    pub baseline: Filters,
    /// How the canary's subscriptions differ from the baseline.
    pub differences: Vec<Difference>,
    pub paused: Vec<PausedMember>,
    /// With the default limits. A cleared release has none.
    pub check: Option<Check>,
    /// Why the brokers' figures are missing. `check`, `paused` and `differences` are then empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unmeasured: Option<String>,
    pub history: Vec<ReleaseEvent>,
}

impl ReleaseReport {
    pub fn is_open(&self) -> bool {
        self.state == ReleaseState::Open
    }

    fn new(group: &GroupName, release: &Release, figures: Option<&Figures>) -> ReleaseReport {
        let canary = match release.state {
            ReleaseState::Finished => Some(&release.finished_with),
            _ => figures.map(|it| &it.canary_filters).filter(|filters| !filters.is_empty()),
        };
        let raised = figures.filter(|_| release.auto).map(|figures| figures.weight);
        ReleaseReport {
            group: group.clone(),
            state: release.state,
            lane: release.lane.clone(),
            weight: raised.unwrap_or(release.weight),
            auto: release.auto,
            orderly: release.orderly,
            baseline: release.baseline.clone(),
            differences: canary.map(|it| release.baseline.differences(it)).unwrap_or_default(),
            paused: figures.iter().flat_map(|figures| &figures.paused).cloned().collect(),
            check: figures.map(|it| Check::judge(release.state, it, VerdictLimits::default())),
            unmeasured: None,
            history: release.history.clone(),
        }
    }
}

/// The decisions are shown even if the figures cannot be had.
async fn report_all(site: &impl Site, releases: &[(&GroupName, &Release)]) -> Vec<ReleaseReport> {
    let in_force = releases.iter().filter(|(_, release)| release.state != ReleaseState::Cleared);
    let measured = measure(site, in_force.map(|&(group, _)| group.clone()).collect()).await;
    let report = |&(group, release): &(&GroupName, &Release)| match &measured {
        Ok(figures) => ReleaseReport::new(group, release, figures.get(group)),
        Err(error) => ReleaseReport {
            unmeasured: Some(error.to_string()),
            ..ReleaseReport::new(group, release, None)
        },
    };
    releases.iter().map(report).collect()
}

pub(super) async fn report(
    site: &impl Site,
    group: &GroupName,
    release: &Release,
) -> ReleaseReport {
    report_all(site, &[(group, release)]).await.swap_remove(0)
}

pub(crate) struct ShowRelease(pub GroupName);

impl SiteTask for ShowRelease {
    type Output = ReleaseReport;

    async fn on_site(self, site: &impl Site) -> Result<ReleaseReport> {
        let policy = site.read_policy().await;
        Ok(report(site, &self.0, policy.releases().latest(&self.0)?).await)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct ReleaseReports {
    pub releases: Vec<ReleaseReport>,
}

pub(crate) struct ListReleases;

impl SiteTask for ListReleases {
    type Output = ReleaseReports;

    async fn on_site(self, site: &impl Site) -> Result<ReleaseReports> {
        let policy = site.read_policy().await;
        let releases = Vec::from_iter(policy.releases().iter());
        Ok(ReleaseReports { releases: report_all(site, &releases).await })
    }
}

/// It fails unless every broker answers.
pub(crate) struct CheckRelease {
    pub group: GroupName,
    pub limits: VerdictLimits,
}

impl SiteTask for CheckRelease {
    type Output = Check;

    async fn on_site(self, site: &impl Site) -> Result<Check> {
        let CheckRelease { group, limits } = self;
        let policy = site.read_policy().await;
        let Some(release) = policy.releases().in_force(&group) else {
            return Err(PolicyError::NoRelease(group).into());
        };
        let figures = measure(site, vec![group.clone()]).await?.remove(&group).unwrap_or_default();
        Ok(Check::judge(release.state, &figures, limits))
    }
}
