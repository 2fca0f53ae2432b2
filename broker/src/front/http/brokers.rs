//! The brokers of a cluster.

use axum::Json;

use super::input::{NoInput, Path};
use super::problem::Outcome;
use super::{State, api};
use crate::admin::brokers::{ForgetBroker, ListBrokers};

pub(super) async fn list(operator: State, _: NoInput) -> Outcome<api::Brokers> {
    Ok(Json(operator.run(ListBrokers).await?))
}

pub(super) async fn forget(
    operator: State,
    Path(broker): Path<String>,
    _: NoInput,
) -> Outcome<api::Brokers> {
    Ok(Json(operator.run(ForgetBroker(broker)).await?))
}
