//! A message's mark, as it is read from the record that Apache has stored.

use graymq_commitlog::{Entry, properties, tag_hash};
use graymq_remoting::messages::Record;

use crate::config::Settings;
use crate::gray::{BaggageKey, Mark};
use crate::group::{Content, EntryLabel};
use crate::model::{Lane, LogPosition, QueueOffset, property, system_topic};

#[derive(Clone, Copy)]
pub(crate) struct Marks<'a>(pub &'a Settings);

impl Marks<'_> {
    /// Whether a sender's lane or a rule may mark the messages of `topic`. A retry keeps its mark.
    pub fn apply_to(topic: &str) -> bool {
        topic == system_topic::BENCHMARK
            || !(topic.starts_with('%') || system_topic::is_reserved(topic))
    }

    /// The lane that a message's properties name, which may be normal. A value that is no valid name
    /// of a lane means normal.
    pub fn named_lane(self, text: &str) -> Option<Lane> {
        let Marks(settings) = self;
        let own = settings.gray_property.iter().map(String::as_str);
        let flag =
            [property::LANE].into_iter().chain(own).find_map(|name| properties::get(text, name));
        match flag {
            Some(value) => Some(Lane::from_gray_flag(value).unwrap_or_default()),
            None => BaggageKey(settings.gray_baggage_key.as_deref()?).lane(text),
        }
    }

    pub fn read(self, text: &str) -> Option<Mark> {
        Mark::read(text).or_else(|| Mark::of_property(self.named_lane(text)?))
    }

    /// What a broker's index would have for the record, and the rest of it.
    pub fn describe<'r>(self, record: &Record<'r>) -> (Entry, Content<'r>) {
        let Record { properties, body, .. } = *record;
        let entry = Entry {
            offset: QueueOffset(record.queue_offset.cast_unsigned()),
            position: LogPosition(record.log_position.cast_unsigned()),
            size: (properties.len() + body.len()) as u32,
            tag_hash: record.property(property::TAGS).map_or(0, tag_hash),
            label: EntryLabel::marked(&self.named_lane(properties).unwrap_or_default()).into(),
        };
        (entry, Content { properties, body })
    }

    /// All that decides marks. It must not change while ranges are stored.
    pub fn fingerprint(self) -> String {
        let Marks(Settings { gray_property, gray_baggage_key, .. }) = self;
        let baggage_key = gray_baggage_key.as_deref().unwrap_or_default();
        format!("grayProperty={} grayBaggageKey={baggage_key}", gray_property.join(","))
    }
}
