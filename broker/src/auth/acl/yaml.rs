//! YAML as a tree whose nodes know their lines, and whose scalars stay as they were written: a
//! secret such as `012345678` or `1e10` must not become a number.

use std::collections::HashMap;
use std::rc::Rc;
use std::str::Chars;

use yaml_rust2::parser::{Event, Parser};
use yaml_rust2::scanner::TScalarStyle;

const MAX_DEPTH: usize = 16;
/// The most that a file may hold once its aliases are written out, counted in nodes and bytes of text.
const MAX_WEIGHT: usize = 4 * super::sources::MAX_FILE_BYTES as usize;

/// A line, and what is wrong there.
pub(super) type Fault = (usize, String);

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
    /// Keys and values by turns.
    Map(Rc<[Node]>),
}

impl Node {
    pub fn fault(&self, cause: impl Into<String>) -> Fault {
        (self.line, cause.into())
    }

    /// Here and below, a null is empty, and `what` names the node for an error.
    pub fn text(&self, what: &str) -> Result<&str, Fault> {
        match &self.value {
            Value::Null => Ok(""),
            Value::Text(text) if !text.contains(char::REPLACEMENT_CHARACTER) => Ok(text),
            Value::Text(_) => Err(self.fault(format!("{what} is garbled; save the file as UTF-8"))),
            _ => Err(self.fault(format!("{what} must be one value; put it in quotes"))),
        }
    }

    pub fn items(&self, what: &str) -> Result<&[Node], Fault> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::List(items) => Ok(items),
            _ => Err(self.fault(format!("{what} must be a list, with `- ` before each item"))),
        }
    }

    pub fn entries(&self, what: &str) -> Result<&[[Node; 2]], Fault> {
        match &self.value {
            Value::Null => Ok(&[]),
            Value::Map(nodes) => Ok(nodes.as_chunks().0),
            _ => Err(self.fault(format!("{what} must be `key: value` lines, each with its space"))),
        }
    }
}

/// The documents of a file.
pub(super) fn parse(text: &str) -> Result<Rc<[Node]>, Fault> {
    Reader { parser: Parser::new_from_str(text), anchors: HashMap::new(), weight: 0 }.nodes(0)
}

struct Reader<'a> {
    parser: Parser<Chars<'a>>,
    /// Each with its weight.
    anchors: HashMap<usize, (Value, usize)>,
    weight: usize,
}

impl Reader<'_> {
    /// Reads to the end of the open list, map or file.
    fn nodes(&mut self, depth: usize) -> Result<Rc<[Node]>, Fault> {
        let mut nodes = Vec::new();
        loop {
            let (event, place) = self.parser.next_token().map_err(|error| {
                // One of the parser's messages goes on to quote the file.
                let cause = error.info().split(": `").next().unwrap_or_default();
                (error.marker().line(), format!("invalid YAML: {cause}"))
            })?;
            let (line, weight_before) = (place.line(), self.weight);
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
                    self.weight += text.len();
                    let is_null = style == TScalarStyle::Plain
                        && matches!(text.as_str(), "" | "~" | "null" | "Null" | "NULL");
                    (if is_null { Value::Null } else { Value::Text(text.into()) }, anchor)
                }
                Event::Alias(anchor) => {
                    let (value, weight) = self.anchors.get(&anchor).cloned().ok_or_else(|| {
                        (line, "an alias stands inside its own anchor".to_owned())
                    })?;
                    self.weight += weight;
                    (value, 0)
                }
                _ => continue,
            };
            self.weight += 1;
            if self.weight > MAX_WEIGHT {
                return Err((line, format!("aliases swell the file past {MAX_WEIGHT} bytes")));
            }
            if anchor != 0 {
                self.anchors.insert(anchor, (value.clone(), self.weight - weight_before));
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
