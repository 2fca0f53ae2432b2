//! A mark as an entry of the W3C `baggage` property, which has the form `name=value;metadata,...`.
//!
//! OpenTelemetry copies that property from a consumed message to the messages that its listener
//! sends. So a mark in it passes through a service that knows nothing of lanes.

use graymq_commitlog::properties;
use percent_encoding::percent_decode_str;

use crate::model::{Lane, property};

/// The name of the entry that holds the mark.
#[derive(Clone, Copy)]
pub(crate) struct BaggageKey<'a>(pub &'a str);

impl BaggageKey<'_> {
    /// The lane that a message's baggage asks for, if it has the entry. As in `grayFlag`, a value
    /// that is not a valid lane name means normal.
    pub fn lane(self, properties: &str) -> Option<Lane> {
        let value = entries(properties).rev().find_map(|entry| self.value_in(entry))?;
        let value = percent_decode_str(value).decode_utf8_lossy();
        Some(Lane::from_gray_flag(&value).unwrap_or_default())
    }

    /// The baggage that a message with this mark must have, unless it has that already. It is empty
    /// if no entry is left.
    pub fn rewritten(self, properties: &str, mark: &Lane) -> Option<String> {
        if self.lane(properties).unwrap_or_default() == *mark {
            return None;
        }
        // The mark comes first, so that it stays if a service cuts long baggage short.
        let own = (!mark.is_normal()).then(|| format!("{}={mark}", self.0));
        let others = entries(properties).filter(|entry| self.value_in(entry).is_none());
        Some(own.as_deref().into_iter().chain(others).collect::<Vec<_>>().join(","))
    }

    /// The value of `entry` without its metadata, if the entry has this name.
    fn value_in(self, entry: &str) -> Option<&str> {
        let (name, value) = entry.split(';').next()?.split_once('=')?;
        (name.trim() == self.0).then(|| value.trim())
    }
}

fn entries(properties: &str) -> impl DoubleEndedIterator<Item = &str> {
    let baggage = properties::get(properties, property::BAGGAGE).unwrap_or_default();
    baggage.split(',').map(str::trim).filter(|entry| !entry.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: BaggageKey<'_> = BaggageKey("lane");

    #[test]
    fn the_entry_is_read_in_every_form_that_the_standard_allows() {
        for (baggage, lane) in [
            ("lane=blue", Some("blue")),
            ("user=1 ,\tlane = true ; ttl=3, city=Oslo", Some("gray")),
            ("lane=v%31", Some("v1")),
            ("lane=gray,lane=blue", Some("blue")),
            ("lane=", Some("normal")),
            ("lane=%FF%01", Some("normal")),
            ("Lane=blue,plane=blue,user=lane=blue,a=b;lane=blue,lane,,", None),
        ] {
            let found = KEY.lane(&format!("baggage\x01{baggage}"));
            assert_eq!(found.as_ref().map(Lane::as_str), lane, "{baggage}");
        }
    }

    #[test]
    fn writing_changes_only_the_entry_of_the_mark() {
        for (baggage, mark, rewritten) in [
            ("", "gray", Some("lane=gray")),
            ("user=a%20b;ttl=3", "gray", Some("lane=gray,user=a%20b;ttl=3")),
            ("lane=blue, user=1,lane=red", "gray", Some("lane=gray,user=1")),
            ("user=1,lane=blue", "normal", Some("user=1")),
            ("lane=blue", "normal", Some("")),
            ("user=1, lane=true", "gray", None),
            ("user=1", "normal", None),
        ] {
            let found = KEY.rewritten(&format!("baggage\x01{baggage}"), &mark.parse().unwrap());
            assert_eq!(found.as_deref(), rewritten, "{baggage}");
        }
    }
}
