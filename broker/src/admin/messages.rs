//! Storing a message, and browsing a topic.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};

use super::browse::{Page, PeekQuery, peek, position_of};
use super::message_json::{Cursor, describe};
pub(crate) use super::message_json::{Message, Messages};
use super::publish::{Publication, Published, publish};
use super::{Cluster, ClusterTask, Result, Task, paging};
use crate::core::Broker;
use crate::error::Error;
use crate::model::{Lane, QueueId, TopicName, property};

/// A page that is sent to a name server ends early at this much JSON, so that it fits a frame.
const MAX_PART_BYTES: usize = 12 * 1024 * 1024;

/// A message to store, with one of the two forms of its body.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NewMessage {
    pub body: Option<String>,
    pub body_base64: Option<String>,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    pub lane: Option<Lane>,
    /// No rule, property or gray queue marks it. It is left out when false, because a broker of an
    /// earlier release refuses it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub unmarked: bool,
    pub queue: Option<QueueId>,
    pub properties: BTreeMap<String, String>,
    /// Makes it a timed message. It is left out when absent, like `unmarked`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delay_millis: Option<u64>,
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

#[derive(Serialize, Deserialize)]
pub(crate) struct Publish {
    pub topic: TopicName,
    pub message: NewMessage,
}

impl Task for Publish {
    type Output = Published;

    async fn on_broker(self, broker: &Broker) -> Result<Published> {
        let NewMessage {
            body,
            body_base64,
            tag,
            keys,
            lane,
            unmarked,
            queue,
            mut properties,
            delay_millis,
        } = self.message;
        if let Some(millis) = delay_millis {
            properties.insert(property::TIMER_DELAY_MILLIS.to_owned(), millis.to_string());
        }
        let lane = lane.unwrap_or_default();
        if unmarked && !lane.is_normal() {
            return Err(
                Error::Invalid(format!("an unmarked message cannot have the lane {lane}")).into()
            );
        }
        let body = match (body, body_base64) {
            (Some(text), None) => text.into_bytes(),
            (None, Some(encoded)) => STANDARD
                .decode(encoded)
                .map_err(|cause| Error::Invalid(format!("body_base64 is not Base64: {cause}")))?,
            _ => return Err(Error::invalid("give either body or body_base64").into()),
        };
        let message = Publication { body, tag, keys, lane, unmarked, queue, properties };
        Ok(publish(broker, &self.topic, &message).await?)
    }
}

impl ClusterTask for Publish {
    /// The brokers that have the topic take turns, or all that are up if it is new. A given queue
    /// is the first broker's, so that messages aimed at it stay in order.
    async fn on_cluster(self, cluster: &Cluster) -> Result<Published> {
        let mut brokers = cluster.connected();
        let has_topic = |broker: &String| cluster.has_queues(broker, &self.topic);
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
        let id_position = id.as_deref().and_then(|id| position_of(&broker.messages, id));
        let from = from.as_deref().map(paging::position).transpose()?;
        let limit = limit.unwrap_or(DEFAULT_PAGE_MESSAGES);
        let query = PeekQuery { queue, key, id, id_position, newest_first, from, limit };
        let Page { messages, next } = peek(broker, &self.topic, &query)?;
        let messages = messages.into_iter().map(describe).collect();
        Ok(Messages { messages, next: next.map(Cursor::Broker) })
    }
}

impl ClusterTask for Peek {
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
        Ok(paging::shorten(page, MAX_PART_BYTES))
    }
}
