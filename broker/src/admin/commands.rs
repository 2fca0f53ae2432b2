//! The commands that a name server sends to its brokers. Each is sent as its name and its JSON, and
//! is answered with the JSON of its result.
//!
//! A cluster is upgraded one process at a time: add commands and fields, and rename or remove none.

use serde::Serialize;

use super::cluster::policy_commands;
use super::cluster::{AdminCommand, release_mismatch};
use super::{
    Result, brokers, controls, groups, messages, policy, promotion, promotion_warnings, releases,
    retries, timers, topics, traffic, wait,
};
use crate::core::Broker;
use crate::model::excerpt;

macro_rules! commands {
    ($($name:literal => $command:ty,)+) => {
        $(impl AdminCommand for $command {
            const NAME: &'static str = $name;
        })+

        /// Executes the command of this name, and returns the JSON of its result.
        pub(crate) async fn execute(broker: &Broker, name: &str, json: &[u8]) -> Vec<u8> {
            match name {
                $($name => encode(&decode_and_run::<$command>(broker, json).await),)+
                _ => {
                    let cause = format!("it has no command {}", excerpt(name));
                    encode::<()>(&Err(release_mismatch(cause)))
                }
            }
        }
    };
}

commands! {
    "Ping" => brokers::Ping,
    "AddFault" => controls::AddFault,
    "AdvanceClock" => controls::AdvanceClock,
    "ClearFaults" => controls::ClearFaults,
    "FindShortfall" => wait::FindDistance,
    "ListFaults" => controls::ListFaults,
    "Reset" => controls::Reset,
    "ShowControls" => controls::ShowControls,
    "SteerOutage" => controls::SteerOutage,
    "DeliverRetries" => retries::DeliverRetries,
    "Diagnose" => groups::Diagnose,
    "DiagnoseGroup" => groups::DiagnoseGroup,
    "Explain" => groups::Explain,
    "ListGroups" => groups::ListGroups,
    "ShowGroup" => groups::ShowGroup,
    "PeekPart" => messages::PeekPart,
    "Publish" => messages::Publish,
    "AdoptPolicy" => policy_commands::AdoptPolicy,
    "CheckMarkable" => policy::CheckMarkable,
    "FindLaterPolicy" => policy_commands::FindLaterPolicy,
    "ProposePolicy" => policy_commands::ProposePolicy,
    "AbandonTopic" => promotion::AbandonTopic,
    "CountUndrained" => promotion::CountUndrained,
    "FindDeparted" => promotion::FindDeparted,
    "FinishPromotion" => promotion::FinishPromotion,
    "PlanPromotion" => promotion::PlanPromotion,
    "PlanRollback" => promotion::PlanRollback,
    "Rollback" => promotion::Rollback,
    "CountFailures" => promotion_warnings::CountFailures,
    "MeasureReleases" => releases::MeasureReleases,
    "PlanReleaseEnd" => releases::PlanReleaseEnd,
    "SurveyGroup" => releases::SurveyGroup,
    "ListTimers" => timers::ListTimers,
    "DeleteTopic" => topics::DeleteTopic,
    "ListTopics" => topics::ListTopics,
    "PutTopic" => topics::PutTopic,
    "CountTraffic" => traffic::CountTraffic,
}

async fn decode_and_run<C: AdminCommand>(broker: &Broker, json: &[u8]) -> Result<C::Output> {
    let command: C = serde_json::from_slice(json).map_err(release_mismatch)?;
    command.on_broker(broker).await
}

fn encode<T: Serialize>(result: &Result<T>) -> Vec<u8> {
    serde_json::to_vec(result).expect("reports have only text as map keys")
}
