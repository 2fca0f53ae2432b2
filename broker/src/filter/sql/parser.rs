//! A recursive-descent parser that also makes Apache's checks on the types of operands.
//!
//! From loosest to tightest: `OR`; `AND`; `=`, `<>` and `IS`; the other comparisons; `NOT` and
//! signs. Unlike in standard SQL, `NOT a = 'x'` therefore negates `a` alone.

use std::cmp::Ordering;
use std::collections::HashSet;

use super::expr::{Columns, Expr, SearchKind, Test};
use super::lexer::{Kind, SyntaxError, Token, token_at};
use super::value::Number;

use crate::filter::error::excerpt;

/// How deep parentheses, `NOT`s and signs may nest. This bounds the stack of the parser, the
/// evaluator and the destructor.
pub(super) const MAX_NESTING: usize = 100;

type Parsed<T> = Result<T, SyntaxError>;

pub(super) fn parse(source: &str) -> Parsed<(Expr, Columns)> {
    let next = token_at(source, 0)?;
    let mut parser = Parser { source, next, nesting: 0, columns: Columns::new() };
    let expr = parser.or()?;
    if parser.next.kind != Kind::End {
        return Err(parser.expected("an operator or the end"));
    }
    Ok((condition(expr, next.offset)?, parser.columns))
}

struct Parser<'a> {
    source: &'a str,
    next: Token<'a>,
    nesting: usize,
    columns: Columns,
}

impl<'a> Parser<'a> {
    fn or(&mut self) -> Parsed<Expr> {
        self.joined("OR", Self::and, Expr::Or)
    }

    fn and(&mut self) -> Parsed<Expr> {
        self.joined("AND", Self::equality, Expr::And)
    }

    fn joined(
        &mut self,
        keyword: &'static str,
        term: fn(&mut Self) -> Parsed<Expr>,
        join: fn(Vec<Expr>) -> Expr,
    ) -> Parsed<Expr> {
        let start = self.next.offset;
        let first = term(self)?;
        if self.next.kind != Kind::Symbol(keyword) {
            return Ok(first);
        }
        let mut terms = vec![condition(first, start)?];
        while self.eat(keyword)? {
            let start = self.next.offset;
            terms.push(condition(term(self)?, start)?);
        }
        Ok(join(terms))
    }

    fn equality(&mut self) -> Parsed<Expr> {
        let mut subject = self.comparison()?;
        while let Kind::Symbol(symbol @ ("=" | "<>" | "IS")) = self.next.kind {
            let at = self.advance()?.offset;
            let test = if symbol == "IS" {
                let negated = self.eat("NOT")?;
                self.expect("NULL")?;
                Test::IsNull { negated }
            } else {
                let other = self.comparison()?;
                check_equatable(&subject, &other, at)?;
                Test::Equal { other, negated: symbol == "<>" }
            };
            subject = tested(subject, test);
        }
        Ok(subject)
    }

    fn comparison(&mut self) -> Parsed<Expr> {
        let start = self.next.offset;
        let mut subject = self.unary()?;
        while let Some(test) = self.test()? {
            match test {
                Test::Order { .. } | Test::Between { .. } => check_orderable(&subject, start)?,
                Test::In { .. } if !matches!(subject, Expr::Property(_)) => {
                    return Err(SyntaxError::new(start, "IN needs a property name on its left"));
                }
                _ => {}
            }
            subject = tested(subject, test);
        }
        Ok(subject)
    }

    fn test(&mut self) -> Parsed<Option<Test>> {
        let negated = self.eat("NOT")?;
        let test = match self.next.kind {
            Kind::Symbol("BETWEEN") => self.between(negated),
            Kind::Symbol("IN") => self.list(negated),
            Kind::Symbol("CONTAINS") => self.search(SearchKind::Anywhere, negated),
            Kind::Symbol("STARTSWITH") => self.search(SearchKind::Start, negated),
            Kind::Symbol("ENDSWITH") => self.search(SearchKind::End, negated),
            _ if negated => Err(self.expected("BETWEEN, IN, CONTAINS, STARTSWITH or ENDSWITH")),
            Kind::Symbol("<") => self.order(Ordering::is_lt),
            Kind::Symbol("<=") => self.order(Ordering::is_le),
            Kind::Symbol(">") => self.order(Ordering::is_gt),
            Kind::Symbol(">=") => self.order(Ordering::is_ge),
            _ => return Ok(None),
        };
        test.map(Some)
    }

    fn order(&mut self, holds: fn(Ordering) -> bool) -> Parsed<Test> {
        self.advance()?;
        Ok(Test::Order { holds, other: self.bound()? })
    }

    fn between(&mut self, negated: bool) -> Parsed<Test> {
        let at = self.advance()?.offset;
        let low = self.bound()?;
        self.expect("AND")?;
        let high = self.bound()?;
        // Apache checks only this form, and only between unsigned literals.
        if !negated
            && let (Expr::Number(low), Expr::Number(high)) = (&low, &high)
            && low.compare(*high).is_gt()
        {
            return Err(SyntaxError::new(at, "BETWEEN needs its lower bound first"));
        }
        Ok(Test::Between { low, high, negated })
    }

    fn bound(&mut self) -> Parsed<Expr> {
        let start = self.next.offset;
        let bound = self.unary()?;
        check_orderable(&bound, start)?;
        Ok(bound)
    }

    fn list(&mut self, negated: bool) -> Parsed<Test> {
        self.advance()?;
        self.expect("(")?;
        let mut list = HashSet::from([self.string()?]);
        while self.eat(",")? {
            list.insert(self.string()?);
        }
        self.expect(")")?;
        Ok(Test::In { list, negated })
    }

    fn search(&mut self, kind: SearchKind, negated: bool) -> Parsed<Test> {
        self.advance()?;
        Ok(Test::Search { kind, needle: self.string()?, negated })
    }

    fn unary(&mut self) -> Parsed<Expr> {
        let Kind::Symbol(opener @ ("(" | "NOT" | "-" | "+")) = self.next.kind else {
            return self.atom();
        };
        if self.nesting == MAX_NESTING {
            let cause = format!("the nesting is deeper than the limit of {MAX_NESTING}");
            return Err(SyntaxError::new(self.next.offset, cause));
        }
        self.advance()?;
        let start = self.next.offset;
        self.nesting += 1;
        let inner = if opener == "(" { self.or() } else { self.unary() }?;
        self.nesting -= 1;
        match opener {
            "(" => self.expect(")").map(|()| inner),
            "NOT" => Ok(Expr::Not(Box::new(condition(inner, start)?))),
            "-" => Ok(Expr::Minus(Box::new(inner))),
            _ => Ok(inner),
        }
    }

    fn atom(&mut self) -> Parsed<Expr> {
        let atom = match self.next.kind {
            Kind::Quoted => return self.string().map(Expr::Text),
            Kind::Integer => Expr::Number(integer(self.next)?),
            Kind::Float => Expr::Number(float(self.next)?),
            Kind::Symbol("TRUE") => Expr::Truth(Some(true)),
            Kind::Symbol("FALSE") => Expr::Truth(Some(false)),
            Kind::Symbol("NULL") => Expr::Truth(None),
            Kind::Name => {
                let unused = self.columns.len();
                Expr::Property(*self.columns.entry(self.next.text.to_owned()).or_insert(unused))
            }
            Kind::Symbol(_) | Kind::End => return Err(self.expected("a property name or a value")),
        };
        self.advance()?;
        Ok(atom)
    }

    fn string(&mut self) -> Parsed<String> {
        if self.next.kind != Kind::Quoted {
            return Err(self.expected("a string in single quotes"));
        }
        let quoted = self.advance()?.text;
        Ok(quoted[1..quoted.len() - 1].replace("''", "'"))
    }

    fn advance(&mut self) -> Parsed<Token<'a>> {
        let following = token_at(self.source, self.next.offset + self.next.text.len())?;
        Ok(std::mem::replace(&mut self.next, following))
    }

    fn eat(&mut self, symbol: &'static str) -> Parsed<bool> {
        let found = self.next.kind == Kind::Symbol(symbol);
        if found {
            self.advance()?;
        }
        Ok(found)
    }

    fn expect(&mut self, symbol: &'static str) -> Parsed<()> {
        if self.eat(symbol)? { Ok(()) } else { Err(self.expected(&format!("{symbol:?}"))) }
    }

    fn expected(&self, wanted: &str) -> SyntaxError {
        let found = match self.next.kind {
            Kind::End => "the end".to_owned(),
            _ => format!("{:?}", excerpt(self.next.text)),
        };
        SyntaxError::new(self.next.offset, format!("expected {wanted}, found {found}"))
    }
}

/// Extends a chain of tests rather than nesting it, so that a long chain needs no deep stack.
fn tested(subject: Expr, test: Test) -> Expr {
    match subject {
        Expr::Tested(subject, mut tests) => {
            tests.push(test);
            Expr::Tested(subject, tests)
        }
        _ => Expr::Tested(Box::new(subject), vec![test]),
    }
}

fn integer(token: Token<'_>) -> Parsed<Number> {
    let too_large =
        |_| SyntaxError::new(token.offset, format!("the largest integer is {}", i64::MAX));
    let value: i64 = token.text.trim_end_matches(['l', 'L']).parse().map_err(too_large)?;
    Ok(i32::try_from(value).map_or(Number::Long(value), Number::Int))
}

fn float(token: Token<'_>) -> Parsed<Number> {
    let cause = match token.text.parse::<f64>() {
        // Apache mistakes `Double.MIN_VALUE` for the lowest double. Taking `0.0` here would let a
        // consumer pass its tests and then fail to start in production.
        Ok(0.0) => "RocketMQ has no floating-point zero; write 0, or a tiny number such as 1e-300",
        Ok(value) if value.is_finite() => return Ok(Number::Double(value)),
        _ => "this number is too large for a double",
    };
    Err(SyntaxError::new(token.offset, cause))
}

fn condition(expr: Expr, at: usize) -> Parsed<Expr> {
    match expr {
        Expr::Number(_) | Expr::Text(_) | Expr::Minus(_) => {
            Err(SyntaxError::new(at, "expected a condition, found a plain value"))
        }
        _ => Ok(expr),
    }
}

fn check_orderable(operand: &Expr, at: usize) -> Parsed<()> {
    match operand {
        Expr::Number(_) | Expr::Property(_) | Expr::Minus(_) => Ok(()),
        _ => Err(SyntaxError::new(
            at,
            "<, <=, >, >= and BETWEEN compare only numbers and properties",
        )),
    }
}

fn check_equatable(left: &Expr, right: &Expr, at: usize) -> Parsed<()> {
    match (left, right) {
        (Expr::Truth(None), _) | (_, Expr::Truth(None)) => {
            Err(SyntaxError::new(at, "NULL cannot be compared; write IS NULL or IS NOT NULL"))
        }
        (Expr::Truth(_), Expr::Number(_) | Expr::Text(_)) => {
            Err(SyntaxError::new(at, "TRUE and FALSE cannot be compared with a number or a string"))
        }
        _ => Ok(()),
    }
}
