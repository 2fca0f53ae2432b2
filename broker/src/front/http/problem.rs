//! The one mapping from errors to HTTP statuses, and the one form of an error's body.

use std::fmt::Display;

use axum::Json;
use axum::http::StatusCode;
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

/// Gives the router's own refusal of a method the form of all others.
pub(super) async fn explain_wrong_method(response: Response) -> Response {
    if response.status() != StatusCode::METHOD_NOT_ALLOWED {
        return response;
    }
    // The router adds the header after this.
    let cause = "the route does not take this method; the Allow header lists those that it takes";
    Problem::new(response.status(), cause).into_response()
}
