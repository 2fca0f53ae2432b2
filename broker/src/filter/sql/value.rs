//! Values, and the conversions by which Apache's broker compares values of different types.

use std::cmp::Ordering;

use crate::filter::java::java_trim;

/// The value of a part of an expression. Properties are always text or null.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(&'a str),
}

/// Java's three kinds of literal. The kind decides how a property is read: against `5`, both
/// `1.5` and `5000000000` fail to convert.
#[derive(Clone, Copy)]
pub(super) enum Number {
    Int(i32),
    Long(i64),
    Double(f64),
}

/// Text could not be converted for a comparison. Java throws, so this is stronger than an unknown:
/// the whole expression fails, whatever `OR` or `NOT` surrounds the comparison.
pub(super) struct Inconvertible;

/// Three-valued logic: `None` is unknown.
pub(super) type Truth = Option<bool>;

impl From<Truth> for Value<'_> {
    fn from(truth: Truth) -> Self {
        truth.map_or(Value::Null, Value::Bool)
    }
}

impl Value<'_> {
    /// The value as a condition. A bare property is false even if it reads `true`.
    pub(super) fn truth(self) -> Truth {
        match self {
            Value::Null => None,
            Value::Bool(truth) => Some(truth),
            Value::Number(_) | Value::Text(_) => Some(false),
        }
    }

    /// `=`. Apache treats nulls unevenly: only a null on the left alone gives an unknown.
    pub(super) fn equals(self, other: Value<'_>) -> Result<Truth, Inconvertible> {
        Ok(match (self, other) {
            (Value::Null, Value::Null) => Some(true),
            (_, Value::Null) => Some(false),
            (Value::Text(left), Value::Text(right)) => Some(left == right),
            _ => self.compare(other)?.map(Ordering::is_eq),
        })
    }

    /// The order of two values, unknown if either is null. Two texts are compared as numbers.
    pub(super) fn compare(self, other: Value<'_>) -> Result<Option<Ordering>, Inconvertible> {
        use Value::{Bool, Null, Number, Text};
        Ok(Some(match (self, other) {
            (Null, _) | (_, Null) => return Ok(None),
            (Number(left), Number(right)) => left.compare(right),
            (Number(left), Text(right)) => left.compare(left.parse_alike(right)?),
            (Text(left), Number(right)) => right.parse_alike(left)?.compare(right),
            (Text(left), Text(right)) => parse_double(left)?.total_cmp(&parse_double(right)?),
            (Text(left), Bool(right)) => left.eq_ignore_ascii_case("true").cmp(&right),
            (Bool(left), Bool(right)) => left.cmp(&right),
            // `vip = TRUE` works on Apache, but `TRUE = vip` fails on a bad cast.
            (Bool(_), Text(_)) => return Err(Inconvertible),
            (Bool(_), Number(_)) | (Number(_), Bool(_)) => Ordering::Less,
        }))
    }
}

impl Number {
    /// Cannot overflow: only literals are negated, and they start out at zero or above.
    pub(super) fn negated(self) -> Number {
        match self {
            Number::Int(n) => Number::Int(-n),
            Number::Long(n) => Number::Long(-n),
            Number::Double(n) => Number::Double(-n),
        }
    }

    pub(super) fn compare(self, other: Number) -> Ordering {
        match (self, other) {
            (Number::Int(left), _) => Number::Long(left.into()).compare(other),
            (_, Number::Int(right)) => self.compare(Number::Long(right.into())),
            (Number::Long(left), Number::Long(right)) => left.cmp(&right),
            (Number::Long(left), Number::Double(right)) => (left as f64).total_cmp(&right),
            (Number::Double(left), Number::Long(right)) => left.total_cmp(&(right as f64)),
            (Number::Double(left), Number::Double(right)) => left.total_cmp(&right),
        }
    }

    /// Reads `text` as a number of this one's kind.
    fn parse_alike(self, text: &str) -> Result<Number, Inconvertible> {
        match self {
            Number::Int(_) => text.parse().map(Number::Int).map_err(|_| Inconvertible),
            Number::Long(_) => text.parse().map(Number::Long).map_err(|_| Inconvertible),
            Number::Double(_) => parse_double(text).map(Number::Double),
        }
    }
}

/// Java's `Double.valueOf`, which allows padding and a type suffix but not Rust's `inf` and `nan`.
fn parse_double(text: &str) -> Result<f64, Inconvertible> {
    let text = java_trim(text);
    let digits = match text.strip_prefix(['+', '-']).unwrap_or(text) {
        // Java sorts every NaN above infinity, as `total_cmp` does a positive one.
        "NaN" => return Ok(f64::NAN.abs()),
        "Infinity" => text,
        unsigned if unsigned.starts_with(char::is_alphabetic) => return Err(Inconvertible),
        _ => text.strip_suffix(['d', 'D', 'f', 'F']).unwrap_or(text),
    };
    digits.parse().map_err(|_| Inconvertible)
}
