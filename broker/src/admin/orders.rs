//! The tasks that a name server sends to its brokers. Each travels as its name and its JSON, and is
//! answered with the JSON of its result.
//!
//! A cluster is upgraded one process at a time: add tasks and fields, and rename or remove none.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{
    Error, Kind, Result, Task, brokers, controls, groups, messages, policy, release, timers,
    topics, traffic,
};
use crate::core::Broker;
use crate::model::excerpt;

pub(super) trait Order:
    Task<Output: Serialize + DeserializeOwned> + Serialize + DeserializeOwned
{
    const NAME: &'static str;
}

macro_rules! orders {
    ($($module:ident::$order:ident,)+) => {
        $(impl Order for $module::$order {
            const NAME: &'static str = stringify!($order);
        })+

        /// Carries out the order of this name, and returns the answer.
        pub(crate) async fn obey(broker: &Broker, name: &str, json: &[u8]) -> Vec<u8> {
            match name {
                $(stringify!($order) => answer(&carry_out::<$module::$order>(broker, json).await),)+
                _ => answer::<()>(&Err(misunderstood(format_args!("it has no order {}", excerpt(name))))),
            }
        }
    };
}

orders! {
    brokers::Ping,
    controls::AddFault,
    controls::AdvanceClock,
    controls::ClearFaults,
    controls::FindShortfall,
    controls::ListFaults,
    controls::Reset,
    groups::Diagnose,
    groups::Explain,
    groups::ListGroups,
    groups::ShowGroup,
    messages::PeekPart,
    messages::Publish,
    policy::AdoptPolicy,
    policy::CheckMarkable,
    policy::FindLaterPolicy,
    policy::ProposePolicy,
    release::AbandonTopic,
    release::CountUndrained,
    release::FinishPromotion,
    release::PlanPromotion,
    release::Rollback,
    timers::ListTimers,
    topics::DeleteTopic,
    topics::ListTopics,
    topics::PutTopic,
    traffic::CountTraffic,
}

async fn carry_out<O: Order>(broker: &Broker, json: &[u8]) -> Result<O::Output> {
    serde_json::from_slice::<O>(json).map_err(misunderstood)?.on_broker(broker).await
}

fn answer<T: Serialize>(result: &Result<T>) -> Vec<u8> {
    serde_json::to_vec(result).expect("reports have only text as map keys")
}

pub(super) fn misunderstood(cause: impl std::fmt::Display) -> Error {
    Error::new(
        Kind::Unavailable,
        format_args!("{cause}; run the same release of graymq everywhere"),
    )
}
