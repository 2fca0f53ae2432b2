//! Running totals.

use axum::Json;

use super::State;
use super::problem::Outcome;
use crate::admin::Partial;
use crate::admin::traffic::{CountTraffic, Traffic};

pub(super) async fn show(operator: State) -> Outcome<Partial<Traffic>> {
    Ok(Json(operator.run(CountTraffic).await?))
}
