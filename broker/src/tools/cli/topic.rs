//! `graymq topic`.

use clap::{Args, Subcommand};
use ureq::http::Method;

use super::output::{count, table};
use super::remote::{Call, Remote};

use crate::front::http::api;
use crate::model::{GrayQueueRouting, GroupName, TopicName};

#[derive(Args)]
pub(super) struct Topic {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// Create a topic, or change the given options of an existing one
    Create {
        name: TopicName,
        /// How many queues it has [default: 4]
        #[arg(long, value_name = "N")]
        queues: Option<u32>,
        /// How many of them are kept for marked messages: the last, then the first, and so on inwards
        #[arg(long, value_name = "K")]
        gray_queues: Option<u32>,
        /// With `client`, sending a message to a gray queue marks it
        #[arg(long, value_name = "broker|client")]
        gray_routing: Option<GrayQueueRouting>,
        /// Change the gray queues even if there is a backlog; later messages may then be consumed before it
        #[arg(long)]
        force: bool,
    },
    /// List the topics, other than the broker's own
    List,
    /// Delete a topic with its messages and offsets
    Delete { name: TopicName },
    /// Drop a group's offsets on a topic that it no longer reads, which skips its backlog there
    Forget {
        name: TopicName,
        /// The consumer group
        #[arg(long)]
        group: GroupName,
    },
}

impl Topic {
    pub fn run(self) -> anyhow::Result<()> {
        match self.action {
            Action::Create { name, queues, gray_queues, gray_routing, force } => {
                let change = api::TopicChange { queues, gray_queues, gray_routing, force };
                self.remote
                    .show(
                        Call::new(Method::PUT, &["topics", name.as_str()]).body(&change),
                        describe,
                    )
                    .map(drop)
            }
            Action::List => self.remote.show(Call::new(Method::GET, &["topics"]), list).map(drop),
            Action::Delete { name } => {
                let call = Call::new(Method::DELETE, &["topics", name.as_str()]);
                self.remote.show(call, |_: &api::Topic| format!("Deleted topic {name}.")).map(drop)
            }
            Action::Forget { name, group } => {
                let call =
                    Call::new(Method::DELETE, &["groups", group.as_str(), "topics", name.as_str()]);
                let describe = |api::Abandoned { skipped }: &_| {
                    let skipped = count(skipped, "unconsumed message");
                    format!("Group {group} has forgotten topic {name}, and skipped {skipped}.")
                };
                self.remote.show(call, describe).map(drop)
            }
        }
    }
}

fn describe(api::Topic { topic, queues, gray_queues, gray_routing, .. }: &api::Topic) -> String {
    let queues = count(queues, "queue");
    match gray_queues {
        0 => format!("Topic {topic} has {queues}."),
        _ => format!(
            "Topic {topic} has {queues}, {gray_queues} of them gray and routed by the {gray_routing}."
        ),
    }
}

fn list(api::Topics { topics }: &api::Topics) -> String {
    let rows = topics.iter().filter(|topic| !topic.system).map(|topic| {
        [
            topic.topic.to_string(),
            topic.queues.to_string(),
            topic.gray_queues.to_string(),
            topic.gray_routing.to_string(),
        ]
    });
    table(["TOPIC", "QUEUES", "GRAY QUEUES", "GRAY ROUTING"], rows)
}
