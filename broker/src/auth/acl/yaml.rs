//! YAML as a tree in which each node has its line number. Scalars stay as they were written,
//! because a secret such as `012345678` or `1e10` must not become a number.

use std::collections::HashMap;
use std::rc::Rc;
use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

use crate::config::text::{UNDECODABLE, is_undecodable};

const MAX_DEPTH: usize = 16;
/// The limit on the size of a file with its aliases expanded, counted as nodes plus bytes of text.
const MAX_EXPANDED_SIZE: usize = 4 * super::sources::MAX_FILE_BYTES as usize;

/// A line, and what is wrong there.
pub(super) type LineError = (usize, String);

#[derive(Clone)]
pub(super) struct Node {
    pub line: usize,
    value: Value,
}

#[derive(Clone)]
enum Value {
    Null,
    Text(Rc<str>),
    List(Rc<[Node]>),
    /// Keys and values, alternating.
    Map(Rc<[Node]>),
}

impl Node {
    pub fn error(&self, cause: impl Into<String>) -> LineError {
        (self.line, cause.into())
    }

    /// Here and below, a null is empty, and `what` names the node for an error.
    pub fn text(&self, what: &str) -> Result<&str, LineError> {
        match &self.value {
            Value::Null => Ok(""),
            Value::Text(text) if !is_undecodable(text) => Ok(text),
            Value::Text(_) => Err(self.error(format!("{what}: {UNDECODABLE}"))),
            _ => Err(self.error(format!("{what} must be one value; put it in quotes"))),
        }
    }

    pub fn items(&self, what: &str) -> Result<&[Node], LineError> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::List(items) => Ok(items),
            _ => Err(self.error(format!("{what} must be a list, with `- ` before each item"))),
        }
    }

    pub fn entries(&self, what: &str) -> Result<&[[Node; 2]], LineError> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(nodes) => Ok(nodes.as_chunks().0),
            _ => Err(self.error(format!("{what} must be `key: value` lines, each with its space"))),
        }
    }
}

/// The documents of a file.
pub(super) fn parse(text: &str) -> Result<Rc<[Node]>, LineError> {
    Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), size: 0 }.nodes(0)
}

struct Reader<'a> {
    parser: Parser<Chars<'a>>,
    /// Each with its expanded size.
    anchors: HashMap<usize, (Value, usize)>,
    size: usize,
}

impl Reader<'_> {
    /// Reads to the end of the open list, map or file.
    fn nodes(&mut self, depth: usize) -> Result<Rc<[Node]>, LineError> {
        let mut nodes = Vec::new();
        loop {
            let (event, marker) = self.parser.next_token().map_err(|error| {
                // One of the parser's messages ends with a quotation from the file, which may be a
                // secret.
                let cause = error.info().split(": `").next().unwrap_or_default();
                (error.marker().line(), format!("invalid YAML: {cause}"))
            })?;
            let line = marker.line();
            let size_before = self.size;
            let (value, anchor) = match event {
                Event::SequenceEnd | Event::MappingEnd | Event::StreamEnd => {
                    return Ok(nodes.into());
                }
                Event::SequenceStart(..) | Event::MappingStart(..) if depth == MAX_DEPTH => {
                    return Err((line, format!("the nesting is past the limit of {MAX_DEPTH}")));
                }
                Event::SequenceStart(anchor, _) => (Value::List(self.nodes(depth + 1)?), anchor),
                Event::MappingStart(anchor, _) => (Value::Map(self.nodes(depth + 1)?), anchor),
                Event::Scalar(text, style, anchor, _) => {
                    self.size += text.len();
                    let is_null = style == TScalarStyle::Plain
                        && matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL");
                    (if is_null { Value::Null } else { Value::Text(text.into()) }, anchor)
                }
                Event::Alias(anchor) => {
                    let (value, size) = self.anchors.get(&anchor).cloned().ok_or_else(|| {
                        (line, "an alias is used inside its own anchor".to_owned())
                    })?;
                    self.size += size;
                    (value, 0)
                }
                _ => continue,
            };
            self.size += 1;
            if self.size > MAX_EXPANDED_SIZE {
                return Err((
                    line,
                    format!(
                        "with its aliases expanded, the file is larger than {MAX_EXPANDED_SIZE} bytes"
                    ),
                ));
            }
            if anchor != 0 {
                self.anchors.insert(anchor, (value.clone(), self.size - size_before));
            }
            // The parser places an empty value at whatever follows it, and a map after its first key.
            let line = match &value {
                Value::Null => nodes.last().map_or(line, |key: &Node| key.line),
                Value::Map(entries) => entries.first().map_or(line, |key| key.line),
                _ => line,
            };
            nodes.push(Node { line, value });
        }
    }
}
