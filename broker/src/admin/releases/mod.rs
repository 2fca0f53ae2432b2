//! The release commands. Each asks the brokers about the group, and then changes the policy.

mod changes;
mod questions;
mod reports;

pub(crate) use self::changes::{
    AbortRelease, ClearRelease, FinishRelease, ReleaseChange, SetWeight, StartRelease,
};
pub(super) use self::questions::{MeasureReleases, PlanReleaseEnd, SurveyGroup};
pub(crate) use self::reports::{
    CheckRelease, ListReleases, ReleaseReport, ReleaseReports, ShowRelease,
};
