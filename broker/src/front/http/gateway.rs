//! What differs on a gateway's HTTP port: the names in a path are its broker's, and each answer
//! says what that broker calls a group and a topic.

use axum::extract::{Request, State};
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::Response;

use super::api;
use crate::admin::AdminTarget;
use crate::model::foreign_names;

pub(super) async fn speak_as_gateway(
    State(target): State<AdminTarget>,
    request: Request,
    next: Next,
) -> Response {
    let AdminTarget::Gateway(gateway) = target else { return next.run(request).await };
    let mut response = foreign_names::allow_in_task(next.run(request)).await;
    let about = serde_urlencoded::to_string(&gateway.about).expect("its fields are all text");
    let about = HeaderValue::try_from(about).expect("a query has only printable ASCII");
    response.headers_mut().insert(api::GATEWAY_HEADER, about);
    response
}
