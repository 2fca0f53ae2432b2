//! Writes the [audit log](crate::front::audit) for the HTTP API.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::Extension;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::Response;

use crate::front::audit;

/// How the paths end whose `POST` only reads.
const READING_POSTS: [&str; 2] = ["/wait", "/release/check"];
/// How the path ends whose body is a user's message, which does not belong in a log.
const SEND: &str = "/messages";

/// The address at the other end of a request's connection.
#[derive(Clone, Copy)]
pub(super) struct Caller(pub SocketAddr);

/// The start of a request's body. Whoever reads the body fills it in.
#[derive(Clone, Default)]
pub(super) struct LoggedBody(Arc<OnceLock<String>>);

impl LoggedBody {
    pub fn fill(&self, body: &[u8]) {
        // One byte more than is shown tells the log that the body goes on.
        let start = &body[..body.len().min(audit::MAX_ARGUMENT_BYTES + 1)];
        _ = self.0.set(String::from_utf8_lossy(start).into_owned());
    }
}

/// A line that is written when this is dropped. So a command is also logged if its caller
/// disconnects before the answer.
struct Line {
    caller: SocketAddr,
    method: Method,
    target: String,
    body: LoggedBody,
    status: Option<StatusCode>,
}

impl Drop for Line {
    fn drop(&mut self) {
        let body = self.body.0.get().map_or("", String::as_str);
        let arguments = format!("{} {body}", self.target);
        let outcome = self.status.as_ref().map_or("unanswered", StatusCode::as_str);
        audit::log(self.caller, self.method.as_str(), arguments.trim_end(), outcome);
    }
}

pub(super) async fn log_changes(
    Extension(Caller(caller)): Extension<Caller>,
    mut request: Request,
    next: Next,
) -> Response {
    let method = request.method().clone();
    let path = request.uri().path();
    let is_post_to = |end: &str| method == Method::POST && path.ends_with(end);
    if method.is_safe() || READING_POSTS.into_iter().any(is_post_to) {
        return next.run(request).await;
    }
    let body = LoggedBody::default();
    if !is_post_to(SEND) {
        request.extensions_mut().insert(body.clone());
    }
    let mut line = Line { caller, method, target: request.uri().to_string(), body, status: None };
    let response = next.run(request).await;
    line.status = Some(response.status());
    response
}
