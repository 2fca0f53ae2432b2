//! Serves the console's files, which are compiled in. They hold no data, so they need no token.

use axum::Router;
use axum::http::header;
use axum::routing::{MethodRouter, get};

/// The page runs only its own files and talks only to its own server, and no string can become HTML.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";

/// Pairs each name with the text of that file in the `console` folder.
macro_rules! files {
    ($($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../../../console/", $name))),)*]
    };
}

const PAGE: &str = include_str!("../../../console/index.html");
const FILES: &[(&str, &str)] = files![
    "api.js",
    "base.css",
    "browse.js",
    "dead-letters.js",
    "dialog.js",
    "dom.js",
    "flow.js",
    "group.js",
    "health.js",
    "icon.svg",
    "lane-commands.js",
    "lanes.js",
    "main.js",
    "message.js",
    "messages.js",
    "names.js",
    "overview.js",
    "parts.css",
    "parts.js",
    "readings.js",
    "release-commands.js",
    "release.js",
    "server.js",
    "timers.js",
    "words.js",
];

pub(super) fn routes() -> Router {
    let page = Router::new().route("/", file("index.html", PAGE));
    FILES.iter().fold(page, |router, &(name, text)| {
        router.route(&format!("/console/{name}"), file(name, text))
    })
}

fn file(name: &str, text: &'static str) -> MethodRouter {
    let content_type = match name.rsplit_once('.') {
        Some((_, "html")) => "text/html; charset=utf-8",
        Some((_, "css")) => "text/css; charset=utf-8",
        Some((_, "js")) => "text/javascript; charset=utf-8",
        Some((_, "svg")) => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        // After an upgrade, a browser must not mix the files of two versions.
        (header::CACHE_CONTROL, "no-cache"),
    ];
    get(move || std::future::ready((headers.clone(), text)))
}
