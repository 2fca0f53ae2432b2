//! Listing, creating and deleting topics.

use axum::Json;

use super::input::{Body, NoInput, Path};
use super::problem::Outcome;
use super::{State, api};
use crate::admin::Partial;
use crate::admin::topics::{DeleteTopic, ListTopics, PutTopic};
use crate::model::TopicName;

pub(super) async fn list(operator: State, _: NoInput) -> Outcome<Partial<api::Topics>> {
    Ok(Json(operator.run(ListTopics).await?))
}

pub(super) async fn put(
    operator: State,
    Path(topic): Path<TopicName>,
    Body(change): Body<api::TopicChange>,
) -> Outcome<api::Topic> {
    Ok(Json(operator.run(PutTopic { topic, change }).await?))
}

pub(super) async fn delete(
    operator: State,
    Path(topic): Path<TopicName>,
    _: NoInput,
) -> Outcome<api::Topic> {
    Ok(Json(operator.run(DeleteTopic(topic)).await?))
}
