//! Flags, strict groups, topic rules and the switch.

use clap::{ArgGroup, Args, ValueEnum};
use ureq::http::Method;

use super::lane_flag::LaneFlag;
use crate::admin::Partial;
use crate::front::http::api::{self, Marks};
use crate::gray::{ClientPattern, Flag};
use crate::model::{GroupName, Lane, TopicName};
use crate::tools::cli::output::{printable, table};
use crate::tools::cli::remote::{Call, Remote};
use crate::tools::cli::typos;

/// Makes a change, and prints `outcome`. That is worded after the answer, in the server's words.
fn change(remote: &Remote, call: Call, outcome: impl FnOnce() -> String) -> anyhow::Result<()> {
    let describe = |policy: &api::Policy| match policy.switched_on {
        true => outcome(),
        false => format!(
            "{}\nWhile the switch is off, every client is normal; `graymq gray switch on` ends that.",
            outcome()
        ),
    };
    remote.show(call, describe).map(drop)
}

#[derive(Args)]
pub(super) struct PutFlag {
    /// A client id, or a glob such as '*@canary-*'
    client: ClientPattern,
    /// `normal`, `gray` or another name
    lane: Lane,
    /// The one group that the flag holds for
    #[arg(long, value_parser = GroupName::foreign)]
    group: Option<GroupName>,
}

impl PutFlag {
    pub fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let PutFlag { client, lane, group } = self;
        typos::check_lane(remote, Some(&lane));
        group.iter().for_each(|group| typos::check_group(remote, group.as_str()));
        let scope =
            group.as_ref().map_or("every group".to_owned(), |group| format!("group {group}"));
        let outcome = format!("Clients that match {client} are in lane {lane} of {scope}.");
        change(
            remote,
            Call::new(Method::PUT, &["flags"]).body(&Flag { client, group, lane }),
            || outcome,
        )
    }
}

#[derive(Args)]
pub(super) struct Unflag {
    /// The client id or glob that was flagged; '*' matches every flag
    client: ClientPattern,
    /// Only the flags of this group
    #[arg(long, value_parser = GroupName::foreign)]
    group: Option<GroupName>,
}

impl Unflag {
    pub fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let call = Call::new(Method::DELETE, &["flags"])
            .query("client", Some(&self.client))
            .query("group", self.group);
        change(remote, call, || format!("Removed the flags that match {}.", self.client))
    }
}

#[derive(Args)]
pub(super) struct Strict {
    #[arg(value_parser = GroupName::foreign)]
    group: GroupName,
    #[command(flatten)]
    lane_flag: LaneFlag,
    /// Let normal take the lane's messages again when it has no member
    #[arg(long)]
    off: bool,
}

impl Strict {
    pub fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let Strict { group, lane_flag: LaneFlag { lane }, off } = self;
        typos::check_group(remote, group.as_str());
        typos::check_lane(remote, Some(&lane));
        let (method, effect) = match off {
            true => (Method::DELETE, "falls back to normal when it has no member"),
            false => (Method::PUT, "is strict: its messages wait for its members"),
        };
        let call = Call::new(method, &["groups", group.as_str(), "lanes", lane.as_str(), "strict"]);
        change(remote, call, || format!("Lane {lane} of {} {group} {effect}.", remote.group_word()))
    }
}

#[derive(Args)]
#[command(group = ArgGroup::new("rule").required(true))]
pub(super) struct Route {
    #[arg(value_parser = TopicName::foreign)]
    topic: TopicName,
    #[command(flatten)]
    lane_flag: LaneFlag,
    /// Mark this share of all keys; raising it only adds keys
    #[arg(long, group = "rule", value_name = "N", value_parser = clap::value_parser!(u8).range(0..=100))]
    percent: Option<u8>,
    /// Mark the messages whose properties match this SQL92 expression
    #[arg(long = "where", group = "rule", value_name = "SQL")]
    condition: Option<String>,
    /// Remove the rule
    #[arg(long, group = "rule")]
    off: bool,
}

impl Route {
    pub fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let Route { topic, lane_flag: LaneFlag { lane }, percent, condition, off } = self;
        typos::check_topic(remote, topic.as_str());
        typos::check_lane(remote, Some(&lane));
        let path = ["topics", topic.as_str(), "rules", lane.as_str()];
        let (call, marked) = match percent.map(Marks::Percent).or(condition.map(Marks::Where)) {
            Some(marks) => (Call::new(Method::PUT, &path).body(&marks), describe_marks(&marks)),
            None => (Call::new(Method::DELETE, &path), "nothing by rule".to_owned()),
        };
        let warning = if !off && is_unknown(remote, &topic) {
            "\nThere is no such topic yet. If its name is right, the rule holds once it exists."
        } else {
            ""
        };
        change(remote, call, || {
            format!("For lane {lane}, {} {topic} marks {marked}.{warning}", remote.topic_word())
        })
    }
}

/// A rule may be set before its topic exists. But with a misspelt topic the canary would get
/// nothing, so the user is warned.
fn is_unknown(remote: &Remote, name: &TopicName) -> bool {
    let listed = remote.call(Call::new(Method::GET, &["topics"]));
    listed.is_ok_and(|Partial { report: api::Topics { topics }, unreachable }| {
        unreachable.is_empty() && topics.iter().all(|known| known.topic != *name)
    })
}

fn describe_marks(marks: &Marks) -> String {
    match marks {
        Marks::Percent(percent) => format!("{percent}% of keys"),
        Marks::Where(condition) => format!("messages where {}", printable(condition)),
    }
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Position {
    On,
    Off,
}

#[derive(Args)]
pub(super) struct Switch {
    /// `off` turns every client normal and ends every claim
    #[arg(ignore_case = true)]
    position: Position,
}

impl Switch {
    pub fn run(self, remote: &Remote) -> anyhow::Result<()> {
        let on = self.position == Position::On;
        change(remote, Call::new(Method::PUT, &["switch"]).body(&api::Switch { on }), || {
            describe_switch(on).to_owned()
        })
    }
}

fn describe_switch(on: bool) -> &'static str {
    if on { "The gray switch is on." } else { "The gray switch is off." }
}

pub(super) fn show(remote: &Remote) -> anyhow::Result<()> {
    remote.show(Call::new(Method::GET, &["policy"]), |policy| describe(policy, remote)).map(drop)
}

fn describe(
    api::Policy { switched_on, flags, strict, rules }: &api::Policy,
    remote: &Remote,
) -> String {
    let [group, topic] = [remote.group_word(), remote.topic_word()].map(str::to_uppercase);
    let mut parts = vec![describe_switch(*switched_on).to_owned()];
    if !flags.is_empty() {
        let row = |Flag { client, group, lane }: &Flag| {
            [
                client.to_string(),
                group.as_ref().map_or("(all)", GroupName::as_str).to_owned(),
                lane.to_string(),
            ]
        };
        parts.push(table(["FLAGGED CLIENT", &group, "LANE"], flags.iter().map(row)));
    }
    if !strict.is_empty() {
        parts.push(table(
            [&format!("STRICT {group}"), "LANE"],
            strict.iter().map(|strict| [strict.group.to_string(), strict.lane.to_string()]),
        ));
    }
    if !rules.is_empty() {
        let row = |api::Rule { topic, lane, marks }: &api::Rule| {
            [topic.to_string(), lane.to_string(), describe_marks(marks)]
        };
        parts.push(table([&topic, "LANE", "MARKS"], rules.iter().map(row)));
    }
    parts.join("\n\n")
}
