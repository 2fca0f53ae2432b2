//! Stored messages, as the HTTP API shows them.

use std::collections::BTreeMap;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::browse::Peeked;
use crate::core::offset_id;
use crate::gray::Mark;
use crate::model::{LogPosition, QueueId, QueueOffset};

/// Where a page starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Cursor {
    Broker(LogPosition),
    /// `NAME:POSITION` for each broker that has more, with commas between.
    Cluster(String),
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Cursor::Broker(position) => position.0.fmt(f),
            Cursor::Cluster(positions) => positions.fmt(f),
        }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Messages {
    pub messages: Vec<Message>,
    /// The `from` of the next page, if there is one.
    pub next: Option<Cursor>,
}

/// A stored message. It has `body` if that is plain text, and otherwise `body_base64`.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Message {
    pub id: String,
    pub offset_id: String,
    /// In a cluster, the broker that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    pub queue: QueueId,
    pub offset: QueueOffset,
    pub store_time: i64,
    pub reconsume_times: i32,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub mark: Option<Mark>,
    pub properties: BTreeMap<String, String>,
    pub body: Option<String>,
    pub body_base64: Option<String>,
    /// The codec of a body that the broker could not expand.
    pub compression: Option<String>,
}

pub(super) fn describe(message: Peeked) -> Message {
    let record = &message.record;
    let offset_id = offset_id(record).to_string();
    let bytes = &message.body.bytes;
    let text = str::from_utf8(bytes).ok().filter(|text| {
        let is_binary = |c: char| c.is_control() && !c.is_whitespace();
        message.body.compression.is_none() && !text.contains(is_binary)
    });
    Message {
        // Clients, too, show the offset id of a message that has no other.
        id: message.id().unwrap_or(&offset_id).to_owned(),
        offset_id,
        broker: None,
        queue: record.queue_id(),
        offset: record.queue_offset(),
        store_time: record.store_time(),
        reconsume_times: record.reconsume_times(),
        tag: message.tag(),
        keys: message.keys(),
        mark: message.mark(),
        properties: message.properties(),
        body: text.map(str::to_owned),
        body_base64: text.is_none().then(|| STANDARD.encode(bytes)),
        compression: message.body.compression.map(str::to_owned),
    }
}
