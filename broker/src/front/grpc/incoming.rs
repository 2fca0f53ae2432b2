//! Checking a producer's message, and putting it into the form in which Apache's proxy stores it.

use std::time::Duration;

use bytes::Bytes;
use graymq_commitlog::properties;

use super::compression::unpack;
use super::failure::Failure;
use super::system_properties::{self, BORN_HOST, TRACE_CONTEXT};
use super::wire::{
    self, Code, Encoding, MessageType, SystemProperties, from_duration, from_timestamp,
};
use crate::config::Settings;
use crate::core::Compression;
use crate::model::{Timestamp, TopicName, excerpt, property};

const MAX_USER_PROPERTIES: usize = 128;
/// The most bytes in a message's user properties, tag and keys together.
const MAX_USER_BYTES: usize = 16 * 1024;
const MAX_GROUP_BYTES: usize = 63;
const MAX_ID_BYTES: usize = 128;
/// The most bytes in a message's trace context, and in the name of its host.
const MAX_ORIGIN_BYTES: usize = 1024;

/// A message that has passed the checks.
pub(super) struct Checked {
    pub id: String,
    pub kind: MessageType,
    pub group: Option<String>,
    pub born_time: Timestamp,
    pub properties: String,
    pub body: Bytes,
}

pub(super) fn check(
    message: wire::Message,
    topic: &TopicName,
    settings: &Settings,
    now: Timestamp,
) -> Result<Checked, Failure> {
    let mut system = message.system_properties.unwrap_or_default();
    for text in [&mut system.tag, &mut system.message_group, &mut system.trace_context] {
        text.take_if(|text| text.is_empty());
    }
    let kind = kind(&system)?;
    let body = body(message.body, system.body_encoding(), settings)?;
    check_names(&system)?;

    let mut text = String::with_capacity(256);
    if message.user_properties.len() > MAX_USER_PROPERTIES {
        let count = message.user_properties.len();
        let cause =
            format_args!("there are {count} properties; the limit is {MAX_USER_PROPERTIES}");
        return Err(Failure::new(Code::MessagePropertiesTooLarge, cause));
    }
    let mut user_bytes = system.tag.iter().chain(&system.keys).map(String::len).sum::<usize>();
    for (name, value) in &message.user_properties {
        check_user_property(name, value)?;
        user_bytes += name.len() + value.len();
        // Consumers see these, so an application may pass them on. They describe the old message.
        if ![property::SHARDING_KEY, property::CHECK_IMMUNITY_SECONDS].contains(&name.as_str()) {
            properties::push(&mut text, name, value);
        }
    }
    if user_bytes > MAX_USER_BYTES {
        let cause = format_args!(
            "the properties, the tag and the keys have {user_bytes} bytes; the limit is {MAX_USER_BYTES}"
        );
        return Err(Failure::new(Code::MessagePropertiesTooLarge, cause));
    }
    write_system_properties(&mut text, &system, topic);
    write_delivery(&mut text, &system, kind, now + settings.timer_max_delay)?;
    Ok(Checked {
        kind,
        born_time: system.born_timestamp.map_or(now, from_timestamp),
        id: system.message_id,
        group: system.message_group,
        properties: text,
        body,
    })
}

/// As on Apache's proxy, the fields decide the type. The declared one only makes a transaction.
fn kind(system: &SystemProperties) -> Result<MessageType, Failure> {
    let declared = system.message_type();
    if declared == MessageType::Lite || !system.lite_topic().is_empty() {
        return Err(Failure::unsupported("lite topics"));
    }
    if declared == MessageType::Priority || system.priority.is_some() {
        return Err(Failure::unsupported("message priorities"));
    }
    Ok(match (declared, system.delivery_timestamp, &system.message_group) {
        (MessageType::Transaction, Some(_), _) => {
            let cause = "a transactional message cannot have a delivery time";
            return Err(Failure::new(Code::MessagePropertyConflictWithType, cause));
        }
        (MessageType::Transaction, None, _) => MessageType::Transaction,
        (_, Some(_), _) => MessageType::Delay,
        (_, None, Some(_)) => MessageType::Fifo,
        (_, None, None) => MessageType::Normal,
    })
}

/// A compressed body is stored plain, since remoting clients cannot read gzip.
fn body(sent: Bytes, encoding: Encoding, settings: &Settings) -> Result<Bytes, Failure> {
    let limit = settings.max_message_size;
    let body = match encoding {
        Encoding::Gzip if !sent.is_empty() => match unpack(&sent, Compression::Zlib, limit) {
            Ok(plain) => plain.into(),
            Err(cause) => {
                let cause = format_args!("the body cannot be unpacked: {cause}");
                return Err(Failure::new(Code::MessageCorrupted, cause));
            }
        },
        _ => sent,
    };
    match body.len() {
        0 => Err(Failure::new(Code::MessageBodyEmpty, "the message has no body")),
        bytes if bytes > limit => Err(too_large(limit)),
        _ => Ok(body),
    }
}

pub(super) fn too_large(limit: usize) -> Failure {
    let cause = format_args!("the body has more than {limit} bytes, which is maxMessageSize");
    Failure::new(Code::MessageBodyTooLarge, cause)
}

fn check_names(system: &SystemProperties) -> Result<(), Failure> {
    check_text("message id", &system.message_id, MAX_ID_BYTES, Code::IllegalMessageId)?;
    if let Some(tag) = &system.tag {
        check_text("tag", tag, usize::MAX, Code::IllegalMessageTag)?;
        if tag.contains('|') {
            let cause = format_args!("the tag {} contains '|'", excerpt(tag));
            return Err(Failure::new(Code::IllegalMessageTag, cause));
        }
    }
    for key in system.keys.iter().filter(|key| !key.is_empty()) {
        check_text("key", key, usize::MAX, Code::IllegalMessageKey)?;
    }
    if let Some(group) = &system.message_group {
        check_text("message group", group, MAX_GROUP_BYTES, Code::IllegalMessageGroup)?;
    }
    for (what, text) in [("trace context", system.trace_context()), ("host", &system.born_host)] {
        if !text.trim().is_empty() {
            check_text(what, text, MAX_ORIGIN_BYTES, Code::BadRequest)?;
        }
    }
    Ok(())
}

fn check_text(what: &str, text: &str, max_bytes: usize, code: Code) -> Result<(), Failure> {
    let fault = if text.trim().is_empty() {
        "is blank".to_owned()
    } else if has_control_character(text) {
        "contains a control character".to_owned()
    } else if text.len() > max_bytes {
        format!("has {} bytes; the limit is {max_bytes}", text.len())
    } else {
        return Ok(());
    };
    Err(Failure::new(code, format_args!("the {what} {} {fault}", excerpt(text))))
}

fn check_user_property(name: &str, value: &str) -> Result<(), Failure> {
    let fault = if system_properties::is_reserved(name) {
        "belongs to the system"
    } else if has_control_character(name) || has_control_character(value) {
        "contains a control character"
    } else {
        return Ok(());
    };
    let cause = format_args!("the property {} {fault}", excerpt(name));
    Err(Failure::new(Code::IllegalMessagePropertyKey, cause))
}

/// Two of them separate the stored properties.
fn has_control_character(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_control())
}

fn write_system_properties(text: &mut String, system: &SystemProperties, topic: &TopicName) {
    let keys = Vec::from_iter(system.keys.iter().map(String::as_str).filter(|key| !key.is_empty()));
    for (name, value) in [
        (property::UNIQUE_KEY, system.message_id.as_str()),
        (property::TAGS, system.tag()),
        (property::KEYS, &keys.join(" ")),
        (property::SHARDING_KEY, system.message_group()),
        (property::PRODUCER_GROUP, topic.as_str()),
        (TRACE_CONTEXT, system.trace_context()),
        (BORN_HOST, &system.born_host),
    ] {
        if !value.trim().is_empty() {
            properties::push(text, name, value);
        }
    }
}

/// `latest` is the furthest that a timer may be set.
fn write_delivery(
    text: &mut String,
    system: &SystemProperties,
    kind: MessageType,
    latest: Timestamp,
) -> Result<(), Failure> {
    let mut number = itoa::Buffer::new();
    if let Some(due) = system.delivery_timestamp.map(from_timestamp) {
        if due > latest {
            let over = due.since(latest).as_secs();
            let cause =
                format_args!("the delivery time is {over} s later than timerMaxDelaySec allows");
            return Err(Failure::new(Code::IllegalDeliveryTime, cause));
        }
        properties::push(text, property::TIMER_DELIVER_AT, number.format(due.0));
    }
    if kind == MessageType::Transaction {
        properties::push(text, property::TRANSACTIONAL, "true");
        let immunity = system.orphaned_transaction_recovery_duration.and_then(from_duration);
        if let Some(seconds) = immunity.as_ref().map(Duration::as_secs).filter(|&it| it > 0) {
            properties::push(text, property::CHECK_IMMUNITY_SECONDS, number.format(seconds));
        }
    }
    Ok(())
}
