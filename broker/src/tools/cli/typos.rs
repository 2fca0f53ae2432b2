//! Warns of a name that the server does not know, if it knows one that is nearly the same.
//!
//! Many commands take a name that does not exist yet, so a typo would otherwise go unnoticed.

use serde::de::DeserializeOwned;
use ureq::http::Method;

use super::output::print_warning;
use super::remote::{Call, Remote};
use crate::front::http::api;
use crate::model::Lane;
use crate::tools::suggestion::nearest;

/// Shorter names are all close to each other.
const MIN_CHARS: usize = 4;

pub(super) fn check_topic(remote: &Remote, name: &str) {
    if let Some(api::Topics { topics }) = list(remote, "topics") {
        warn("topic", name, topics.iter().map(|it| it.topic.as_str()));
    }
}

pub(super) fn check_group(remote: &Remote, name: &str) {
    if let Some(api::Groups { groups }) = list(remote, "groups") {
        warn("group", name, groups.iter().map(|it| it.group.as_str()));
    }
}

pub(super) fn check_lane(remote: &Remote, lane: Option<&Lane>) {
    let usual = [Lane::NORMAL, Lane::gray()];
    if let Some(lane) = lane.filter(|lane| !usual.contains(lane))
        && let Some(api::Groups { groups }) = list(remote, "groups")
    {
        let in_use = groups.iter().flat_map(|group| &group.lanes).map(|it| &it.lane);
        warn("lane", lane.as_str(), usual.iter().chain(in_use).map(Lane::as_str));
    }
}

/// Checks the names in the path of a request that has found nothing.
pub(super) fn check_path(remote: &Remote, path: &[String]) {
    for pair in path.chunks_exact(2) {
        match pair[0].as_str() {
            "topics" => check_topic(remote, &pair[1]),
            "groups" => check_group(remote, &pair[1]),
            "lanes" => check_lane(remote, pair[1].parse().ok().as_ref()),
            _ => {}
        }
    }
}

/// A failure is left for the command itself to report.
fn list<T: DeserializeOwned>(remote: &Remote, what: &str) -> Option<T> {
    remote.call(Call::new(Method::GET, &[what])).ok()
}

fn warn<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) {
    if name.chars().count() >= MIN_CHARS
        && known.clone().all(|known| known != name)
        && let Some(meant) = nearest(name, known)
    {
        print_warning(format_args!("there is no {kind} {name}; did you mean {meant}?"));
    }
}
