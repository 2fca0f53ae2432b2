//! The request of each release command.

use ureq::http::Method;

use crate::front::http::api;
use crate::gray::Weight;
use crate::model::{GroupName, Lane};
use crate::tools::cli::remote::Call;

fn command(method: Method, group: &GroupName, name: &str) -> Call {
    Call::new(method, &["groups", group.as_str(), "release", name])
}

pub fn list() -> Call {
    Call::new(Method::GET, &["releases"])
}

pub fn show(group: &GroupName) -> Call {
    Call::new(Method::GET, &["groups", group.as_str(), "release"])
}

pub fn start(group: &GroupName, lane: Option<Lane>, weight: Option<Weight>) -> Call {
    command(Method::POST, group, "start").body(&api::StartRelease { lane, weight })
}

pub fn set_weight(group: &GroupName, weight: Weight) -> Call {
    command(Method::POST, group, "weight").body(&api::SetWeight { weight })
}

pub fn check(group: &GroupName, limits: api::Limits) -> Call {
    command(Method::GET, group, "check")
        .query("max_failure_rate", limits.max_failure_rate)
        .query("max_lag_seconds", limits.max_lag_seconds)
        .query("min_messages", limits.min_messages)
}

pub fn abort(group: &GroupName) -> Call {
    command(Method::POST, group, "abort")
}

pub fn finish(group: &GroupName, force: bool, limits: api::Limits) -> Call {
    let api::Limits { max_failure_rate, max_lag_seconds, min_messages } = limits;
    let body = api::FinishRelease { force, max_failure_rate, max_lag_seconds, min_messages };
    command(Method::POST, group, "finish").body(&body)
}

pub fn clear(group: &GroupName) -> Call {
    command(Method::POST, group, "clear")
}
