//! Which lane a message is marked with when the broker accepts it.

use std::fmt;

use graymq_commitlog::properties;
use serde::{Deserialize, Serialize};

use super::GrayQueues;
use super::hash::stable_hash;
use crate::filter::Filter;
use crate::model::{Lane, QueueId, property};

/// Marks a part of a topic's otherwise unmarked messages for one lane.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum TopicRule {
    /// This share of all keys. Raising it only adds keys.
    Percent(u8),
    /// The messages whose properties match.
    Where(Filter),
}

impl TopicRule {
    pub(super) fn percent(&self) -> u8 {
        match self {
            TopicRule::Percent(percent) => *percent,
            TopicRule::Where(_) => 0,
        }
    }
}

impl fmt::Display for TopicRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TopicRule::Percent(percent) => write!(f, "{percent}% of keys"),
            TopicRule::Where(filter) => write!(f, "where {filter}"),
        }
    }
}

/// What marked a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MarkSource {
    /// One of its own properties.
    Property,
    /// The lane of its sender.
    Sender,
    /// A rule of its topic.
    Rule,
    /// The gray queue that its sender chose.
    Queue,
}

impl MarkSource {
    const ALL: [MarkSource; 4] = [Self::Property, Self::Sender, Self::Rule, Self::Queue];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Property => "property",
            Self::Sender => "sender",
            Self::Rule => "rule",
            Self::Queue => "queue",
        }
    }
}

/// A message's lane, which is never normal, and the reason for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark {
    pub lane: Lane,
    pub source: MarkSource,
}

impl Mark {
    fn new(lane: Lane, source: MarkSource) -> Option<Mark> {
        (!lane.is_normal()).then_some(Mark { lane, source })
    }

    /// The mark of a message whose own properties ask for `lane`.
    pub fn of_property(lane: Lane) -> Option<Mark> {
        Mark::new(lane, MarkSource::Property)
    }

    /// The mark that [`Mark::write`] left in a message's properties.
    pub fn read(text: &str) -> Option<Mark> {
        let lane = properties::get(text, property::LANE)?.parse().ok()?;
        let source = properties::get(text, property::MARKED_BY);
        let source = MarkSource::ALL.into_iter().find(|known| Some(known.as_str()) == source);
        Mark::new(lane, source.unwrap_or(MarkSource::Property))
    }

    pub fn write(&self, text: &mut String) {
        properties::push(text, property::LANE, self.lane.as_str());
        properties::push(text, property::MARKED_BY, self.source.as_str());
    }
}

/// Marks and places the messages that one sender sends to one topic.
pub(crate) struct Marker<'a> {
    pub sender: &'a Lane,
    pub rules: &'a [(Lane, TopicRule)],
    pub gray_queues: GrayQueues,
}

impl Marker<'_> {
    /// The mark and the queue of a message that was aimed at `queue`.
    ///
    /// `own_lane` is the lane that its own properties ask for, if they name one.
    pub fn place(
        &self,
        own_lane: Option<Lane>,
        properties: &str,
        body: &[u8],
        queue: QueueId,
    ) -> (Option<Mark>, QueueId) {
        let mark = match own_lane {
            Some(lane) => Mark::of_property(lane),
            None => Mark::new(self.sender.clone(), MarkSource::Sender)
                .or_else(|| self.by_rule(properties, body)),
        };
        match mark {
            Some(_) => (mark, self.gray_queues.for_marked(queue)),
            None if self.gray_queues.marks(queue) => {
                (Mark::new(Lane::gray(), MarkSource::Queue), queue)
            }
            None => (None, self.gray_queues.for_unmarked(queue)),
        }
    }

    /// The first rule that matches. Percentages take adjacent buckets, so each gets its full share.
    fn by_rule(&self, properties: &str, body: &[u8]) -> Option<Mark> {
        let mut buckets_taken = 0;
        let (lane, _) = self.rules.iter().find(|(_, rule)| match rule {
            TopicRule::Where(filter) => filter.matches(properties),
            TopicRule::Percent(percent) => {
                buckets_taken += u64::from(*percent);
                bucket(properties, body) < buckets_taken
            }
        })?;
        Mark::new(lane.clone(), MarkSource::Rule)
    }
}

/// A number below 100 that depends on the message's sharding key, else its first key, else its id,
/// else its body.
fn bucket(text: &str, body: &[u8]) -> u64 {
    let key = properties::get(text, property::SHARDING_KEY)
        .or_else(|| properties::get(text, property::KEYS)?.split_whitespace().next())
        .or_else(|| properties::get(text, property::UNIQUE_KEY));
    stable_hash(key.map_or(body, str::as_bytes)) % 100
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::GrayQueueRouting;

    fn marker<'a>(sender: &'a Lane, rules: &'a [(Lane, TopicRule)]) -> Marker<'a> {
        Marker { sender, rules, gray_queues: GrayQueues::default() }
    }

    fn marked(
        marker: &Marker<'_>,
        gray_flag: Option<&str>,
        properties: &str,
    ) -> Option<(String, MarkSource)> {
        marker
            .place(gray_flag.map(|flag| flag.parse().unwrap()), properties, b"", 0)
            .0
            .map(|mark| (mark.lane.to_string(), mark.source))
    }

    #[test]
    fn a_property_beats_the_sender_which_beats_a_rule() {
        let rules = [("green".parse().unwrap(), TopicRule::Where(Filter::sql("n > 1").unwrap()))];
        let blue = "blue".parse().unwrap();
        let normal = Lane::NORMAL;
        let from_blue = marker(&blue, &rules);
        let from_normal = marker(&normal, &rules);
        assert_eq!(
            marked(&from_blue, Some("true"), "n\x012"),
            Some(("gray".into(), MarkSource::Property))
        );
        assert_eq!(marked(&from_blue, Some("false"), "n\x012"), None);
        assert_eq!(marked(&from_blue, None, "n\x012"), Some(("blue".into(), MarkSource::Sender)));
        assert_eq!(marked(&from_normal, None, "n\x012"), Some(("green".into(), MarkSource::Rule)));
        assert_eq!(marked(&from_normal, None, "n\x011"), None);
    }

    #[test]
    fn percentages_get_their_share_and_a_ramp_keeps_its_keys() {
        let lanes_at = |gray: u8| -> Vec<Option<String>> {
            let rules = [
                (Lane::gray(), TopicRule::Percent(gray)),
                ("blue".parse().unwrap(), TopicRule::Percent(30)),
            ];
            let lane = |key| {
                marked(&marker(&Lane::NORMAL, &rules), None, &format!("KEYS\x01user{key} other"))
            };
            (0..10_000).map(|key| lane(key).map(|(lane, _)| lane)).collect()
        };
        let low = lanes_at(10);
        let high = lanes_at(50);
        let count = |lane: &str| low.iter().filter(|found| found.as_deref() == Some(lane)).count();
        assert!((900..1100).contains(&count("gray")) && (2850..3150).contains(&count("blue")));
        assert!(
            low.iter().zip(&high).all(|(low, high)| low.as_deref() != Some("gray") || low == high)
        );
    }

    #[test]
    fn a_percentage_never_splits_a_message_group() {
        let bucket_of = |key| bucket(&format!("KEYS\x01{key}\x02__SHARDINGKEY\x01order-7"), b"");
        assert!((0..100).all(|key| bucket_of(key) == bucket_of(0)));
    }

    #[test]
    fn with_client_routing_the_queue_marks_the_message() {
        let gray_queues = GrayQueues::new(4, 2, GrayQueueRouting::Client).unwrap();
        let marker = Marker { gray_queues, ..marker(&Lane::NORMAL, &[]) };
        assert_eq!(marker.place(None, "", b"", 3), (Mark::new(Lane::gray(), MarkSource::Queue), 3));
        assert_eq!(marker.place(None, "", b"", 1), (None, 1));
    }

    #[test]
    fn a_written_mark_reads_back() {
        let mark = Mark::new(Lane::gray(), MarkSource::Rule);
        let mut text = String::from("a\x01b");
        mark.as_ref().unwrap().write(&mut text);
        assert_eq!(Mark::read(&text), mark);
    }
}
