//! The routes of releases, and the check that pipelines call.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::http::StatusCode;
use serde::Deserialize;

use super::input::{Body, NoInput, Path, Query};
use super::problem::{Outcome, Problem};
use super::{State, api, decode};
use crate::admin::releases::{
    AbortRelease, CheckRelease, ClearRelease, FinishRelease, ListReleases, SetWeight, ShowRelease,
    StartRelease,
};
use crate::group::{Check, Verdict, VerdictLimits};
use crate::model::GroupName;

pub(super) async fn list(operator: State, _: NoInput) -> Outcome<api::ReleaseReports> {
    Ok(Json(operator.run(ListReleases).await?))
}

pub(super) async fn show(
    operator: State,
    Path(group): Path<GroupName>,
    _: NoInput,
) -> Outcome<api::ReleaseReport> {
    Ok(Json(operator.run(ShowRelease(group)).await?))
}

pub(super) async fn start(
    operator: State,
    Path(group): Path<GroupName>,
    Body(api::StartRelease { lane, weight }): Body<api::StartRelease>,
) -> Outcome<api::ReleaseChange> {
    Ok(Json(operator.run(StartRelease { group, lane, weight }).await?))
}

pub(super) async fn set_weight(
    operator: State,
    Path(group): Path<GroupName>,
    Body(api::SetWeight { weight }): Body<api::SetWeight>,
) -> Outcome<api::ReleaseChange> {
    Ok(Json(operator.run(SetWeight { group, weight }).await?))
}

pub(super) async fn abort(
    operator: State,
    Path(group): Path<GroupName>,
    _: NoInput,
) -> Outcome<api::ReleaseChange> {
    Ok(Json(operator.run(AbortRelease(group)).await?))
}

pub(super) async fn finish(
    operator: State,
    Path(group): Path<GroupName>,
    Body(body): Body<api::FinishRelease>,
) -> Outcome<api::ReleaseChange> {
    let api::FinishRelease { force, max_failure_rate, max_lag_seconds, min_messages } = body;
    let limits = read_limits(api::Limits { max_failure_rate, max_lag_seconds, min_messages })?;
    Ok(Json(operator.run(FinishRelease { group, limits: (!force).then_some(limits) }).await?))
}

pub(super) async fn clear(
    operator: State,
    Path(group): Path<GroupName>,
    _: NoInput,
) -> Outcome<api::ReleaseChange> {
    Ok(Json(operator.run(ClearRelease(group)).await?))
}

/// The status is 200 for every verdict. Argo Rollouts takes any other as an error of measurement.
pub(super) async fn check(
    operator: State,
    Path(group): Path<GroupName>,
    Query(limits): Query<api::Limits>,
) -> Outcome<Check> {
    Ok(Json(operator.run(CheckRelease { group, limits: read_limits(limits)? }).await?))
}

/// What Flagger posts. Its other fields describe the Kubernetes workload, and are not needed.
#[derive(Deserialize)]
pub(super) struct Webhook {
    /// The limits and `expect`, all as text.
    metadata: Option<BTreeMap<String, String>>,
}

/// Flagger reads only the status. So that is 200 only if the verdict is the expected one.
pub(super) async fn webhook(
    operator: State,
    Path(group): Path<GroupName>,
    Body(Webhook { metadata }): Body<Webhook>,
) -> Result<(StatusCode, Json<Check>), Problem> {
    let mut metadata = metadata.unwrap_or_default();
    let expected = metadata.remove("expect").map_or(Ok(Verdict::Healthy), |text| text.parse());
    let expected = expected.map_err(|cause| invalid(format!("`expect`: {cause}")))?;
    let limits = read_limits(decode::text_fields("metadata", &metadata)?)?;
    let check = operator.run(CheckRelease { group, limits }).await?;
    let status = match check.verdict {
        verdict if verdict == expected => StatusCode::OK,
        Verdict::TooEarly => StatusCode::TOO_EARLY,
        Verdict::Healthy | Verdict::Unhealthy => StatusCode::PRECONDITION_FAILED,
    };
    Ok((status, Json(check)))
}

fn read_limits(limits: api::Limits) -> Result<VerdictLimits, Problem> {
    let max_lag = limits.max_lag_seconds.map(Duration::try_from_secs_f64).transpose();
    let max_lag =
        max_lag.map_err(|_| invalid("the limit on lag must be 0 or more seconds".into()))?;
    VerdictLimits::new(limits.max_failure_rate, max_lag, limits.min_messages).map_err(invalid)
}

fn invalid(cause: String) -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, cause)
}
