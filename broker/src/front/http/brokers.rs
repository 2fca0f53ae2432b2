//! The brokers of a cluster.

use axum::Json;
use axum::extract::Path;

use super::problem::Outcome;
use super::{State, api};
use crate::admin::brokers::{ForgetBroker, ListBrokers};

pub(super) async fn list(operator: State) -> Outcome<api::Brokers> {
    Ok(Json(operator.run(ListBrokers).await?))
}

pub(super) async fn forget(operator: State, Path(broker): Path<String>) -> Outcome<api::Brokers> {
    Ok(Json(operator.run(ForgetBroker(broker)).await?))
}
