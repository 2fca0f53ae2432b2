//! RocketMQ's subset of SQL92, with the grammar and conversions of Apache's broker.
//!
//! Apache's quirks are kept, so that an expression selects the same messages on both. The
//! differences:
//!
//! - Apache stops reading where an expression could end, so it takes `a LIKE 'x%'` for `a`, which
//!   is never true. Here, text after the end is an error.
//! - `--` always starts a comment; on a last line Apache reads two minus signs.
//! - A property is a number only in decimal ASCII; Java also reads `0x1p3` and other scripts' digits.
//!
//! Chains of operators are flat lists, so the stack grows only with nesting, which is limited.
//! Parsing is linear in the text, and matching reads the properties once.

mod expr;
mod lexer;
mod parser;
#[cfg(test)]
mod tests;
mod value;

use std::fmt;

use graymq_commitlog::properties;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::{SmallVec, smallvec};

use self::expr::{Columns, Expr};
use self::lexer::SyntaxError;
use self::value::Value;
use super::error::{FilterError, check_length};

/// A parsed expression. It is compared, shown and stored as its text.
pub(super) struct Sql {
    text: String,
    condition: Expr,
    columns: Columns,
}

impl Sql {
    pub(super) fn parse(text: &str) -> Result<Sql, FilterError> {
        check_length(text)?;
        let (condition, columns) =
            parser::parse(text).map_err(|SyntaxError { offset, cause }| FilterError::Sql {
                position: text[..offset].chars().count() + 1,
                cause,
            })?;
        Ok(Sql { text: text.trim_ascii().to_owned(), condition, columns })
    }

    pub(super) fn text(&self) -> &str {
        &self.text
    }

    /// Only a true result matches; an unknown one or a failed conversion does not.
    pub(super) fn matches(&self, properties: &str) -> bool {
        let mut row: SmallVec<[Value<'_>; 8]> = smallvec![Value::Null; self.columns.len()];
        for (name, text) in properties::pairs(properties) {
            if let Some(&column) = self.columns.get(name) {
                row[column] = Value::Text(text);
            }
        }
        matches!(self.condition.evaluate(&row), Ok(Value::Bool(true)))
    }
}

impl PartialEq for Sql {
    fn eq(&self, other: &Sql) -> bool {
        self.text == other.text
    }
}

impl Eq for Sql {}

impl fmt::Debug for Sql {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Serialize for Sql {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de> Deserialize<'de> for Sql {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Sql, D::Error> {
        Sql::parse(&String::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}
