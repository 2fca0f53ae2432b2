//! Messages as a test gives them, and as it finds them stored.

use std::collections::BTreeMap;

use super::{Error, refusal};
use crate::admin::browse::Peeked;
use crate::admin::publish::Publication;
use crate::model::Lane;

/// A message for [`TestBroker::send`](super::TestBroker::send).
#[derive(Clone, Debug)]
#[must_use]
pub struct Message {
    publication: Publication,
    lane: String,
}

impl Message {
    /// An unmarked message with this body.
    pub fn new(body: impl Into<Vec<u8>>) -> Message {
        let publication = Publication { body: body.into(), ..Publication::default() };
        Message { publication, lane: Lane::NORMAL.to_string() }
    }

    /// Sets the tag.
    pub fn tag(mut self, tag: &str) -> Message {
        self.publication.tag = Some(tag.to_owned());
        self
    }

    /// Adds a key.
    pub fn key(mut self, key: &str) -> Message {
        self.publication.keys.push(key.to_owned());
        self
    }

    /// Sets a property. RocketMQ's own work too, such as `DELAY` and `TIMER_DELAY_SEC`.
    pub fn property(mut self, name: &str, value: &str) -> Message {
        self.publication.properties.insert(name.to_owned(), value.to_owned());
        self
    }

    /// Sends it as a producer of `lane` would, which marks it.
    pub fn lane(self, lane: &str) -> Message {
        Message { lane: lane.to_owned(), ..self }
    }

    pub(super) fn into_publication(self) -> Result<Publication, Error> {
        Ok(Publication { lane: self.lane.parse().map_err(refusal)?, ..self.publication })
    }
}

/// A message that [`TestBroker::peek`](super::TestBroker::peek) found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StoredMessage {
    /// The id that its producer gave it; empty for a part of a batch that came without one.
    pub id: String,
    /// The queue that it is in.
    pub queue: u32,
    /// Its place in that queue.
    pub offset: u64,
    /// Its tag.
    pub tag: Option<String>,
    /// Its keys.
    pub keys: Vec<String>,
    /// The lane that it is marked with.
    pub lane: Option<String>,
    /// Every property, RocketMQ's own included.
    pub properties: BTreeMap<String, String>,
    /// Its body, expanded if its producer compressed it with zlib.
    pub body: Vec<u8>,
}

impl StoredMessage {
    pub(super) fn of(message: Peeked) -> StoredMessage {
        StoredMessage {
            id: message.id().unwrap_or_default().to_owned(),
            queue: message.record.queue_id(),
            offset: message.record.queue_offset().0,
            tag: message.tag(),
            keys: message.keys(),
            lane: message.mark().map(|mark| mark.lane.to_string()),
            properties: message.properties(),
            body: message.body.bytes,
        }
    }
}
