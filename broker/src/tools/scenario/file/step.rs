//! The steps of a scenario.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::release_step::ReleaseStep;
use super::values::{Messages, Name, Names, Scalar, TimeSpan, one};
use crate::faults::Requests;
use crate::group::FindingKind;
use crate::model::{GroupName, Lane, TopicName};

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::tools::scenario) enum Step {
    /// Starts consumers, one after another, and waits until each has joined its group.
    Start(Names),
    /// Shuts consumers down cleanly.
    Stop(Names),
    /// Ends consumers as a crash does.
    Kill(Names),
    /// Makes built-in consumers finish no message from now on.
    Stall(Names),
    /// Ends a stall.
    Resume(Names),
    /// Sends messages with the built-in producer.
    Send(Send),
    /// Starts background traffic: `count` messages are sent just before each later step.
    Traffic(Send),
    /// Ends the background traffic of these names.
    StopTraffic(Names),
    /// Runs one of the `producers` until it exits. Expectations refer to its messages by the producer's name.
    Run(Name),
    /// Sets or removes a rule that marks a topic's messages.
    Route(Route),
    /// Moves a running consumer into a lane.
    Flag(Flag),
    /// Makes a lane's messages wait for its members, or ends that.
    Strict(Strict),
    /// The global gray switch.
    Switch(Switch),
    /// Waits for a lane to drain, then turns its members normal.
    Promote(Promote),
    /// Ends a lane, and hands its backlog to normal.
    Rollback(Rollback),
    /// Steers a release, which gives a canary a share of real traffic.
    Release(ReleaseStep),
    /// Moves the broker's clock forward: delays, retries and grace periods end sooner.
    Advance(TimeSpan),
    /// Restarts the broker, which ends every connection.
    Restart(Restart),
    /// Takes the broker's ports down, or brings them back.
    Outage(Outage),
    /// Waits for a group's next retry, and delivers it now.
    Retry(RetryStep),
    /// Waits until a topic has a certain message.
    Await(AwaitStep),
    /// Makes requests fail.
    Fault(FaultStep),
    /// Removes all faults.
    Clear(Clear),
    /// Waits until every expectation holds, and fails if one no longer can.
    Expect(Box<Expect>),
}

impl Step {
    /// The text of the refusal that the step expects.
    pub fn refused(&self) -> Option<&str> {
        match self {
            Step::Send(Send { refused, .. })
            | Step::Promote(Promote { refused, .. })
            | Step::Rollback(Rollback { refused, .. }) => refused.as_deref(),
            Step::Release(step) => step.refused(),
            _ => None,
        }
    }
}

/// In `key`, `body` and `properties`, `{n}` stands for each message's number, from 1.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Send {
    /// What expectations call these messages.
    pub name: Name,
    pub topic: TopicName,
    /// How many there are; 1 by default.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = 100_000))]
    pub count: u32,
    /// The producer's lane, which marks them.
    #[serde(default)]
    pub lane: Lane,
    pub tag: Option<String>,
    /// Messages with the same key go to the same queue.
    pub key: Option<Scalar>,
    /// By default, the step's `name` and the message's number.
    pub body: Option<String>,
    #[serde(default)]
    pub properties: BTreeMap<String, Scalar>,
    /// The queue to send to. Without it or a key, the queues are used round-robin.
    pub queue: Option<u32>,
    /// How long the broker delays them.
    pub delay: Option<TimeSpan>,
    /// The send must fail, with this text in the cause.
    pub refused: Option<String>,
}

/// With neither `percent` nor `where`, the rule is removed.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Route {
    pub topic: TopicName,
    #[serde(default = "Lane::gray")]
    pub lane: Lane,
    /// The share of keys to mark.
    #[schemars(range(max = 100))]
    pub percent: Option<u8>,
    /// A SQL92 expression over the messages' properties.
    pub r#where: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Flag {
    pub consumer: Name,
    pub lane: Lane,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Strict {
    /// Needed only if the scenario has several groups.
    pub group: Option<GroupName>,
    #[serde(default = "Lane::gray")]
    pub lane: Lane,
    #[serde(default)]
    pub off: bool,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::tools::scenario) enum Switch {
    On,
    Off,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Promote {
    /// Needed only if the scenario has several groups.
    pub group: Option<GroupName>,
    #[serde(default = "Lane::gray")]
    pub lane: Lane,
    /// Neither wait for the drain, nor refuse when a normal member subscribes differently.
    #[serde(default)]
    pub force: bool,
    /// The promotion must be refused, with this text in the cause.
    pub refused: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct Rollback {
    /// Needed only if the scenario has several groups.
    pub group: Option<GroupName>,
    #[serde(default = "Lane::gray")]
    pub lane: Lane,
    /// The rollback must be refused, with this text in the cause.
    pub refused: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::tools::scenario) enum Restart {
    Broker,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::tools::scenario) enum Clear {
    Faults,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(in crate::tools::scenario) enum Outage {
    /// Closes the broker's connections, and refuses new ones.
    Stop,
    /// Keeps the connections open, and answers nothing.
    Pause,
    /// Ends a stop or a pause, and waits until the consumers are back.
    Resume,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct RetryStep {
    /// Needed only if the scenario has several groups.
    pub group: Option<GroupName>,
    /// Delivers all retries, until the group has this many dead letters.
    pub until_dead_letters: Option<std::num::NonZeroU64>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct AwaitStep {
    pub topic: TopicName,
    pub key: Option<String>,
    /// A SQL92 expression that its properties must match.
    pub r#where: Option<String>,
}

/// It needs one of `code`, `delay` and `disconnect`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(in crate::tools::scenario) struct FaultStep {
    pub on: Requests,
    /// The response code to answer with.
    pub code: Option<i32>,
    pub delay: Option<TimeSpan>,
    #[serde(default)]
    pub disconnect: bool,
    /// Only requests for this topic.
    pub topic: Option<TopicName>,
    /// How many requests fail; all of them by default.
    pub times: Option<std::num::NonZeroU32>,
}

/// Everything counts from the start of the scenario.
#[derive(Debug, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(in crate::tools::scenario) struct Expect {
    /// For each consumer, all that it has consumed.
    pub got: BTreeMap<Name, Messages>,
    /// These consumers, taken together, got the messages of each key in the order of sending. Messages without a key are compared per queue. Repeats are ignored.
    pub in_order: Option<Names>,
    /// The lag of each lane, in messages.
    pub owed: BTreeMap<Lane, u64>,
    /// The group that `owed` refers to; needed only if the scenario has several.
    pub group: Option<GroupName>,
    /// All the consumers that a release has paused.
    pub paused: Option<Names>,
    /// The kinds of all the doctor's findings.
    pub doctor: Option<Vec<FindingKind>>,
    /// The messages that ran out of retries.
    pub dead_letters: Option<Messages>,
    /// The messages that no consumer has got.
    pub missed: Option<Messages>,
    /// The messages that a running consumer subscribed to, but that its group skipped. A lost message that is not listed here fails the scenario.
    pub lost: Option<Messages>,
    /// How often a group has got a message again, not counting retries.
    pub repeats: Option<usize>,
}
