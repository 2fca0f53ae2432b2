//! Reads the same keys from TOML, by writing each value as `broker.conf` would have it.

use toml::de::{DeTable, DeValue};

use super::assignment::Assignment;
use super::error::ConfigError;
use super::keys::Key;
use super::unsupported_keys;
use crate::model::excerpt;

/// An error and its line.
type LineError = (usize, ConfigError);

pub(super) fn parse(text: &str) -> Result<Vec<Assignment>, LineError> {
    let line_ends = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let mut reader = Reader { line_ends, assignments: Vec::new() };
    // The error's own `Display` would quote the line, password and all.
    let table = DeTable::parse(text).map_err(|error| {
        let line = reader.line_at(error.span().map_or(0, |span| span.start));
        (line, ConfigError::Toml(format!("invalid TOML: {}", error.message())))
    })?;
    reader.read("", table.get_ref())?;
    reader.assignments.sort_by_key(|assignment| assignment.line);
    Ok(reader.assignments)
}

struct Reader {
    line_ends: Vec<usize>,
    assignments: Vec<Assignment>,
}

impl Reader {
    /// Flattens tables into dotted keys such as `tls.server.mode`. The parser limits their depth.
    fn read(&mut self, prefix: &str, table: &DeTable<'_>) -> Result<(), LineError> {
        /// No key is this long, so cutting a longer prefix changes no result and bounds the copying.
        const MAX_PREFIX_CHARS: usize = 64;

        for (name, value) in table {
            let line = self.line_at(name.span().start);
            let name = name.get_ref();
            // Ignoring `aclEnable` under a `[broker]` heading would turn access control off.
            if !prefix.is_empty() && unsupported_keys::has_effect(name) {
                let cause = format!("{} must come before any [table] heading", excerpt(name));
                return Err((line, ConfigError::Toml(cause)));
            }
            let key = format!("{prefix}{name}");
            match value.get_ref() {
                DeValue::Table(inner) if Key::find(&key).is_none() => {
                    let prefix: String = key.chars().take(MAX_PREFIX_CHARS).collect();
                    self.read(&(prefix + "."), inner)?;
                }
                value => {
                    self.assignments.push(Assignment { line, key, value: to_conf_value(value) })
                }
            }
        }
        Ok(())
    }

    fn line_at(&self, offset: usize) -> usize {
        self.line_ends.partition_point(|&end| end < offset) + 1
    }
}

/// An array becomes a list, and a table a JSON object.
fn to_conf_value(value: &DeValue<'_>) -> String {
    match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Float(number) => number.to_string(),
        DeValue::Boolean(switch) => switch.to_string(),
        DeValue::Datetime(time) => time.to_string(),
        DeValue::Array(items) => {
            items.iter().map(|item| to_conf_value(item.get_ref())).collect::<Vec<_>>().join(",")
        }
        DeValue::Table(table) => {
            // One level only: JSON within JSON would double its backslashes at each.
            let field = |value: &DeValue<'_>| value.as_str().map(str::to_owned);
            let fields = table.iter().map(|(k, v)| (k.get_ref().as_ref(), field(v.get_ref())));
            fields.collect::<serde_json::Value>().to_string()
        }
    }
}
