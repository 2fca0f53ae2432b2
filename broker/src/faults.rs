//! Faults: requests that a test has asked to fail. They are not stored.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::model::TopicName;

pub(crate) const MAX_FAULTS: usize = 256;
/// Longer than any client waits.
const MAX_DELAY: Duration = Duration::from_mins(10);

/// The kind of requests that a fault applies to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Requests {
    /// A producer's sends, single or batched.
    Send,
    /// A consumer's pulls and POP requests.
    Pull,
    /// Questions to the name server about a topic's route.
    Route,
}

impl fmt::Display for Requests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Requests::Send => "send",
            Requests::Pull => "pull",
            Requests::Route => "route",
        })
    }
}

/// What a fault does to a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Effect {
    /// It is refused with this response code of RocketMQ's, from 1 to 32,767.
    Code(i32),
    /// It is carried out this much later, which is at most 10 minutes.
    #[serde(rename = "delay_millis", with = "millis")]
    Delay(Duration),
    /// Its connection is closed without an answer.
    Disconnect,
}

mod millis {
    use std::time::Duration;

    use serde::{Deserialize, Deserializer, Serializer};

    pub fn serialize<S: Serializer>(delay: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u64(delay.as_millis().try_into().unwrap_or(u64::MAX))
    }

    pub fn deserialize<'a, D: Deserializer<'a>>(deserializer: D) -> Result<Duration, D::Error> {
        u64::deserialize(deserializer).map(Duration::from_millis)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    pub requests: Requests,
    pub effect: Effect,
    /// The one topic that it applies to; all of them if absent.
    pub topic: Option<TopicName>,
    /// How many more requests it applies to; all until it is cleared, if absent.
    pub times: Option<NonZeroU32>,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum FaultError {
    #[error("a fault's code is from 1 to 32767, not {0}")]
    Code(i32),
    #[error("a fault's delay is at most 10 minutes")]
    Delay,
    #[error("too many faults; the limit is {MAX_FAULTS}")]
    TooMany,
}

#[derive(Default)]
pub(crate) struct Faults {
    /// Whether `list` has any, so that requests need not lock it.
    has_any: AtomicBool,
    added: AtomicU64,
    list: Mutex<Vec<Fault>>,
}

impl Faults {
    pub fn add(&self, fault: Fault) -> Result<(), FaultError> {
        match fault.effect {
            // The binary header has 16 bits for it, and 0 would be a success that stored nothing.
            Effect::Code(code) if !(1..=i16::MAX.into()).contains(&code) => {
                return Err(FaultError::Code(code));
            }
            Effect::Delay(delay) if delay > MAX_DELAY => {
                return Err(FaultError::Delay);
            }
            _ => {}
        }
        let mut list = self.list.lock();
        if list.len() >= MAX_FAULTS {
            return Err(FaultError::TooMany);
        }
        list.push(fault);
        self.added.fetch_add(1, Ordering::Relaxed);
        self.has_any.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// How many faults have ever been added. It tells a held request that there is a new one.
    pub fn added(&self) -> u64 {
        self.added.load(Ordering::Relaxed)
    }

    /// The faults that are not used up, oldest first.
    pub fn list(&self) -> Vec<Fault> {
        self.list.lock().clone()
    }

    pub fn clear(&self) {
        let mut list = self.list.lock();
        list.clear();
        self.has_any.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Ordering::Relaxed)
    }

    /// The effect of the oldest fault that matches a request. This counts as one of its `times`.
    pub fn match_fault(&self, requests: Requests, topic: &str) -> Option<Effect> {
        let mut list = self.list.lock();
        let index = list.iter().position(|fault| {
            fault.requests == requests
                && fault.topic.as_ref().is_none_or(|only| only.as_str() == topic)
        })?;
        let Fault { effect, times, .. } = list[index];
        if let Some(times) = times {
            match NonZeroU32::new(times.get() - 1) {
                Some(left) => list[index].times = Some(left),
                None => _ = list.remove(index),
            }
        }
        self.has_any.store(!list.is_empty(), Ordering::Relaxed);
        Some(effect)
    }
}
