//! Storing a message, and browsing a topic.

use axum::Json;

use super::input::{Body, Path, Query};
use super::problem::Outcome;
use super::{State, api};
use crate::admin::messages::{Peek, Publish};
use crate::admin::publish::Published;
use crate::model::TopicName;

/// The largest request to store a message. It has room for any body that `maxMessageSize` can
/// allow in Base64, and for one of its default size as text with every character escaped.
const MAX_REQUEST_BYTES: usize = 32 * 1024 * 1024;

pub(super) async fn send(
    operator: State,
    Path(topic): Path<TopicName>,
    Body(message): Body<api::NewMessage, MAX_REQUEST_BYTES>,
) -> Outcome<Published> {
    Ok(Json(operator.run(Publish { topic, message }).await?))
}

pub(super) async fn peek(
    operator: State,
    Path(topic): Path<TopicName>,
    Query(query): Query<api::MessageQuery>,
) -> Outcome<api::Messages> {
    Ok(Json(operator.run(Peek { topic, query }).await?))
}
