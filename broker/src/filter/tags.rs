//! Tag expressions such as `Paid || Sent`, split and trimmed as the Java client does.

use std::collections::BTreeSet;
use std::fmt;

use graymq_commitlog::{properties, tag_hash};
use serde::{Deserialize, Serialize};

use super::error::{FilterError, check_length};
use super::java::java_trim;

const SEPARATOR: &str = "||";

/// A set of tags, with their hashes, which queue entries hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "BTreeSet<String>", into = "BTreeSet<String>")]
pub(super) struct Tags {
    names: BTreeSet<String>,
    sorted_hashes: Vec<i32>,
}

impl Tags {
    /// As on Apache's broker, `*` is an ordinary tag here, and blanks give a set that matches nothing.
    pub(super) fn parse(expression: &str) -> Result<Tags, FilterError> {
        check_length(expression)?;
        if expression.split(SEPARATOR).all(str::is_empty) {
            return Err(FilterError::NoTags);
        }
        let names = expression.split(SEPARATOR).map(java_trim).filter(|name| !name.is_empty());
        Ok(names.map(str::to_owned).collect::<BTreeSet<_>>().into())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    #[inline]
    pub(super) fn contains_hash(&self, hash: i32) -> bool {
        self.sorted_hashes.binary_search(&hash).is_ok()
    }

    pub(super) fn matches(&self, properties: &str) -> bool {
        properties::get(properties, "TAGS").is_some_and(|tag| self.names.contains(tag))
    }
}

impl From<BTreeSet<String>> for Tags {
    fn from(names: BTreeSet<String>) -> Tags {
        let mut sorted_hashes: Vec<i32> = names.iter().map(|name| tag_hash(name)).collect();
        sorted_hashes.sort_unstable();
        Tags { names, sorted_hashes }
    }
}

impl From<Tags> for BTreeSet<String> {
    fn from(tags: Tags) -> BTreeSet<String> {
        tags.names
    }
}

impl fmt::Display for Tags {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.iter().collect::<Vec<_>>().join(" || ") {
            // Left bare, these two would read as "all messages".
            text if text.is_empty() || text == "*" => write!(f, "{text} {SEPARATOR}"),
            text => f.write_str(&text),
        }
    }
}
