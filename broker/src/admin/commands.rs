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

pub(super) trait AdminCommand:
    Task<Output: Serialize + DeserializeOwned> + Serialize + DeserializeOwned
{
    const NAME: &'static str;
}

macro_rules! commands {
    ($($name:literal => $command:ty,)+) => {
        $(impl AdminCommand for $command {
            const NAME: &'static str = $name;
        })+

        /// Carries out the order of this name, and returns the answer.
        pub(crate) async fn execute(broker: &Broker, name: &str, json: &[u8]) -> Vec<u8> {
            match name {
                $($name => answer(&carry_out::<$command>(broker, json).await),)+
                _ => answer::<()>(&Err(misunderstood(format_args!("it has no order {}", excerpt(name))))),
            }
        }
    };
}

commands! {
    "Ping" => brokers::Ping,
    "AddFault" => controls::AddFault,
    "AdvanceClock" => controls::AdvanceClock,
    "ClearFaults" => controls::ClearFaults,
    "FindShortfall" => controls::FindShortfall,
    "ListFaults" => controls::ListFaults,
    "Reset" => controls::Reset,
    "Diagnose" => groups::Diagnose,
    "Explain" => groups::Explain,
    "ListGroups" => groups::ListGroups,
    "ShowGroup" => groups::ShowGroup,
    "PeekPart" => messages::PeekPart,
    "Publish" => messages::Publish,
    "AdoptPolicy" => policy::AdoptPolicy,
    "CheckMarkable" => policy::CheckMarkable,
    "FindLaterPolicy" => policy::FindLaterPolicy,
    "ProposePolicy" => policy::ProposePolicy,
    "AbandonTopic" => release::AbandonTopic,
    "CountUndrained" => release::CountUndrained,
    "FinishPromotion" => release::FinishPromotion,
    "PlanPromotion" => release::PlanPromotion,
    "Rollback" => release::Rollback,
    "ListTimers" => timers::ListTimers,
    "DeleteTopic" => topics::DeleteTopic,
    "ListTopics" => topics::ListTopics,
    "PutTopic" => topics::PutTopic,
    "CountTraffic" => traffic::CountTraffic,
}

async fn carry_out<O: AdminCommand>(broker: &Broker, json: &[u8]) -> Result<O::Output> {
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
