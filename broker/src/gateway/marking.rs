//! Which lane a message is marked with, and which mark it gets when it has none.

use std::borrow::Cow;

use graymq_commitlog::properties;

use crate::gray::{GrayQueues, Marker, TopicRule};
use crate::model::{Lane, property};

/// The names of the headers that carry a mark, in order of precedence.
pub(super) struct MarkHeaders(Vec<String>);

impl MarkHeaders {
    pub fn new(gray_property: &[String]) -> MarkHeaders {
        MarkHeaders([&[property::LANE.to_owned()], gray_property].concat())
    }

    /// The lane that a message's own headers ask for, if they ask for any. `header` finds a header's
    /// text. A value that is not a lane's name means normal.
    pub fn read<'a>(&self, header: impl Fn(&str) -> Option<Cow<'a, str>>) -> Option<Lane> {
        let value = self.0.iter().find_map(|name| header(name))?;
        Some(Lane::from_gray_flag(&value).unwrap_or_default())
    }
}

/// The lane that a topic's rules choose for a message with these headers.
///
/// A share is taken by the header `KEYS`, else by `id`, and else at random.
pub(super) fn by_rules<'a>(
    rules: &[(Lane, TopicRule)],
    headers: impl Iterator<Item = (Cow<'a, str>, Cow<'a, str>)>,
    id: Option<Cow<'a, str>>,
) -> Option<Lane> {
    let mut text = String::new();
    for (name, value) in id.map(|id| (property::UNIQUE_KEY.into(), id)).into_iter().chain(headers) {
        // These two characters separate properties, so they would let one header forge another.
        let plain = |text: &str| text.replace(['\u{1}', '\u{2}'], "\u{fffd}");
        properties::push(&mut text, &plain(&name), &plain(&value));
    }
    let marker = Marker { sender: &Lane::NORMAL, rules, gray_queues: GrayQueues::default() };
    let (mark, _) = marker.place(None, &text, &fastrand::u64(..).to_le_bytes(), 0);
    mark.map(|mark| mark.lane)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::filter::Filter;

    #[test]
    fn the_stamp_beats_the_flag_and_a_bad_value_means_normal() {
        let names = MarkHeaders::new(&["grayFlag".to_owned()]);
        let read = |headers: &[(&str, &str)]| {
            names.read(|name| Some(headers.iter().find(|each| each.0 == name)?.1.to_owned().into()))
        };
        assert_eq!(read(&[("grayFlag", "true"), ("GRAY_LANE", "blue")]), "blue".parse().ok());
        assert_eq!(read(&[("grayFlag", "true")]), Some(Lane::gray()));
        assert_eq!(read(&[("grayFlag", "two words")]), Some(Lane::NORMAL));
        assert_eq!(read(&[("other", "true")]), None);
    }

    #[test]
    fn a_share_follows_the_key_and_else_the_id() {
        let rules = [(Lane::gray(), TopicRule::Percent(50))];
        let lane = |key: Option<u32>, id: u32| {
            let headers = key.map(|key| ("KEYS".into(), key.to_string().into())).into_iter();
            by_rules(&rules, headers, Some(id.to_string().into()))
        };
        assert!((0..100).all(|n| lane(Some(n), 0) == lane(None, n)));
        assert!((30..70).contains(&(0..100).filter_map(|n| lane(None, n)).count()));
    }

    #[test]
    fn one_header_cannot_forge_another() {
        let rules = [(Lane::gray(), TopicRule::Where(Filter::sql("city = 'Oslo'").unwrap()))];
        let lane = |name: &str, value: &str| {
            by_rules(&rules, [(name.into(), value.into())].into_iter(), None)
        };
        assert_eq!(lane("city", "Oslo"), Some(Lane::gray()));
        assert_eq!(lane("note", "a\u{2}city\u{1}Oslo"), None);
    }
}
