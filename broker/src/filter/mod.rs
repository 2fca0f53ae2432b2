//! Which messages a subscription wants: all, those with certain tags, or those that satisfy a SQL92
//! expression.
//!
//! A [`Filter`] is checked when it is made, so applying one cannot fail. The module does no I/O.

mod error;
mod java;
mod sql;
mod tags;
#[cfg(test)]
mod tests;

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use self::error::FilterError;
use self::error::excerpt;
use self::sql::Sql;
use self::tags::Tags;

/// The messages that a subscription wants; by default, all. Clones share one parsed form.
///
/// Tag filters are equal when they name the same tags, SQL filters when their trimmed texts are
/// equal. The stored forms, which must stay readable, are `"all"`, `{"tags":["a","b"]}` and
/// `{"sql":"n > 1"}`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Filter(Kind);

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    #[default]
    All,
    Tags(Arc<Tags>),
    Sql(Arc<Sql>),
}

impl Filter {
    /// Parses an expression as clients send it. The type is `TAG` (or empty) or `SQL92`, in any case.
    pub fn parse(expression_type: &str, expression: &str) -> Result<Filter, FilterError> {
        if expression_type.is_empty() || expression_type.eq_ignore_ascii_case("TAG") {
            match expression {
                "" | "*" => Ok(Filter::default()),
                _ => Ok(Filter(Kind::Tags(Arc::new(Tags::parse(expression)?)))),
            }
        } else if expression_type.eq_ignore_ascii_case("SQL92") {
            Filter::sql(expression)
        } else {
            Err(FilterError::UnknownType(excerpt(expression_type)))
        }
    }

    /// Parses a SQL92 expression over message properties.
    pub fn sql(expression: &str) -> Result<Filter, FilterError> {
        Ok(Filter(Kind::Sql(Arc::new(Sql::parse(expression)?))))
    }

    /// `TAG` or `SQL92`, as clients spell it.
    pub fn expression_type(&self) -> &'static str {
        match self.0 {
            Kind::All | Kind::Tags(_) => "TAG",
            Kind::Sql(_) => "SQL92",
        }
    }

    /// The tags named, in order and once each. `*` and SQL name none.
    pub fn tags(&self) -> impl Iterator<Item = &str> {
        let tags = match &self.0 {
            Kind::Tags(tags) => Some(tags.iter()),
            Kind::All | Kind::Sql(_) => None,
        };
        tags.into_iter().flatten()
    }

    /// Whether every message passes.
    pub(crate) fn takes_all(&self) -> bool {
        self.0 == Kind::All
    }

    /// The length of the SQL text, or of the tags with a separator each.
    pub(crate) fn text_bytes(&self) -> usize {
        match &self.0 {
            Kind::All | Kind::Tags(_) => self.tags().map(|tag| tag.len() + "||".len()).sum(),
            Kind::Sql(sql) => sql.text().len(),
        }
    }

    /// Whether a queue entry with this tag hash can match. `false` is final; `true` is not, since
    /// hashes collide and SQL needs the record.
    #[inline]
    pub fn admits_tag_hash(&self, hash: i32) -> bool {
        match &self.0 {
            Kind::Tags(tags) => tags.contains_hash(hash),
            Kind::All | Kind::Sql(_) => true,
        }
    }

    /// Whether the broker must read each record to apply the filter. Clients check tags again by
    /// their text, but do not evaluate SQL themselves.
    #[inline]
    pub fn needs_properties(&self) -> bool {
        matches!(self.0, Kind::Sql(_))
    }

    /// The exact answer for a record with this property text.
    pub fn matches(&self, properties: &str) -> bool {
        match &self.0 {
            Kind::All => true,
            Kind::Tags(tags) => tags.matches(properties),
            Kind::Sql(sql) => sql.matches(properties),
        }
    }
}

/// Writes an expression that means the same: `*`, `a || b` or the SQL text.
impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Kind::All => f.write_str("*"),
            Kind::Tags(tags) => tags.fmt(f),
            Kind::Sql(sql) => f.write_str(sql.text()),
        }
    }
}
