//! A pinned value is a pattern for today's value.
//!
//! - An object matches one that has at least its fields.
//! - An array matches one of the same length. If it ends with `"..."`, there may be other items.
//! - `"<text>"` and `"<number>"` match any value of that type.
//! - Every other value matches only itself.

use serde_json::{Map, Value};

pub const OTHER_ITEMS: &str = "...";
const ANY_TEXT: &str = "<text>";
const ANY_NUMBER: &str = "<number>";

/// The fields whose text is for people, or differs from run to run.
const FREE_TEXT: &str = "address advice cause error id next offset_id problem UNIQ_KEY";
/// The fields whose number differs from run to run.
const FREE_NUMBERS: &str = "base bytes due due_in_millis gray_policy_version last_seen next \
    parked_checkpoint port position reset_at seconds_left since store_time than uptime_millis \
    version max p50 p90 p99 p999 messagesPerSecond seconds";

/// The pattern to pin for `value`.
pub fn of(value: &Value) -> Value {
    let of_field = |name: &str, value: &Value| {
        let is_in = |names: &str| names.split(' ').any(|free| free == name);
        match value {
            Value::String(_) if is_in(FREE_TEXT) => ANY_TEXT.into(),
            Value::Number(_) if is_in(FREE_NUMBERS) => ANY_NUMBER.into(),
            _ => of(value),
        }
    };
    match value {
        Value::Object(fields) => {
            fields.iter().map(|(name, value)| (name.clone(), of_field(name, value))).collect()
        }
        Value::Array(items) => items.iter().map(of).collect(),
        _ => value.clone(),
    }
}

/// The part of `value` that `pattern` names, or the first place where the two differ.
pub fn select(pattern: &Value, value: &Value) -> Result<Value, String> {
    match (pattern, value) {
        (Value::Object(patterns), Value::Object(fields)) => {
            let mut selected = Map::new();
            for (name, pattern) in patterns {
                let field = fields.get(name).ok_or_else(|| format!(".{name} is missing"))?;
                let part = select(pattern, field).map_err(|rest| format!(".{name}{rest}"))?;
                selected.insert(name.clone(), part);
            }
            Ok(selected.into())
        }
        (Value::Array(patterns), Value::Array(items)) => select_items(patterns, items),
        (_, Value::String(_)) if pattern == ANY_TEXT => Ok(value.clone()),
        (_, Value::Number(_)) if pattern == ANY_NUMBER => Ok(value.clone()),
        _ if pattern == value => Ok(value.clone()),
        _ => Err(format!(" is {value}, and was {pattern}")),
    }
}

fn select_items(patterns: &[Value], items: &[Value]) -> Result<Value, String> {
    if let Some((last, patterns)) = patterns.split_last()
        && last == OTHER_ITEMS
    {
        let find = |pattern| {
            let found = items.iter().find_map(|item| select(pattern, item).ok());
            found.ok_or_else(|| format!(" has no item {pattern}"))
        };
        return patterns.iter().map(find).collect();
    }
    if patterns.len() != items.len() {
        return Err(format!(" has {} items, and had {}", items.len(), patterns.len()));
    }
    let select_item = |index: usize| {
        select(&patterns[index], &items[index]).map_err(|rest| format!("[{index}]{rest}"))
    };
    (0..items.len()).map(select_item).collect()
}

#[test]
fn only_additions_match() {
    let parse = |json| serde_json::from_str::<Value>(json).unwrap();
    let pattern = parse(r#"{"a": [1], "b": "<text>", "c": [2, "..."], "d": null}"#);
    let added = parse(r#"{"a": [1], "b": "x", "c": [3, 2], "d": null, "e": 4}"#);
    assert_eq!(select(&pattern, &added), Ok(parse(r#"{"a": [1], "b": "x", "c": [2], "d": null}"#)));
    for (value, difference) in [
        (r#"{"a": [1], "b": "x", "c": [2]}"#, ".d is missing"),
        (r#"{"a": [5], "b": "x", "c": [2], "d": null}"#, ".a[0] is 5, and was 1"),
        (r#"{"a": [1, 1], "b": "x", "c": [2], "d": null}"#, ".a has 2 items, and had 1"),
        (r#"{"a": [1], "b": 0, "c": [2], "d": null}"#, r#".b is 0, and was "<text>""#),
        (r#"{"a": [1], "b": "x", "c": [3], "d": null}"#, ".c has no item 2"),
    ] {
        assert_eq!(select(&pattern, &parse(value)), Err(difference.to_owned()));
    }
}
