//! Names of topics, groups and clients.
//!
//! A value of one of these types has been checked, so it is safe in a log line, a table or a key.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::foreign_names;
use super::quoting::excerpt;

pub(crate) const RETRY_PREFIX: &str = "%RETRY%";
pub(crate) const DEAD_LETTER_PREFIX: &str = "%DLQ%";

/// The longest name of an ordinary topic.
const MAX_TOPIC_BYTES: usize = 127;
/// The longest name of a retry or dead-letter topic, which contains a group's name.
const MAX_DERIVED_TOPIC_BYTES: usize = 255;
/// Client 4.9 allows 255, but a longer group could have no retry topic.
const MAX_GROUP_BYTES: usize = MAX_DERIVED_TOPIC_BYTES - RETRY_PREFIX.len();
const MAX_PRODUCER_GROUP_BYTES: usize = 255;
const MAX_FOREIGN_BYTES: usize = 255;
const MAX_CLIENT_ID_BYTES: usize = 512;

/// Why a text is not a name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NameError {
    #[error("the {kind} is empty")]
    Empty { kind: &'static str },
    #[error("the {kind} {excerpt} has {length} bytes; the limit is {limit}")]
    TooLong { kind: &'static str, excerpt: String, length: usize, limit: usize },
    #[error("the {kind} {excerpt} contains {found:?}; use only {allowed}")]
    Character { kind: &'static str, excerpt: String, found: char, allowed: &'static str },
}

/// What one kind of name may look like.
pub(super) struct Grammar {
    pub kind: &'static str,
    pub limit: usize,
    pub allowed: &'static str,
    pub allows: fn(char) -> bool,
}

impl Grammar {
    fn of_resource(kind: &'static str, limit: usize) -> Self {
        if foreign_names::are_allowed() {
            let allows = |c: char| !c.is_control();
            return Self {
                kind,
                limit: MAX_FOREIGN_BYTES,
                allowed: "printable characters",
                allows,
            };
        }
        let allows = |c: char| c.is_ascii_alphanumeric() || matches!(c, '%' | '|' | '_' | '-');
        Self { kind, limit, allowed: "letters, digits and % | _ -", allows }
    }

    pub fn check(&self, text: &str) -> Result<(), NameError> {
        let Self { kind, limit, allowed, allows } = *self;
        if text.is_empty() {
            return Err(NameError::Empty { kind });
        }
        if text.len() > limit {
            let length = text.len();
            return Err(NameError::TooLong { kind, excerpt: excerpt(text), length, limit });
        }
        match text.chars().find(|&c| !allows(c)) {
            Some(found) => {
                Err(NameError::Character { kind, excerpt: excerpt(text), found, allowed })
            }
            None => Ok(()),
        }
    }
}

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub(crate) struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = NameError;

            fn from_str(text: &str) -> Result<Self, NameError> {
                Self::grammar(text).check(text).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = NameError;

            fn try_from(text: String) -> Result<Self, NameError> {
                text.parse()
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Debug::fmt(&self.0, f)
            }
        }
    };
}

name! {
    /// The name of a topic.
    TopicName
}

name! {
    /// The name of a consumer group.
    GroupName
}

name! {
    /// The name of a producer group.
    ProducerGroup
}

name! {
    /// A client's id, usually `address@instance`.
    ClientId
}

/// A URL with a password is a misplaced argument. Taken as a name, it would be repeated in errors.
fn parse_foreign<T: FromStr>(text: &str) -> Result<T, T::Err> {
    let holds_secret = text.contains("://") && super::hide_secrets(text) != text;
    if holds_secret { text.parse() } else { foreign_names::allow(|| text.parse()) }
}

impl TopicName {
    /// A name that may be that of a topic behind a gateway.
    pub fn foreign(text: &str) -> Result<TopicName, NameError> {
        parse_foreign(text)
    }

    fn grammar(text: &str) -> Grammar {
        let derived = text.starts_with(RETRY_PREFIX) || text.starts_with(DEAD_LETTER_PREFIX);
        let limit = if derived { MAX_DERIVED_TOPIC_BYTES } else { MAX_TOPIC_BYTES };
        Grammar::of_resource("topic name", limit)
    }

    /// Whether this is a retry topic.
    pub fn is_retry(&self) -> bool {
        self.0.starts_with(RETRY_PREFIX)
    }

    /// Whether this topic holds messages that have run out of retries.
    pub fn is_dead_letter(&self) -> bool {
        self.0.starts_with(DEAD_LETTER_PREFIX)
    }

    /// What follows `%DLQ%`: the group's name.
    pub fn dead_letter_suffix(&self) -> Option<&str> {
        self.0.strip_prefix(DEAD_LETTER_PREFIX)
    }

    /// What follows `%RETRY%`: the group's name, unless this is one of its POP retry topics.
    pub fn retry_suffix(&self) -> Option<&str> {
        self.0.strip_prefix(RETRY_PREFIX)
    }
}

impl GroupName {
    /// A name that may be that of a group behind a gateway.
    pub fn foreign(text: &str) -> Result<GroupName, NameError> {
        parse_foreign(text)
    }

    fn grammar(_: &str) -> Grammar {
        Grammar::of_resource("group name", MAX_GROUP_BYTES)
    }

    /// This group's retry topic.
    pub fn retry_topic(&self) -> TopicName {
        TopicName(format!("{RETRY_PREFIX}{self}").into())
    }

    /// This group's POP retry topic for `topic`.
    pub fn pop_retry_topic(&self, topic: &TopicName) -> Result<TopicName, NameError> {
        format!("{RETRY_PREFIX}{self}_{topic}").parse()
    }

    /// Whether `topic` is one of this group's retry topics.
    pub fn retries_through(&self, topic: &TopicName) -> bool {
        topic.retry_suffix() == Some(self.as_str()) || self.popped_topic(topic).is_some()
    }

    /// If `retry_topic` is a POP retry topic of this group, the topic that it belongs to.
    pub fn popped_topic(&self, retry_topic: &TopicName) -> Option<TopicName> {
        retry_topic.retry_suffix()?.strip_prefix(self.as_str())?.strip_prefix('_')?.parse().ok()
    }

    /// This group's dead letter queue.
    pub fn dead_letter_topic(&self) -> TopicName {
        TopicName(format!("{DEAD_LETTER_PREFIX}{self}").into())
    }
}

impl ProducerGroup {
    /// Only Java clients check this name, so others use dots and more in it.
    fn grammar(_: &str) -> Grammar {
        Grammar {
            kind: "producer group",
            limit: MAX_PRODUCER_GROUP_BYTES,
            allowed: "printable characters",
            allows: |c| !c.is_control(),
        }
    }
}

impl ClientId {
    fn grammar(_: &str) -> Grammar {
        Grammar {
            kind: "client id",
            limit: MAX_CLIENT_ID_BYTES,
            allowed: "printable characters",
            allows: |c| !c.is_control(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_names_the_cause() {
        let refusal = |text: &str| text.parse::<TopicName>().unwrap_err().to_string();
        assert_eq!(refusal(""), "the topic name is empty");
        assert_eq!(
            refusal("a/b\n"),
            r#"the topic name "a/b\n" contains '/'; use only letters, digits and % | _ -"#
        );
        assert!(refusal(&"t".repeat(128)).ends_with("has 128 bytes; the limit is 127"));
    }

    #[test]
    fn the_longest_group_has_valid_retry_and_dead_letter_topics() {
        let group: GroupName = "g".repeat(MAX_GROUP_BYTES).parse().unwrap();
        for topic in [group.retry_topic(), group.dead_letter_topic()] {
            assert_eq!(topic.as_str().parse(), Ok(topic.clone()));
        }
        assert!("g".repeat(MAX_GROUP_BYTES + 1).parse::<GroupName>().is_err());
    }

    #[test]
    fn a_pop_retry_topic_is_known_only_to_its_group() {
        let (group, topic): (GroupName, TopicName) = ("G".parse().unwrap(), "T_1".parse().unwrap());
        assert_eq!(group.popped_topic(&group.pop_retry_topic(&topic).unwrap()), Some(topic));
        for other in ["%RETRY%G", "%RETRY%G_", "%RETRY%G2_T", "G_T"] {
            assert_eq!(group.popped_topic(&other.parse().unwrap()), None, "{other}");
        }
    }

    #[test]
    fn a_client_id_cannot_forge_a_log_line() {
        assert!("10.0.0.1@订单 服务#1".parse::<ClientId>().is_ok());
        assert!("a\nERROR forged".parse::<ClientId>().is_err());
        assert!("a\u{1b}[2J".parse::<ClientId>().is_err());
    }
}
