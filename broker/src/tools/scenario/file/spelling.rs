//! Rewrites keys and enum values in the spelling of the schema, so that letter case, `_` and `-` do
//! not matter. Serde cannot do this: it matches names exactly, and only the schema says which keys
//! are fixed and which are names chosen by the user.

use std::ops::Range;

use serde_json::Value;
use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::model::excerpt;
use crate::tools::suggestion::suggestion;

/// Where something is wrong, and what.
pub(super) type Misspelling = (Range<usize>, String);

/// The schemas that one value may match, with `anyOf` and `oneOf` expanded.
struct Alternatives<'a>(Vec<&'a Value>);

impl<'a> Alternatives<'a> {
    fn of(schemas: impl IntoIterator<Item = &'a Value>) -> Alternatives<'a> {
        let mut alternatives: Vec<&Value> = schemas.into_iter().collect();
        let mut next = 0;
        while let Some(&schema) = alternatives.get(next) {
            alternatives.extend(
                ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array()).flatten(),
            );
            next += 1;
        }
        Alternatives(alternatives)
    }

    fn all(&self, key: &str) -> impl Iterator<Item = &'a Value> {
        self.0.iter().filter_map(move |schema| schema.get(key))
    }

    /// The schemas of a map's values. A table with fixed keys has none.
    fn of_any_key(&self) -> Vec<&'a Value> {
        let by_pattern = self
            .all("patternProperties")
            .filter_map(Value::as_object)
            .flat_map(|patterns| patterns.values());
        self.all("additionalProperties")
            .filter(|schema| schema.is_object())
            .chain(by_pattern)
            .collect()
    }

    fn fixed_keys(&self) -> Vec<(&'a str, &'a Value)> {
        self.all("properties")
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, schema)| (key.as_str(), schema))
            .collect()
    }

    fn words(&self) -> Vec<&'a str> {
        self.all("enum")
            .filter_map(Value::as_array)
            .flatten()
            .chain(self.all("const"))
            .filter_map(Value::as_str)
            .collect()
    }
}

fn is_spelling_of(written: &str, known: &str) -> bool {
    let letters = |text: &str| text.trim().replace(['_', '-'], "").to_lowercase();
    letters(written) == letters(known)
}

pub(super) fn respell(table: &mut DeTable<'_>, schema: &Value) -> Result<(), Misspelling> {
    respell_table(table, &Alternatives::of([schema]))
}

fn respell_table(
    table: &mut DeTable<'_>,
    alternatives: &Alternatives<'_>,
) -> Result<(), Misspelling> {
    let (fixed, any) = (alternatives.fixed_keys(), alternatives.of_any_key());
    if fixed.is_empty() && any.is_empty() {
        // No table is allowed here. Deserializing reports that with a better message.
        return Ok(());
    }
    let mut entries: Vec<_> = std::mem::take(table).into_iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    for (key, mut value) in entries {
        let (span, written) = (key.span(), key.get_ref());
        let (name, schemas) = match fixed.iter().find(|(known, _)| is_spelling_of(written, known)) {
            Some(&(known, schema)) => (known, vec![schema]),
            None if !any.is_empty() => (written.trim(), any.clone()),
            None => {
                return Err((
                    span,
                    format!(
                        "unknown key {}{}",
                        excerpt(written),
                        suggestion(written, fixed.iter().map(|(key, _)| *key))
                    ),
                ));
            }
        };
        if !table.is_empty() && alternatives.all("oneOf").next().is_some() {
            return Err((
                span,
                format!("a step does one thing; put another [[steps]] before `{name}`"),
            ));
        }
        respell_value(&mut value, &Alternatives::of(schemas))?;
        if table.insert(Spanned::new(span.clone(), name.to_owned().into()), value).is_some() {
            return Err((span, format!("the key {} is there twice", excerpt(name))));
        }
    }
    Ok(())
}

fn respell_value(
    value: &mut Spanned<DeValue<'_>>,
    alternatives: &Alternatives<'_>,
) -> Result<(), Misspelling> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => respell_table(table, alternatives)?,
        DeValue::Array(items) => {
            let alternatives = Alternatives::of(alternatives.all("items"));
            items.iter_mut().try_for_each(|item| respell_value(item, &alternatives))?;
        }
        DeValue::String(text) if alternatives.all("pattern").next().is_some() => {
            *text = text.trim().to_owned().into()
        }
        DeValue::String(text) => {
            let words = alternatives.words();
            match words.iter().find(|word| is_spelling_of(text, word)) {
                Some(&word) => *text = word.to_owned().into(),
                None if words.is_empty() => {}
                None => {
                    return Err((
                        span,
                        format!("unknown word {}{}", excerpt(text), suggestion(text, words)),
                    ));
                }
            }
        }
        _ => {}
    }
    Ok(())
}
