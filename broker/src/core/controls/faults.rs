//! Faults: requests that a test has asked to fail. They are plain data, which the fronts consult,
//! and are not stored.

use std::fmt;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::core::Broker;
use crate::error::Error;
use crate::model::TopicName;

const MAX_FAULTS: usize = 256;
/// Longer than any client waits.
const MAX_DELAY: Duration = Duration::from_mins(10);

/// The kind of requests that a fault strikes.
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
    /// The one topic that it strikes; all of them if absent.
    pub topic: Option<TopicName>,
    /// How many more requests it strikes; all until it is cleared, if absent.
    pub times: Option<NonZeroU32>,
}

#[derive(Default)]
pub(crate) struct Faults {
    /// Whether `list` has any, so that requests need not lock it.
    armed: AtomicBool,
    list: Mutex<Vec<Fault>>,
}

impl Faults {
    pub fn add(&self, fault: Fault) -> Result<(), Error> {
        match fault.effect {
            // The binary header has 16 bits for it, and 0 would be a success that stored nothing.
            Effect::Code(code) if !(1..=i16::MAX.into()).contains(&code) => {
                return Err(Error::Invalid(format!(
                    "a fault's code is from 1 to 32767, not {code}"
                )));
            }
            Effect::Delay(delay) if delay > MAX_DELAY => {
                return Err(Error::invalid("a fault's delay is at most 10 minutes"));
            }
            _ => {}
        }
        let mut list = self.list.lock();
        Error::check_limit("faults", list.len() + 1, MAX_FAULTS)?;
        list.push(fault);
        self.armed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// The faults that have strikes left, oldest first.
    pub fn list(&self) -> Vec<Fault> {
        self.list.lock().clone()
    }

    pub fn clear(&self) {
        let mut list = self.list.lock();
        list.clear();
        self.armed.store(false, Ordering::Relaxed);
    }

    #[inline]
    pub fn are_armed(&self) -> bool {
        self.armed.load(Ordering::Relaxed)
    }

    /// Uses up one strike of the oldest fault that matches a request.
    pub fn strike(&self, requests: Requests, topic: &str) -> Option<Effect> {
        let mut list = self.list.lock();
        let index = list.iter().position(|fault| {
            fault.requests == requests
                && fault.topic.as_ref().is_none_or(|only| only.as_str() == topic)
        })?;
        let Fault { effect, times, .. } = list[index];
        match times.map(|times| NonZeroU32::new(times.get() - 1)) {
            Some(None) => drop(list.remove(index)),
            left => list[index].times = left.flatten(),
        }
        self.armed.store(!list.is_empty(), Ordering::Relaxed);
        Some(effect)
    }
}

impl Broker {
    pub fn faults(&self) -> &Arc<Faults> {
        &self.faults
    }

    pub fn add_fault(&self, fault: Fault) -> Result<(), Error> {
        if fault.requests == Requests::Route && !self.settings().namesrv_addr.is_empty() {
            return Err(Error::Inapplicable(
                "this broker answers no route requests; give --server its name server's HTTP port"
                    .to_owned(),
            ));
        }
        self.faults.add(fault)
    }
}
