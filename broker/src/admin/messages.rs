//! Storing a message, and browsing a topic.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use graymq_remoting::messages::OffsetId;
use serde::{Deserialize, Serialize};

use super::paging::{self, Cursor};
use super::{Cluster, Operation, Result, Task};
use crate::core::{Broker, Page, PeekQuery, Peeked, Publication, Published};
use crate::error::Error;
use crate::gray::Mark;
use crate::model::{Lane, LogPosition, QueueId, QueueOffset, TopicName};

/// A page that travels to a name server ends early at this much JSON, so that it fits a frame.
const MAX_TRAVELLING_BYTES: usize = 12 * 1024 * 1024;

/// A message to store, with one of the two forms of its body.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NewMessage {
    pub body: Option<String>,
    pub body_base64: Option<String>,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub lane: Option<Lane>,
    pub queue: Option<QueueId>,
    pub properties: BTreeMap<String, String>,
}

pub(crate) const DEFAULT_PAGE_MESSAGES: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct MessageQuery {
    pub queue: Option<QueueId>,
    pub key: Option<String>,
    pub id: Option<String>,
    pub newest_first: bool,
    pub from: Option<String>,
    pub limit: Option<usize>,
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Publish {
    pub topic: TopicName,
    pub message: NewMessage,
}

impl Task for Publish {
    type Output = Published;

    async fn on_broker(self, broker: &Broker) -> Result<Published> {
        let NewMessage { body, body_base64, tag, keys, lane, queue, properties } = self.message;
        let body = match (body, body_base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => STANDARD
                .decode(encoded)
                .map_err(|cause| Error::Invalid(format!("body_base64 is not Base64: {cause}")))?,
            _ => return Err(Error::invalid("give either body or body_base64").into()),
        };
        let message =
            Publication { body, tag, keys, lane: lane.unwrap_or_default(), queue, properties };
        Ok(broker.publish(&self.topic, &message).await?)
    }
}

impl Operation for Publish {
    /// The brokers that have the topic take turns, or all that are up if it is new. A given queue
    /// is the first broker's, so that messages aimed at it stay in order.
    async fn on_cluster(self, cluster: &Cluster) -> Result<Published> {
        let mut brokers = cluster.connected();
        let has_topic = |broker: &String| cluster.name_server.routes.has(broker, &self.topic);
        if brokers.iter().any(has_topic) {
            brokers.retain(has_topic);
        }
        let turn = match self.message.queue {
            Some(_) => 0,
            None => cluster.next_broker.fetch_add(1, Ordering::Relaxed) % brokers.len().max(1),
        };
        let order = brokers.into_iter().nth(turn).map(|broker| (broker, self));
        cluster.ask_each(order.as_slice()).await.first()
    }
}

pub(crate) struct Peek {
    pub topic: TopicName,
    pub query: MessageQuery,
}

impl Task for Peek {
    type Output = Messages;

    async fn on_broker(self, broker: &Broker) -> Result<Messages> {
        let MessageQuery { queue, key, id, newest_first, from, limit } = self.query;
        let id_position = id.as_deref().and_then(|id| position_of(id, broker));
        let from = from.as_deref().map(paging::position).transpose()?;
        let limit = limit.unwrap_or(DEFAULT_PAGE_MESSAGES);
        let query = PeekQuery { queue, key, id, id_position, newest_first, from, limit };
        let Page { messages, next } = broker.peek(&self.topic, &query)?;
        let messages = messages.into_iter().map(describe).collect();
        Ok(Messages { messages, next: next.map(Cursor::Broker) })
    }
}

impl Operation for Peek {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Messages> {
        let Peek { topic, query } = self;
        let page =
            |from| PeekPart { topic: topic.clone(), query: MessageQuery { from, ..query.clone() } };
        let pages = match &query.from {
            None => cluster.ask_all(&page(None)).await,
            Some(from) => {
                let parts = paging::positions(from)?.into_iter();
                let parts: Vec<_> =
                    parts.map(|(broker, from)| (broker, page(Some(from)))).collect();
                cluster.ask_each(&parts).await
            }
        };
        let limit = query.limit.unwrap_or(DEFAULT_PAGE_MESSAGES);
        Ok(paging::interleave(pages.require_found()?, limit, query.newest_first))
    }
}

/// One broker's share of a cluster's page.
#[derive(Serialize, Deserialize)]
pub(super) struct PeekPart {
    topic: TopicName,
    query: MessageQuery,
}

impl Task for PeekPart {
    type Output = Messages;

    async fn on_broker(self, broker: &Broker) -> Result<Messages> {
        let page = Peek { topic: self.topic, query: self.query }.on_broker(broker).await?;
        Ok(paging::shorten(page, MAX_TRAVELLING_BYTES))
    }
}

/// Where `id` points, if it is the offset id of a message on this broker and not on another.
pub(super) fn position_of(id: &str, broker: &Broker) -> Option<LogPosition> {
    let OffsetId { store_host, log_position } = id.parse().ok()?;
    let record = broker.record_by_position(LogPosition(log_position)).ok()?;
    (record.store_host() == store_host).then_some(record.position())
}

fn describe(message: Peeked) -> Message {
    let record = &message.record;
    let offset_id =
        OffsetId { store_host: record.store_host(), log_position: record.position().0 }.to_string();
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
