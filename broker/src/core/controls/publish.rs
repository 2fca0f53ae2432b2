//! Storing a message for somebody who has no client. It takes the way of any producer's.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use graymq_commitlog::properties;
use serde::{Deserialize, Serialize};

use crate::core::topics::built_in;
use crate::core::{Broker, CheckBack, ClientSink, Message, Port, Requester, SendRequest};
use crate::error::Error;
use crate::model::{GroupName, Lane, QueueId, TopicName, excerpt, property};
use crate::route::LocalEndpoint;

const PRODUCER_GROUP: &str = "graymq";
/// How many queues the official producers ask for in a topic that their send creates.
const NEW_TOPIC_QUEUES: i32 = 4;

#[derive(Clone, Debug, Default)]
pub(crate) struct Publication {
    pub body: Vec<u8>,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    /// The lane of the producer that it is to come from.
    pub lane: Lane,
    /// Each queue in turn, if absent.
    pub queue: Option<QueueId>,
    pub properties: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Published {
    /// The id that consumers see.
    pub id: String,
    pub queue: QueueId,
}

impl Publication {
    fn property_text(&self) -> Result<String, Error> {
        let keys = (!self.keys.is_empty()).then(|| self.keys.join(" "));
        let mut all: BTreeMap<&str, &str> =
            self.properties.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        all.extend(self.tag.as_deref().map(|tag| (property::TAGS, tag)));
        all.extend(keys.as_deref().map(|keys| (property::KEYS, keys)));

        let mut text = String::new();
        for (name, value) in all {
            let cause = if name.is_empty() || value.is_empty() {
                "has an empty name or value, so clients would drop it"
            } else if [name, value].iter().any(|part| part.contains(['\u{1}', '\u{2}'])) {
                "holds the byte 1 or 2, which separate properties"
            } else {
                properties::push(&mut text, name, value);
                continue;
            };
            return Err(Error::IllegalMessage(format!("the property {} {cause}", excerpt(name))));
        }
        Ok(text)
    }
}

/// The far end of a session that lasts for one send.
struct Nobody;

impl ClientSink for Nobody {
    fn rebalance(&self, _: &GroupName) {}

    fn check_back(&self, _: &CheckBack) {}
}

impl Broker {
    /// Stores one message, as durably as a producer's, and creates its topic as a producer would.
    pub async fn publish(
        &self,
        topic: &TopicName,
        message: &Publication,
    ) -> Result<Published, Error> {
        let properties = message.property_text()?;
        let request = SendRequest {
            producer_group: PRODUCER_GROUP,
            topic: topic.as_str(),
            queue: message.queue.map_or(-1, |queue| queue.try_into().unwrap_or(i32::MAX)),
            template: built_in::TEMPLATE,
            template_queues: NEW_TOPIC_QUEUES,
            sys_flag: 0,
            born_time: self.now().wall.0,
            reconsume_times: 0,
            max_reconsume_times: None,
            message: Message { flag: 0, body: &message.body, properties: &properties },
            batch: None,
        };
        let host = self.settings().bind_address.filter(|host| !host.is_unspecified());
        let here = SocketAddr::new(host.unwrap_or(Ipv4Addr::LOCALHOST.into()), 0);
        let port = Port { lane: message.lane.clone(), vip: false };
        let session = self.connect(here, LocalEndpoint::At(here.ip()), port, Box::new(Nobody));
        let sent = self.send(&Requester { session: &session, gray_flag: None }, &request);
        self.disconnect(&session);

        let receipt = sent?;
        if let Some(flushed) = self.flushed(receipt.end()) {
            flushed.await?;
        }
        Ok(Published {
            id: receipt.unique_key.unwrap_or_default().into_owned(),
            queue: receipt.queue,
        })
    }
}
