//! The parsed form of an expression, and its evaluation.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use super::value::{Inconvertible, Number, Truth, Value};

/// The properties that an expression names, each with its index in the row that it is evaluated on.
pub(super) type Columns = BTreeMap<String, usize>;

pub(super) enum Expr {
    /// `TRUE`, `FALSE` or `NULL`.
    Truth(Truth),
    Number(Number),
    Text(String),
    /// A property, by its column in the row.
    Property(usize),
    Minus(Box<Expr>),
    Not(Box<Expr>),
    And(Vec<Expr>),
    Or(Vec<Expr>),
    /// A subject and one or more tests, each applied to the result so far: `n > 1 = TRUE`.
    Tested(Box<Expr>, Vec<Test>),
}

/// An operator with its right-hand operands.
pub(super) enum Test {
    Equal { other: Expr, negated: bool },
    IsNull { negated: bool },
    Order { holds: fn(Ordering) -> bool, other: Expr },
    Between { low: Expr, high: Expr, negated: bool },
    In { list: HashSet<String>, negated: bool },
    Search { kind: SearchKind, needle: String, negated: bool },
}

/// Where in a text a search looks.
#[derive(Clone, Copy)]
pub(super) enum SearchKind {
    Anywhere,
    Start,
    End,
}

type Outcome<T> = Result<T, Inconvertible>;

impl Expr {
    /// Works from left to right and stops as soon as the answer is known. The order matters, because a
    /// comparison that is never reached cannot fail.
    pub(super) fn evaluate<'a>(&'a self, row: &[Value<'a>]) -> Outcome<Value<'a>> {
        let truth = |expr: &'a Expr| expr.evaluate(row).map(Value::truth);
        Ok(match self {
            Expr::Truth(truth) => Value::from(*truth),
            Expr::Number(number) => Value::Number(*number),
            Expr::Text(text) => Value::Text(text),
            Expr::Property(column) => row[*column],
            Expr::Minus(operand) => match operand.evaluate(row)? {
                Value::Number(number) => Value::Number(number.negated()),
                _ => Value::Null,
            },
            Expr::Not(operand) => negate_if(true, truth(operand)?).into(),
            Expr::And(terms) => join(false, terms.iter().map(truth))?.into(),
            Expr::Or(terms) => join(true, terms.iter().map(truth))?.into(),
            Expr::Tested(subject, tests) => {
                let mut result = subject.evaluate(row);
                for test in tests {
                    result = test.apply(result, row).map(Value::from);
                }
                result?
            }
        })
    }
}

impl Test {
    fn apply<'a>(&'a self, subject: Outcome<Value<'a>>, row: &[Value<'a>]) -> Outcome<Truth> {
        // On Apache, a search for the empty string is false, even with NOT.
        if matches!(self, Test::Search { needle, .. } if needle.is_empty()) {
            return Ok(Some(false));
        }
        let subject = subject?;
        let ordered = |holds: fn(Ordering) -> bool, other: &'a Expr| match subject {
            Value::Null => Ok(None),
            _ => Ok(subject.compare(other.evaluate(row)?)?.map(holds)),
        };
        Ok(match self {
            Test::Equal { other, negated } => {
                negate_if(*negated, subject.equals(other.evaluate(row)?)?)
            }
            Test::IsNull { negated } => Some(matches!(subject, Value::Null) != *negated),
            Test::Order { holds, other } => ordered(*holds, other)?,
            Test::Between { low, high, negated } => {
                let bounds = [(Ordering::is_ge as fn(_) -> _, low), (Ordering::is_le, high)];
                let within = bounds.into_iter().map(|(holds, bound)| ordered(holds, bound));
                negate_if(*negated, join(false, within)?)
            }
            Test::In { list, negated } => match subject {
                Value::Text(text) => Some(list.contains(text) != *negated),
                _ => None,
            },
            // Unlike the other tests, a search in a missing property is false rather than unknown.
            Test::Search { kind, needle, negated } => match subject {
                Value::Text(text) => Some(kind.finds(needle, text) != *negated),
                _ => Some(false),
            },
        })
    }
}

impl SearchKind {
    fn finds(self, needle: &str, text: &str) -> bool {
        match self {
            SearchKind::Anywhere => text.contains(needle),
            SearchKind::Start => text.starts_with(needle),
            SearchKind::End => text.ends_with(needle),
        }
    }
}

fn negate_if(negated: bool, truth: Truth) -> Truth {
    truth.map(|truth| truth != negated)
}

/// Evaluates `AND` if `decisive` is false, and `OR` if it is true. One term with that value decides
/// the result.
fn join(decisive: bool, terms: impl Iterator<Item = Outcome<Truth>>) -> Outcome<Truth> {
    let mut undecided = Some(!decisive);
    for term in terms {
        match term? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => undecided = None,
        }
    }
    Ok(undecided)
}
