//! A message as a producer sends it, and how RocketMQ's system properties describe one.

use std::time::Duration;

use graymq_commitlog::properties;

use crate::error::Error;
use crate::model::{Timestamp, excerpt, property};

/// The properties that only the broker writes. A sender usually has them from forwarding a message
/// that it received, and they are dropped.
pub(in crate::core) const BROKER_PROPERTIES: [&str; 6] = [
    property::CLUSTER,
    property::REGION,
    property::TRACE_ON,
    property::POP_RECEIPT,
    property::LANE,
    property::MARKED_BY,
];

/// When consumers get a message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Delivery<'a> {
    #[default]
    Now,
    /// After the delay of this level, counted from 1.
    Level(u32),
    /// At this wall time, which may have passed.
    At(Timestamp),
    /// Never. It cancels the timed message with this id that is due at the same time.
    CancelTimer { id: &'a str, due: Timestamp },
    /// When its producer commits it. The producer is first asked after `check_after`, if given.
    Transactional { producer_group: &'a str, check_after: Option<Duration> },
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SentMessage<'a> {
    /// The application's own flag.
    pub flag: i32,
    pub body: &'a [u8],
    /// All properties, in the form in which records hold them.
    pub properties: &'a str,
    /// The id that applications see.
    pub id: Option<&'a str>,
    /// The lane that the message itself asks for.
    pub gray_flag: Option<&'a str>,
    /// No rule, property or gray queue may mark it.
    pub unmarked: bool,
    pub delivery: Delivery<'a>,
    /// Whether `properties` may hold some of [`BROKER_PROPERTIES`].
    pub has_broker_properties: bool,
}

/// A consumer that sends a message on keeps its old system properties. This says which of them
/// can be left over from an earlier delivery.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SentAs {
    New,
    /// It is sent to a retry topic, or again after a failed attempt. Its transaction is over.
    Retry,
    /// Its transaction is over, and so is its delay if it shows that it has been delivered.
    PartOfBatch,
}

impl<'a> SentMessage<'a> {
    /// Reads a message from its properties. The first of `gray_properties` that it has marks it.
    pub fn from_properties(
        flag: i32,
        body: &'a [u8],
        text: &'a str,
        gray_properties: &[String],
        sent_as: SentAs,
    ) -> Result<SentMessage<'a>, Error> {
        let mut message = SentMessage { flag, body, properties: text, ..SentMessage::default() };
        let mut has_delivery = false;
        let mut better_names = gray_properties;
        for (name, value) in properties::pairs(text) {
            match name {
                property::UNIQUE_KEY => message.id = Some(value),
                property::DELAY_LEVEL
                | property::TRANSACTIONAL
                | property::TIMER_DELAY_SECONDS
                | property::TIMER_DELAY_MILLIS
                | property::TIMER_DELIVER_AT => has_delivery = true,
                property::PRIORITY => refuse(name, value, "message priorities", sent_as)?,
                property::LITE_TOPIC => refuse(name, value, "lite topics", sent_as)?,
                property::LIGHT_QUEUES => {
                    refuse(name, value, "light message queues (LMQ)", sent_as)?
                }
                _ => message.has_broker_properties |= BROKER_PROPERTIES.contains(&name),
            }
            if let Some(rank) = better_names.iter().position(|gray| gray == name) {
                message.gray_flag = Some(value);
                better_names = &better_names[..rank];
            }
        }
        if has_delivery {
            message.delivery = delivery(text, sent_as)?;
        }
        Ok(message)
    }
}

/// A retry is not refused: its message is stored already, and could otherwise never be retried.
fn refuse(name: &str, value: &str, feature: &str, sent_as: SentAs) -> Result<(), Error> {
    if value.is_empty() || sent_as == SentAs::Retry {
        return Ok(());
    }
    Err(Error::IllegalMessage(format!(
        "the property {name} asks for {feature}, which graymq does not support"
    )))
}

fn delivery(text: &str, sent_as: SentAs) -> Result<Delivery<'_>, Error> {
    let get = |name| properties::get(text, name);
    if sent_as == SentAs::PartOfBatch && get(property::REAL_TOPIC).is_some() {
        return Ok(Delivery::Now);
    }
    let delayed = match delay_level(text)? {
        Some(level) => Delivery::Level(level),
        None => timer(text)?,
    };
    let is_transactional =
        get(property::TRANSACTIONAL).is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if !is_transactional || sent_as != SentAs::New {
        return Ok(delayed);
    }
    if delayed != Delivery::Now {
        return Err(Error::illegal_message(
            "a transactional message cannot have a delay or a timer",
        ));
    }
    let check_after =
        get(property::CHECK_IMMUNITY_SECONDS).and_then(|seconds| seconds.parse().ok());
    Ok(Delivery::Transactional {
        producer_group: get(property::PRODUCER_GROUP).unwrap_or_default(),
        check_after: check_after.map(Duration::from_secs),
    })
}

/// The delay level, from 1, if the message asks for one.
fn delay_level(text: &str) -> Result<Option<u32>, Error> {
    let Some(value) = properties::get(text, property::DELAY_LEVEL) else { return Ok(None) };
    let level: i32 = value.parse().map_err(|_| {
        Error::IllegalMessage(format!("the delay level must be a number, not {}", excerpt(value)))
    })?;
    Ok(u32::try_from(level).ok().filter(|&level| level > 0))
}

fn timer(text: &str) -> Result<Delivery<'_>, Error> {
    // The broker adds this property to a timed message, so this one has had its timer.
    if properties::get(text, property::TIMER_DUE).is_some() {
        return Ok(Delivery::Now);
    }
    let number = |name| match properties::get(text, name) {
        None => Ok(None),
        Some(value) => value.parse::<i64>().map(Some).map_err(|_| {
            Error::IllegalMessage(format!("{name} must be a whole number, not {}", excerpt(value)))
        }),
    };
    let after = |millis| Timestamp(Timestamp::by_system_clock().0.saturating_add(millis));
    let due = if let Some(seconds) = number(property::TIMER_DELAY_SECONDS)? {
        after(seconds.saturating_mul(1000))
    } else if let Some(millis) = number(property::TIMER_DELAY_MILLIS)? {
        after(millis)
    } else if let Some(time) = number(property::TIMER_DELIVER_AT)? {
        Timestamp(time)
    } else {
        return Ok(Delivery::Now);
    };
    Ok(match properties::get(text, property::TIMER_CANCELS) {
        Some(id) => Delivery::CancelTimer { id, due },
        None => Delivery::At(due),
    })
}
