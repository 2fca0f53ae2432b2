//! Storing a message for an operator or a test. It is treated like any producer's.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use graymq_commitlog::properties;
use serde::{Deserialize, Serialize};

use crate::core::{
    Broker, Payload, RecordFlags, SendRequest, Sender, SentAs, SentMessage, TopicTemplate,
};
use crate::error::Error;
use crate::model::{Lane, QueueId, TopicName, excerpt, property};
use crate::route::LocalEndpoint;

#[derive(Clone, Debug, Default)]
pub(crate) struct Publication {
    pub body: Vec<u8>,
    pub tag: Option<String>,
    pub keys: Vec<String>,
    /// The lane of the producer that it is to come from.
    pub lane: Lane,
    /// No rule, property or gray queue may mark it.
    pub unmarked: bool,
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

/// Stores one message as durably as a producer's, and creates its topic as a producer would.
pub(crate) async fn publish(
    broker: &Broker,
    topic: &TopicName,
    message: &Publication,
) -> Result<Published, Error> {
    let properties = message.property_text()?;
    let settings = broker.settings.get().clone();
    let host = settings
        .bind_address
        .filter(|host| !host.is_unspecified())
        .unwrap_or(Ipv4Addr::LOCALHOST.into());
    let sent_as = if topic.is_retry() { SentAs::Retry } else { SentAs::New };
    let sent = SentMessage::from_properties(
        0,
        &message.body,
        &properties,
        &settings.gray_property,
        sent_as,
    )?;
    let request = SendRequest {
        topic: topic.as_str(),
        queue: message.queue,
        template: TopicTemplate::default(),
        record_flags: RecordFlags::default(),
        born_time: broker.clock.wall(),
        store_host: broker.advertiser.store_host(LocalEndpoint::At(host)),
        reconsume_times: 0,
        max_reconsume_times: None,
        payload: Payload::One(SentMessage { unmarked: message.unmarked, ..sent }),
    };
    let sender = Sender::Operator { lane: message.lane.clone(), address: SocketAddr::new(host, 0) };
    let stored = broker.sends.send(&sender, &request)?;
    let result = stored.confirmed().await?;
    Ok(Published { id: result.id.unwrap_or_default().into_owned(), queue: result.queue })
}
