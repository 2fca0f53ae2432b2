//! The commands that a name server sends to its brokers. Each is sent as its name and its JSON, and
//! is answered with the JSON of its result.
//!
//! A cluster is upgraded one process at a time: add commands and fields, and rename or remove none.

use serde::Serialize;

use super::cluster::policy_commands;
use super::cluster::{AdminCommand, release_mismatch};
use super::upstream::{self, UpstreamTask};
use super::{
    GroupTask, Result, Task, brokers, controls, groups, messages, policy, promotion,
    promotion_warnings, releases, retries, timers, topics, traffic, wait,
};
use crate::core::Broker;
use crate::model::excerpt;
use crate::upstream::UpstreamBroker;

macro_rules! commands {
    (
        groups { $($group_name:literal => $group:ty,)+ }
        both { $($both_name:literal => $both:ty,)+ }
        broker { $($broker_name:literal => $broker:ty,)+ }
    ) => {
        $(impl Task for $group {
            type Output = <$group as GroupTask>::Output;

            async fn on_broker(self, broker: &Broker) -> Result<<Self as Task>::Output> {
                self.on_groups(broker.into())
            }
        }

        impl UpstreamTask for $group {
            async fn on_upstream(self, broker: &UpstreamBroker) -> Result<<Self as Task>::Output> {
                upstream::run_on_groups(self, broker).await
            }
        })+

        commands!(@name $($group_name => $group,)+ $($both_name => $both,)+ $($broker_name => $broker,)+);

        /// Executes the command of this name for a gateway's upstream broker.
        pub(super) async fn execute_upstream(broker: &UpstreamBroker, name: &str, json: &[u8]) -> Vec<u8> {
            match name {
                $($group_name => run(json, |it: $group| it.on_upstream(broker)).await,)+
                $($both_name => run(json, |it: $both| it.on_upstream(broker)).await,)+
                _ => encode::<()>(&Err(upstream::refusal())),
            }
        }
    };
    (@name $($name:literal => $command:ty,)+) => {
        $(impl AdminCommand for $command {
            const NAME: &'static str = $name;
        })+

        /// Executes the command of this name, and returns the JSON of its result.
        pub(crate) async fn execute(broker: &Broker, name: &str, json: &[u8]) -> Vec<u8> {
            match name {
                $($name => run(json, |it: $command| it.on_broker(broker)).await,)+
                _ => {
                    let cause = format!("it has no command {}", excerpt(name));
                    encode::<()>(&Err(release_mismatch(cause)))
                }
            }
        }
    };
}

// A gateway in front of Apache has the first two kinds. It refuses the last.
commands! {
    groups {
        "FindShortfall" => wait::FindDistance,
        "AdoptPolicy" => policy_commands::AdoptPolicy,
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
    }
    both {
        "Ping" => brokers::Ping,
        "Diagnose" => groups::Diagnose,
        "DiagnoseGroup" => groups::DiagnoseGroup,
        "Explain" => groups::Explain,
        "ListGroups" => groups::ListGroups,
        "ShowGroup" => groups::ShowGroup,
        "CheckMarkable" => policy::CheckMarkable,
        "ListTopics" => topics::ListTopics,
        "CountTraffic" => traffic::CountTraffic,
    }
    broker {
        "AddFault" => controls::AddFault,
        "AdvanceClock" => controls::AdvanceClock,
        "ClearFaults" => controls::ClearFaults,
        "ListFaults" => controls::ListFaults,
        "Reset" => controls::Reset,
        "ShowControls" => controls::ShowControls,
        "SteerOutage" => controls::SteerOutage,
        "DeliverRetries" => retries::DeliverRetries,
        "PeekPart" => messages::PeekPart,
        "Publish" => messages::Publish,
        "ListTimers" => timers::ListTimers,
        "DeleteTopic" => topics::DeleteTopic,
        "PutTopic" => topics::PutTopic,
    }
}

async fn run<C: AdminCommand, F>(json: &[u8], run: impl FnOnce(C) -> F) -> Vec<u8>
where
    F: Future<Output = Result<C::Output>>,
{
    match serde_json::from_slice(json) {
        Ok(command) => encode(&run(command).await),
        Err(cause) => encode::<()>(&Err(release_mismatch(cause))),
    }
}

fn encode<T: Serialize>(result: &Result<T>) -> Vec<u8> {
    serde_json::to_vec(result).expect("reports have only text as map keys")
}
