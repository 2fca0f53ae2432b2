//! A stored message in the form in which the SDKs take it.

use bytes::Bytes;
use data_encoding::HEXUPPER;
use graymq_commitlog::{Record, properties};
use sha1::{Digest as _, Sha1};

use super::compression::unpack;
use super::system_properties::{self, BORN_HOST, TRACE_CONTEXT};
use super::wire::{
    self, DeadLetterQueue, Digest, DigestType, Encoding, MessageType, Resource, SystemProperties,
    to_timestamp,
};
use crate::core::{RecordFlags, offset_id};
use crate::model::{DEAD_LETTER_PREFIX, Timestamp, property};

/// No body is unpacked past this size.
const MAX_UNPACKED_BYTES: usize = 16 << 20;

/// The message of `record`, under the name `topic`. It has no receipt yet.
pub(super) fn message(record: &Record, topic: Resource) -> wire::Message {
    let (body, encoding) = body(record);
    let mut system = SystemProperties {
        // Each SDK writes a CRC32 in its own way, so that would not match for all of them.
        body_digest: Some(Digest {
            r#type: DigestType::Sha1.into(),
            checksum: HEXUPPER.encode(&Sha1::digest(&body)),
        }),
        body_encoding: encoding.into(),
        born_timestamp: Some(to_timestamp(Timestamp(record.born_time()))),
        store_timestamp: Some(to_timestamp(Timestamp(record.store_time()))),
        store_host: record.store_host().to_string(),
        queue_id: record.queue_id().cast_signed(),
        queue_offset: Some(record.queue_offset().0.cast_signed()),
        delivery_attempt: Some(1),
        ..SystemProperties::default()
    };
    let mut message = wire::Message { topic: Some(topic), body, ..wire::Message::default() };
    let (mut is_transactional, mut is_delayed, mut first_topic) = (false, false, None);
    for (name, value) in properties::pairs(record.properties()) {
        match name {
            property::UNIQUE_KEY => system.message_id = value.to_owned(),
            property::TAGS => system.tag = Some(value.to_owned()),
            property::KEYS => {
                let keys = value.split(' ').filter(|key| !key.is_empty());
                system.keys = keys.map(str::to_owned).collect();
            }
            property::SHARDING_KEY => system.message_group = Some(value.to_owned()),
            TRACE_CONTEXT => system.trace_context = Some(value.to_owned()),
            BORN_HOST => system.born_host = value.to_owned(),
            property::TIMER_DELIVER_AT => {
                is_delayed = true;
                system.delivery_timestamp = value.parse().ok().map(Timestamp).map(to_timestamp);
            }
            property::TIMER_DUE => is_delayed = true,
            property::DELAY_LEVEL => is_delayed |= value != "0",
            property::TRANSACTIONAL => is_transactional = value.eq_ignore_ascii_case("true"),
            property::RETRY_TOPIC => first_topic = Some(value),
            _ if system_properties::is_reserved(name) => {}
            _ => _ = message.user_properties.insert(name.to_owned(), value.to_owned()),
        }
    }
    system.set_message_type(match () {
        () if is_transactional => MessageType::Transaction,
        // A pulling consumer's retry has a delay that its producer did not ask for.
        () if is_delayed && first_topic.is_none() => MessageType::Delay,
        () if system.message_group.is_some() => MessageType::Fifo,
        () => MessageType::Normal,
    });
    if system.message_id.is_empty() {
        system.message_id = offset_id(record).to_string();
    }
    if system.born_host.is_empty() {
        system.born_host = record.born_host().to_string();
    }
    if let Some(topic) = first_topic.filter(|_| record.topic().starts_with(DEAD_LETTER_PREFIX)) {
        let message_id = system.message_id.clone();
        system.dead_letter_queue = Some(DeadLetterQueue { topic: topic.to_owned(), message_id });
    }
    wire::Message { system_properties: Some(system), ..message }
}

/// A body that cannot be unpacked is passed on as Apache's proxy passes on all compressed ones. A
/// consumer that cannot unpack it either fails it, so it ends as a dead letter and is not lost.
fn body(record: &Record) -> (Bytes, Encoding) {
    let stored = || record.bytes().slice_ref(record.body());
    let Some(codec) = RecordFlags::of(record).compression() else {
        return (stored(), Encoding::Identity);
    };
    match unpack(record.body(), codec, MAX_UNPACKED_BYTES) {
        Ok(plain) if plain.len() <= MAX_UNPACKED_BYTES => (plain.into(), Encoding::Identity),
        _ => (stored(), Encoding::Gzip),
    }
}
