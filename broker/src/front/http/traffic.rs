//! Running totals.

use axum::Json;

use super::State;
use super::input::NoInput;
use super::problem::Outcome;
use crate::admin::Partial;
use crate::admin::traffic::{CountTraffic, Traffic};

pub(super) async fn show(operator: State, _: NoInput) -> Outcome<Partial<Traffic>> {
    Ok(Json(operator.run(CountTraffic).await?))
}
