//! Reads a request's input, and refuses the input that its route does not use.
//!
//! The last argument of every handler is a [`Body`], a [`Query`] or [`NoInput`]. Each of them looks
//! at both the query and the body. Otherwise a request that tries to narrow an operation, such as
//! a reset of one topic, would be carried out in full.

use std::collections::BTreeMap;
use std::error::Error;

use axum::extract::path::ErrorKind;
use axum::extract::rejection::PathRejection;
use axum::extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Request};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use bytes::Bytes;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::audit::LoggedBody;
use super::decode;
use super::problem::Problem;
use crate::model::excerpt;

/// The largest request body: room for the longest SQL92 expression, escaped.
const MAX_BODY_BYTES: usize = 2 * 1024 * 1024;

/// The names in a route's path.
pub(super) struct Path<T>(pub T);

/// A JSON body of at most `LIMIT` bytes, and no query. An empty body is read as `{}`.
pub(super) struct Body<T, const LIMIT: usize = MAX_BODY_BYTES>(pub T);

/// A query, and no body.
pub(super) struct Query<T>(pub T);

/// No query and no body.
pub(super) struct NoInput;

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        match axum::extract::Path::from_request_parts(parts, state).await {
            Ok(axum::extract::Path(names)) => Ok(Path(names)),
            Err(rejection) => Err(bad_path(&rejection)),
        }
    }
}

impl<T: DeserializeOwned, S: Sync, const LIMIT: usize> FromRequest<S> for Body<T, LIMIT> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let uri = request.uri().clone();
        let content_type = request.headers().get(header::CONTENT_TYPE).cloned();
        let body = read_body(request, LIMIT).await?;
        refuse_query(&uri)?;
        if is_empty(&body) {
            return decode::body(b"{}").map(Body);
        }
        // Many HTTP libraries send no Content-Type unless they are told to.
        if content_type.is_some_and(|content_type| !is_json(&content_type)) {
            let cause = "the body must be JSON; send it with `Content-Type: application/json`";
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, cause));
        }
        decode::body(&body).map(Body)
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let uri = request.uri().clone();
        refuse_body(request).await?;
        decode::query(uri.query().unwrap_or_default()).map(Query)
    }
}

impl<S: Sync> FromRequest<S> for NoInput {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        let uri = request.uri().clone();
        refuse_body(request).await?;
        refuse_query(&uri)?;
        Ok(NoInput)
    }
}

fn bad_path(rejection: &PathRejection) -> Problem {
    let kind = match rejection {
        PathRejection::FailedToDeserializePathParams(failure) => Some(failure.kind()),
        _ => None,
    };
    let cause = match kind {
        Some(ErrorKind::Message(message) | ErrorKind::DeserializeError { message, .. }) => {
            message.clone()
        }
        Some(ErrorKind::InvalidUtf8InPathParam { key }) => {
            format!("the {key} in the path is not UTF-8")
        }
        _ => "the path does not have the form of its route".to_owned(),
    };
    Problem::new(rejection.status(), cause)
}

async fn read_body(mut request: Request, limit: usize) -> Result<Bytes, Problem> {
    DefaultBodyLimit::max(limit).apply(&mut request);
    let logged = request.extensions_mut().remove::<LoggedBody>();
    let body = Bytes::from_request(request, &()).await.map_err(|rejection| {
        let cause = match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => format!("the body is over the limit of {limit} bytes"),
            _ => format!("the body is incomplete: {}", rejection.source().unwrap_or(&rejection)),
        };
        Problem::new(rejection.status(), cause)
    })?;
    if let Some(logged) = logged {
        logged.fill(&body);
    }
    Ok(body)
}

/// Whether a body is blank or `{}`, which is what programs send when they have nothing to say.
fn is_empty(body: &[u8]) -> bool {
    match body.trim_ascii() {
        [] => true,
        [b'{', inside @ .., b'}'] => inside.trim_ascii().is_empty(),
        _ => false,
    }
}

fn is_json(content_type: &HeaderValue) -> bool {
    let text = content_type.to_str().unwrap_or_default().to_ascii_lowercase();
    let media_type = text.split(';').next().unwrap_or_default().trim();
    media_type
        .strip_prefix("application/")
        .is_some_and(|subtype| subtype == "json" || subtype.ends_with("+json"))
}

async fn refuse_body(request: Request) -> Result<(), Problem> {
    let body = read_body(request, MAX_BODY_BYTES).await?;
    if is_empty(&body) {
        return Ok(());
    }
    let fields: BTreeMap<String, IgnoredAny> = serde_json::from_slice(&body).unwrap_or_default();
    let cause = match fields.keys().next() {
        Some(name) => format!("this route takes no body, so it cannot use {}", excerpt(name)),
        None => "this route takes no body".to_owned(),
    };
    Err(Problem::new(StatusCode::BAD_REQUEST, cause))
}

fn refuse_query(uri: &Uri) -> Result<(), Problem> {
    match form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).next() {
        Some((name, _)) => Err(Problem::new(
            StatusCode::BAD_REQUEST,
            format_args!("this route takes no query, so it cannot use {}", excerpt(&name)),
        )),
        None => Ok(()),
    }
}
