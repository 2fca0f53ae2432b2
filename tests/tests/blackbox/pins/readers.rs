//! Turns what is not JSON into JSON, so that it can be pinned: help, metrics and `meta.redb`.

use std::path::Path;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition};
use serde_json::{Value, json};

use super::pattern::OTHER_ITEMS;

/// The flags and arguments in the output of `-h`, without the text for people.
pub fn flags(help: &str) -> Value {
    // A description continues on lines that are indented further than any flag.
    let mut entries: Vec<String> = Vec::new();
    for line in help.lines() {
        match entries.last_mut() {
            Some(entry) if line.starts_with("       ") => *entry += &format!("  {}", line.trim()),
            _ => entries.push(line.trim().to_owned()),
        }
    }
    let mut flags = json!({});
    let mut arguments = 0;
    for entry in entries.iter().filter(|entry| entry.starts_with(['-', '<', '['])) {
        let (syntax, description) = entry.split_once("  ").unwrap_or((entry, ""));
        let words: Vec<_> = syntax.split([' ', ',']).collect();
        let mut facts = describe(&description.replace("  ", " "));
        let name = if let Some(long) = words.iter().find(|word| word.starts_with("--")) {
            facts["takes_value"] = syntax.contains('<').into();
            if words[0] != *long {
                facts["short"] = words[0].into();
            }
            long.to_string()
        } else {
            arguments += 1;
            facts["required"] = syntax.starts_with('<').into();
            format!("argument {arguments}")
        };
        flags[name] = facts;
    }
    flags
}

fn describe(description: &str) -> Value {
    let note = |label: &str| Some(description.split_once(label)?.1.split_once(']')?.0);
    let mut facts = json!({});
    if let Some(default) = note("[default: ").filter(|default| !default.contains(' ')) {
        facts["default"] = default.into();
    }
    if let Some(variable) = note("[env: ") {
        facts["env"] = variable.trim_end_matches('=').into();
    }
    if let Some(values) = note("[possible values: ") {
        facts["values"] = values.split(", ").chain([OTHER_ITEMS]).collect();
    }
    facts
}

/// The type and the label names of each metric whose name starts with `prefix`.
pub fn metrics(text: &str, prefix: &str) -> Value {
    let mut metrics = json!({});
    let mut kind = "";
    for line in text.lines() {
        if let Some(declaration) = line.strip_prefix("# TYPE ") {
            kind = declaration.rsplit(' ').next().unwrap();
        } else if line.starts_with(prefix) {
            let (name, labels) = line.split_once('{').unwrap();
            let names = labels.split(',').filter_map(|label| Some(label.split_once('=')?.0));
            metrics[name] = json!([kind, names.chain([OTHER_ITEMS]).collect::<Value>()]);
        }
    }
    metrics
}

/// The rows of a table by key. Rows whose keys are log positions are a list, in the log's order.
pub fn table(folder: &Path, name: &str) -> Value {
    let database = Database::open(folder.join("meta.redb")).unwrap();
    let transaction = database.begin_read().unwrap();
    let table = transaction.open_table(TableDefinition::<&str, &[u8]>::new(name)).unwrap();
    let mut by_key = json!({});
    let mut by_position = Vec::new();
    for (key, value) in table.iter().unwrap().map(Result::unwrap) {
        let value: Value = serde_json::from_slice(value.value()).unwrap();
        match key.value().parse::<u64>() {
            Ok(position) => by_position.push(json!({ "position": position, "value": value })),
            Err(_) => by_key[key.value()] = value,
        }
    }
    by_position.sort_by_key(|row| row["position"].as_u64());
    if by_position.is_empty() { by_key } else { by_position.into() }
}
