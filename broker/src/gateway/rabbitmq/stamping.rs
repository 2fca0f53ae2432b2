//! Marks the messages that a client publishes without a mark.

use std::borrow::Cow;

use bytes::BytesMut;

use super::frame::{Frame, Malformed};
use super::properties::{NewHeaders, Properties};
use crate::gateway::marking::{self, MarkHeaders};
use crate::gray::Policy;
use crate::model::{Lane, TopicName, property};

/// How one message gets its mark, if it brings none.
pub(super) enum Stamp {
    Port(Lane),
    /// By the rules of an exchange, or for the default exchange those of a queue.
    Rules(TopicName),
}

impl Stamp {
    /// `None` if the message of this `basic.publish` passes untouched.
    pub fn choose(
        publish: Frame<'_>,
        port: &Lane,
        policy: &Policy,
    ) -> Result<Option<Stamp>, Malformed> {
        if !policy.is_switched_on() {
            return Ok(None);
        }
        if !port.is_normal() {
            return Ok(Some(Stamp::Port(port.clone())));
        }
        let mut fields = publish.fields();
        let (_reserved, exchange, key) =
            (fields.u16()?, fields.short_string()?, fields.short_string()?);
        let topic = str::from_utf8(if exchange.is_empty() { key } else { exchange }).ok();
        let ruled = topic.and_then(|topic| policy.rules().get_key_value(topic));
        Ok(ruled.map(|(topic, _)| Stamp::Rules(topic.clone())))
    }

    /// Passes on the message's header frame.
    pub fn apply(
        self,
        header: Frame<'_>,
        marks: &MarkHeaders,
        policy: &Policy,
        out: &mut BytesMut,
    ) -> Result<(), Malformed> {
        let properties = Properties::read(header)?;
        let lane = match self {
            _ if mark_of(&properties, marks).is_some() => None,
            Stamp::Port(lane) => Some(lane),
            Stamp::Rules(topic) => policy.rules().get(&topic).and_then(|rules| {
                let headers = properties.headers();
                let texts = headers.filter_map(|(name, value)| Some((text(name), value.text()?)));
                marking::by_rules(rules, texts, properties.message_id().map(text))
            }),
        };
        match lane {
            Some(lane) => {
                let mut headers = NewHeaders::after(properties.headers());
                headers.add_string(property::LANE, lane.as_str());
                properties.with_headers(&headers).write(out, header.channel);
            }
            None => out.extend_from_slice(header.bytes),
        }
        Ok(())
    }
}

/// The lane that a message's headers ask for, if they ask for any.
pub(super) fn mark_of(properties: &Properties<'_>, marks: &MarkHeaders) -> Option<Lane> {
    marks.read(|name| properties.headers().get(name)?.text())
}

fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
