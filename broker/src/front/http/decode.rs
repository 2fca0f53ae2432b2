//! Decodes a JSON body or a query, and says what is wrong with it in the words of the API.
//!
//! serde's own messages name Rust types and repeat the wrong value, which may be a password. Its
//! errors have no structure, so they are told apart by their text.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_path_to_error::{Path, Segment};

use super::problem::Problem;
use crate::model::excerpt;

/// How the messages start that end with `, expected ...`.
const WRONG_VALUE: [&str; 4] =
    ["invalid type: ", "invalid value: ", "invalid length ", "unknown variant `"];

pub(super) fn body<T: DeserializeOwned>(json: &[u8]) -> Result<T, Problem> {
    // serde would read an array as the values of the fields in order, so `[]` would mean `{}`.
    if json.trim_ascii_start().starts_with(b"[") {
        return Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, "the body must be an object"));
    }
    let mut deserializer = serde_json::Deserializer::from_slice(json);
    let failure = match serde_path_to_error::deserialize(&mut deserializer) {
        Ok(value) => return deserializer.end().map(|()| value).map_err(|error| not_json(&error)),
        Err(failure) => failure,
    };
    let error = failure.inner();
    let text = error.to_string();
    let position = format!(" at line {} column {}", error.line(), error.column());
    let text = text.strip_suffix(&position).unwrap_or(&text);
    let place = Place { whole: "body", part: "field", path: failure.path() };
    let cause = if error.is_data() {
        place.reword(text)
    } else {
        serde_json::from_slice::<IgnoredAny>(json).map_err(|error| not_json(&error))?;
        // serde_json reports a choice that has the wrong form as a syntax error.
        if text != "expected value" {
            return Err(not_json(error));
        }
        format!("{} must give exactly one of its choices", place.name())
    };
    Err(Problem::new(StatusCode::UNPROCESSABLE_ENTITY, cause))
}

pub(super) fn query<T: DeserializeOwned>(query: &str) -> Result<T, Problem> {
    form("query", "parameter", query)
}

/// Reads the part of a body that is named `whole`, and in which numbers are written as text.
pub(super) fn text_fields<T: DeserializeOwned>(
    whole: &'static str,
    fields: &BTreeMap<String, String>,
) -> Result<T, Problem> {
    let trimmed = fields.iter().map(|(name, value)| (name, value.trim()));
    form(
        whole,
        "field",
        &form_urlencoded::Serializer::new(String::new()).extend_pairs(trimmed).finish(),
    )
}

fn form<T: DeserializeOwned>(
    whole: &'static str,
    part: &'static str,
    query: &str,
) -> Result<T, Problem> {
    let pairs = form_urlencoded::parse(query.as_bytes());
    serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs)).map_err(
        |failure| {
            let place = Place { whole, part, path: failure.path() };
            Problem::new(StatusCode::BAD_REQUEST, place.reword(&failure.inner().to_string()))
        },
    )
}

fn not_json(error: &serde_json::Error) -> Problem {
    let cause = if error.is_eof() {
        "it ends too early".to_owned()
    } else {
        format!("see byte {} of line {}", error.column(), error.line())
    };
    Problem::new(StatusCode::BAD_REQUEST, format_args!("the body is not valid JSON: {cause}"))
}

/// Where a mistake is.
struct Place<'a> {
    /// Such as "body" or "query".
    whole: &'static str,
    /// "field" or "parameter".
    part: &'static str,
    path: &'a Path,
}

impl Place<'_> {
    fn name(&self) -> String {
        match self.path.iter().next() {
            None | Some(Segment::Unknown) => format!("the {}", self.whole),
            Some(_) => format!("the {} {}", self.part, excerpt(&self.path.to_string())),
        }
    }

    fn reword(&self, text: &str) -> String {
        let Place { whole, part, .. } = self;
        if let Some(name) = text.strip_prefix("missing field ") {
            return format!("the {whole} needs the {part} {name}");
        }
        if let Some(name) = text.strip_prefix("duplicate field ") {
            return format!("the {whole} has the {part} {name} twice");
        }
        // A body that is a choice, such as `{"percent": 10}`, names the choice by its only field.
        let is_whole = self.path.iter().all(|segment| matches!(segment, Segment::Unknown));
        let unknown_choice = text.strip_prefix("unknown variant `").filter(|_| is_whole);
        if let Some(rest) = text.strip_prefix("unknown field `").or(unknown_choice)
            && let Some((name, known)) = rest.rsplit_once("`, expected ")
        {
            return format!("there is no {part} {}; use {known}", excerpt(name));
        }
        match requirement(text) {
            Some(requirement) => format!("{} must be {requirement}", self.name()),
            // The rest are graymq's own messages, such as those about names.
            None => format!("{} is wrong: {text}", self.name()),
        }
    }
}

/// What a value must be, if `text` is a library's message about a wrong value.
fn requirement(text: &str) -> Option<&str> {
    // A query's values are parsed by the standard library.
    match text {
        "provided string was not `true` or `false`" => return Some("true or false"),
        "number too large to fit in target type" => return Some("a smaller number"),
        "invalid digit found in string" | "cannot parse integer from empty string" => {
            return Some("a whole number, 0 or more");
        }
        _ => {}
    }
    if !WRONG_VALUE.iter().any(|start| text.starts_with(start)) {
        return None;
    }
    let (_, expected) = text.rsplit_once(", expected ")?;
    Some(match expected {
        "u8" => "a whole number from 0 to 255",
        "u32" => "a whole number from 0 to 4294967295",
        "a nonzero u32" => "a whole number from 1 to 4294967295",
        "u64" | "usize" => "a whole number, 0 or more",
        "i32" => "a whole number of 32 bits",
        "a sequence" => "an array",
        "a map" => "an object",
        "unit" => "null",
        "newtype variant" => "given a value",
        other if other.starts_with("struct ") => "an object",
        other => other,
    })
}
