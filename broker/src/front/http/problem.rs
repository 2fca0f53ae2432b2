//! The one mapping from errors to HTTP statuses, and the one form of an error's body.

use std::fmt::Display;

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::api::ErrorBody;
use crate::admin::{Error, Kind};

pub(super) struct Problem {
    status: StatusCode,
    cause: String,
}

/// What a handler returns.
pub(super) type Outcome<T> = Result<Json<T>, Problem>;

impl Problem {
    pub fn new(status: StatusCode, cause: impl Display) -> Problem {
        Problem { status, cause: cause.to_string() }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Problem {
        let status = match error.kind {
            Kind::Invalid => StatusCode::BAD_REQUEST,
            Kind::Forbidden => StatusCode::FORBIDDEN,
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Conflict => StatusCode::CONFLICT,
            Kind::Unavailable | Kind::Unreachable => StatusCode::SERVICE_UNAVAILABLE,
        };
        Problem::new(status, error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody { error: self.cause })).into_response()
    }
}

/// Gives the router's own refusals, such as of a bad name in a path, the form of all others.
pub(super) async fn as_json(response: Response) -> Response {
    const MAX_CAUSE_BYTES: usize = 4096;

    let is_json =
        response.headers().get(header::CONTENT_TYPE).is_some_and(|kind| kind == "application/json");
    if is_json || !response.status().is_client_error() {
        return response;
    }
    let (head, body) = response.into_parts();
    let text = axum::body::to_bytes(body, MAX_CAUSE_BYTES).await.unwrap_or_default();
    let cause = match head.status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            format!("the body is over the limit of {} bytes", super::MAX_BODY_BYTES)
        }
        status if text.is_empty() => status.to_string(),
        _ => String::from_utf8_lossy(&text).into_owned(),
    };
    let allow = head.headers.get(header::ALLOW).map(|methods| [(header::ALLOW, methods.clone())]);
    (allow, Problem::new(head.status, cause)).into_response()
}
