//! What a test steers: waiting, faults, the clock and the reset.

use std::time::Duration;

use axum::Json;

use super::input::{Body, NoInput, Path};
use super::problem::Outcome;
use super::{State, api};
use crate::admin::Partial;
use crate::admin::controls::{
    AddFault, AdvanceClock, ClearFaults, ListFaults, Reset, ShowControls,
};
use crate::admin::timers::{ListTimers, Timers};
use crate::admin::wait::{Awaited, Wait};
use crate::faults::Fault;
use crate::model::GroupName;

pub(super) async fn wait(
    operator: State,
    Path(group): Path<GroupName>,
    Body(api::Wait { until, lane, timeout_seconds }): Body<api::Wait>,
) -> Outcome<api::Done> {
    let timeout = Duration::from_secs(timeout_seconds.unwrap_or(api::DEFAULT_WAIT_SECONDS));
    operator.run(Wait { awaited: Awaited { group, lane, goal: until }, timeout }).await?;
    Ok(Json(api::Done {}))
}

pub(super) async fn show(operator: State, _: NoInput) -> Outcome<api::Controls> {
    Ok(Json(operator.run(ShowControls).await?))
}

pub(super) async fn faults(operator: State, _: NoInput) -> Outcome<api::Faults> {
    Ok(Json(operator.run(ListFaults).await?))
}

pub(super) async fn add_fault(operator: State, Body(fault): Body<Fault>) -> Outcome<api::Faults> {
    Ok(Json(operator.run(AddFault(fault)).await?))
}

pub(super) async fn clear_faults(operator: State, _: NoInput) -> Outcome<api::Faults> {
    Ok(Json(operator.run(ClearFaults).await?))
}

pub(super) async fn timers(operator: State, _: NoInput) -> Outcome<Partial<Timers>> {
    Ok(Json(operator.run(ListTimers).await?))
}

pub(super) async fn advance_clock(
    operator: State,
    Body(by): Body<api::Advance>,
) -> Outcome<api::Clock> {
    Ok(Json(operator.run(AdvanceClock(Duration::from_millis(by.millis))).await?))
}

pub(super) async fn reset(operator: State, _: NoInput) -> Outcome<api::Done> {
    operator.run(Reset).await?;
    Ok(Json(api::Done {}))
}
