//! Storing a message, and browsing a topic.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, Query};
use axum::http::StatusCode;

use super::problem::{Outcome, Problem};
use super::{State, api};
use crate::admin::messages::{Peek, Publish};
use crate::core::Published;
use crate::model::TopicName;

/// The largest request to store a message. It has room for any body that `maxMessageSize` can
/// allow in Base64, and for one of its default size as text with every character escaped.
pub(super) const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;

pub(super) async fn send(
    operator: State,
    Path(topic): Path<TopicName>,
    message: Result<Json<api::NewMessage>, JsonRejection>,
) -> Outcome<Published> {
    let Json(message) = message.map_err(|refusal| match refusal.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => Problem::new(
            status,
            format_args!("the request is over the limit of {MAX_REQUEST_BYTES} bytes"),
        ),
        status => Problem::new(status, refusal.body_text()),
    })?;
    Ok(Json(operator.run(Publish { topic, message }).await?))
}

pub(super) async fn peek(
    operator: State,
    Path(topic): Path<TopicName>,
    Query(query): Query<api::MessageQuery>,
) -> Outcome<api::Messages> {
    Ok(Json(operator.run(Peek { topic, query }).await?))
}
