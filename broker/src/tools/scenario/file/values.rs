//! The small values of a scenario file, several of which can be written in more than one way.

use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::faults::Requests;
use crate::filter::{Filter, FilterError};
use crate::gray::Weight;
use crate::group::{FindingKind, Verdict};
use crate::model::{GrayQueueRouting, GroupName, Lane, TopicName, excerpt};

/// The default of counts.
pub(super) fn one() -> u32 {
    1
}

/// What a scenario calls a consumer, a producer or some messages.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::tools::scenario) struct Name(String);

impl Name {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Name, String> {
        if !(1..=64).contains(&text.chars().count())
            || text.contains(|c: char| c.is_control() || "*?".contains(c))
        {
            return Err(format!(
                "{} is not a valid name: use 1 to 64 printable characters other than * and ?",
                excerpt(&text)
            ));
        }
        Ok(Name(text))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a name, or a list of names")]
pub(in crate::tools::scenario) enum Names {
    One(Name),
    Many(Vec<Name>),
}

impl Names {
    pub fn as_slice(&self) -> &[Name] {
        match self {
            Names::One(name) => std::slice::from_ref(name),
            Names::Many(names) => names,
        }
    }
}

/// Exactly the messages of these names, or only how many there are.
#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected names of messages, a number, or a table with `min` or `max`"
)]
pub(in crate::tools::scenario) enum Messages {
    Named(Names),
    Count(usize),
    Between {
        #[serde(default)]
        min: usize,
        max: Option<usize>,
    },
}

impl Messages {
    /// The names, or else the range of counts that is expected.
    pub fn names_or_count(&self) -> Result<&[Name], RangeInclusive<usize>> {
        match *self {
            Messages::Named(ref names) => Ok(names.as_slice()),
            Messages::Count(count) => Err(count..=count),
            Messages::Between { min, max } => Err(min..=max.unwrap_or(usize::MAX)),
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "expected tags such as \"*\" or \"a || b\", or a table with `sql`"
)]
pub(in crate::tools::scenario) enum Subscription {
    Tags(String),
    Sql { sql: String },
}

impl Subscription {
    pub fn filter(&self) -> Result<Filter, FilterError> {
        match self {
            Subscription::Tags(tags) => Filter::parse("TAG", tags.trim()),
            Subscription::Sql { sql } => Filter::sql(sql),
        }
    }
}

/// Text. A number, true or false is read as text too.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected text, a number, true or false")]
pub(in crate::tools::scenario) enum Scalar {
    Text(String),
    Whole(i64),
    Fraction(f64),
    Switch(bool),
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Scalar::Text(text) => text.fmt(f),
            Scalar::Whole(number) => number.fmt(f),
            Scalar::Fraction(number) => write!(f, "{number:?}"),
            Scalar::Switch(switch) => switch.fmt(f),
        }
    }
}

/// A length of time, such as `90s` or `2h`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub(in crate::tools::scenario) struct TimeSpan(pub Duration);

impl TryFrom<String> for TimeSpan {
    type Error = String;

    fn try_from(text: String) -> Result<TimeSpan, String> {
        const LONGEST: Duration = Duration::from_hours(100 * 365 * 24);
        let span =
            humantime::parse_duration(&text.to_lowercase()).ok().filter(|&span| span <= LONGEST);
        span.map(TimeSpan).ok_or_else(|| {
            format!(
                "{} is not a duration of up to 100 years, such as \"500ms\", \"90s\" or \"2h\"",
                excerpt(&text)
            )
        })
    }
}

impl JsonSchema for Weight {
    fn schema_name() -> Cow<'static, str> {
        "Weight".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [
            { "type": "number", "minimum": 0, "maximum": 100 },
            { "type": "string", "const": "auto" },
        ] })
    }
}

/// Gives types that are written as text their schemas. Text with a pattern is trimmed when read.
macro_rules! text_schemas {
    ($($type:ident: $key:literal = $value:tt,)*) => {$(
        impl JsonSchema for $type {
            fn schema_name() -> Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({ "type": "string", $key: $value })
            }
        }
    )*};
}

text_schemas! {
    TopicName: "pattern" = "^[A-Za-z0-9%|_-]+$",
    GroupName: "pattern" = "^[A-Za-z0-9%|_-]+$",
    Lane: "pattern" = "^[A-Za-z0-9._-]+$",
    Name: "pattern" = "^[^*?]+$",
    TimeSpan: "pattern" = "^[0-9]",
    GrayQueueRouting: "enum" = ["broker", "client"],
    Requests: "enum" = ["send", "pull", "route"],
    Verdict: "enum" = ["healthy", "unhealthy", "too_early"],
    FindingKind: "enum" = ["inconsistent_subscription", "duplicate_client_id", "stranded_backlog"],
}
