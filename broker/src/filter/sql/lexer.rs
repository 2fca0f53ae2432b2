//! Splits an expression into tokens, skipping spaces and comments.

/// What is wrong with an expression, and at which byte.
pub(super) struct SyntaxError {
    pub offset: usize,
    pub cause: String,
}

impl SyntaxError {
    pub fn new(offset: usize, cause: impl Into<String>) -> SyntaxError {
        SyntaxError { offset, cause: cause.into() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// A keyword or an operator, as spelled in [`KEYWORDS`] or [`OPERATORS`].
    Symbol(&'static str),
    Name,
    Integer,
    Float,
    /// A string, still in its quotes.
    Quoted,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub(super) kind: Kind,
    pub(super) text: &'a str,
    pub(super) offset: usize,
}

const KEYWORDS: &[&str] = &[
    "AND",
    "BETWEEN",
    "CONTAINS",
    "ENDSWITH",
    "FALSE",
    "IN",
    "IS",
    "NOT",
    "NULL",
    "OR",
    "STARTSWITH",
    "TRUE",
];

/// Longer operators come first, so that `<=` is not read as `<`.
const OPERATORS: &[&str] = &["<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"];

/// The first token of `source` at or after byte `from`.
pub(super) fn token_at(source: &str, from: usize) -> Result<Token<'_>, SyntaxError> {
    let offset = skip_blanks(source, from)?;
    let rest = &source[offset..];
    let (kind, length) = match rest.as_bytes() {
        [] => (Kind::End, 0),
        [b'\'', ..] => {
            let unclosed = || SyntaxError::new(offset, "this string has no closing quote");
            (Kind::Quoted, quoted_length(rest).ok_or_else(unclosed)?)
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(rest.as_bytes()),
        [first, ..] if is_name_byte(*first) => word(rest),
        _ => match OPERATORS.iter().find(|operator| rest.starts_with(**operator)) {
            Some(operator) => (Kind::Symbol(operator), operator.len()),
            None => return Err(SyntaxError::new(offset, stray_character(rest))),
        },
    };
    Ok(Token { kind, text: &rest[..length], offset })
}

fn skip_blanks(source: &str, from: usize) -> Result<usize, SyntaxError> {
    let mut rest = &source[from..];
    loop {
        rest = rest.trim_ascii_start();
        let offset = source.len() - rest.len();
        rest = if rest.starts_with("--") {
            rest.trim_start_matches(|c| c != '\n' && c != '\r')
        } else if let Some(comment) = rest.strip_prefix("/*") {
            let unclosed = || SyntaxError::new(offset, "this comment has no closing */");
            comment.split_once("*/").ok_or_else(unclosed)?.1
        } else {
            return Ok(offset);
        };
    }
}

/// A doubled quote stands for a quote, so it reads like two strings back to back.
fn quoted_length(text: &str) -> Option<usize> {
    let mut rest = text;
    while let Some(inside) = rest.strip_prefix('\'') {
        rest = inside.split_once('\'')?.1;
    }
    Some(text.len() - rest.len())
}

/// `5`, `5L`, `5.`, `.5` or `5.5e-3`. An integer has no leading zero.
fn number(text: &[u8]) -> (Kind, usize) {
    let digits_end = |from| from + text[from..].iter().take_while(|b| b.is_ascii_digit()).count();
    let whole = digits_end(0);
    let fraction = if text.get(whole) == Some(&b'.') { digits_end(whole + 1) } else { whole };
    match text[fraction..] {
        [b'e' | b'E', b'0'..=b'9', ..] | [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => {
            (Kind::Float, digits_end(fraction + 2))
        }
        _ if fraction > whole => (Kind::Float, fraction),
        _ if text[0] == b'0' => (Kind::Integer, 1),
        [b'l' | b'L', ..] => (Kind::Integer, whole + 1),
        _ => (Kind::Integer, whole),
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$'
}

fn word(text: &str) -> (Kind, usize) {
    let word = &text[..text.bytes().take_while(|&byte| is_name_byte(byte)).count()];
    let keyword = KEYWORDS.iter().find(|keyword| keyword.eq_ignore_ascii_case(word));
    (keyword.map_or(Kind::Name, |keyword| Kind::Symbol(keyword)), word.len())
}

fn stray_character(rest: &str) -> String {
    let character = rest.chars().next().unwrap_or_default();
    let advice = match character {
        '!' => "write <> for \"not equal\"",
        '&' | '|' => "join conditions with AND or OR",
        '"' | '‘' | '“' => "strings go in plain single quotes",
        _ => "property names hold only ASCII letters, digits, _ and $",
    };
    format!("unexpected {character:?}; {advice}")
}
