//! `graymq peek`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Args;
use ureq::http::Method;

use crate::front::http::api;
use crate::model::{QueueId, TopicName, property};
use crate::tools::cli::output::{count, printable};
use crate::tools::cli::remote::{Call, Remote};

/// How much of a binary body is shown. `--json` has all of it.
const SHOWN_BYTES: usize = 32;
/// The properties that a message's heading shows, and those that are the same in every message.
const UNLISTED: [&str; 8] = [
    property::UNIQUE_KEY,
    property::TAGS,
    property::KEYS,
    property::LANE,
    property::MARKED_BY,
    property::CLUSTER,
    property::REGION,
    property::TRACE_ON,
];

#[derive(Args)]
pub(in crate::tools::cli) struct Peek {
    topic: TopicName,
    /// Only messages with this key
    #[arg(long)]
    key: Option<String>,
    /// Only the message with this id or offset id
    #[arg(long)]
    id: Option<String>,
    /// Only this queue
    #[arg(long, value_name = "N")]
    queue: Option<QueueId>,
    /// Start with the latest message, and go back
    #[arg(long)]
    newest_first: bool,
    /// The most messages to print, up to 1000
    #[arg(long, value_name = "N", default_value_t = api::DEFAULT_PAGE_MESSAGES)]
    limit: usize,
    /// Continue at this position, which the previous page printed
    #[arg(long, value_name = "POSITION")]
    from: Option<String>,
    #[command(flatten)]
    remote: Remote,
}

impl Peek {
    pub fn run(self) -> anyhow::Result<()> {
        let call = Call::new(Method::GET, &["topics", self.topic.as_str(), "messages"])
            .query("key", self.key.as_deref().map(str::trim))
            .query("id", self.id.as_deref().map(str::trim))
            .query("queue", self.queue)
            .query("newest_first", self.newest_first.then_some(true))
            .query("limit", Some(self.limit))
            .query("from", self.from.as_deref().map(str::trim));
        self.remote.show(call, describe_page).map(drop)
    }
}

fn describe_page(api::Messages { messages, next }: &api::Messages) -> String {
    if messages.is_empty() {
        return "No messages.".to_owned();
    }
    let mut paragraphs: Vec<String> = messages.iter().map(describe).collect();
    if let Some(next) = next {
        paragraphs.push(format!("There are more: go on with --from {next}"));
    }
    paragraphs.join("\n\n")
}

pub(super) fn describe(message: &api::Message) -> String {
    let api::Message { id, queue, offset, tag, keys, mark, properties, .. } = message;
    let mut heading = vec![id.clone(), format!("queue {queue}"), format!("offset {offset}")];
    if let Some(broker) = &message.broker {
        heading.push(format!("broker {broker}"));
    }
    if let Some(tag) = tag {
        heading.push(format!("tag {tag}"));
    }
    if !keys.is_empty() {
        heading.push(format!("keys {}", keys.join(" ")));
    }
    if let Some(mark) = mark {
        heading.push(format!("marked {} by {}", mark.lane, mark.source.as_str()));
    }

    let listed = properties.iter().filter(|(name, _)| !UNLISTED.contains(&name.as_str()));
    let mut lines = vec![heading.join("  ")];
    lines.extend(listed.map(|(name, value)| format!("  {name}={value}")));
    match &message.body {
        Some(text) => lines.extend(text.lines().map(|line| format!("  | {line}"))),
        None => lines.push(format!("  {}", describe_binary(message))),
    }
    lines.into_iter().map(printable).collect::<Vec<_>>().join("\n")
}

fn describe_binary(api::Message { body_base64, compression, .. }: &api::Message) -> String {
    let bytes = STANDARD.decode(body_base64.as_deref().unwrap_or_default()).unwrap_or_default();
    let kind = compression
        .as_ref()
        .map_or_else(|| "binary".to_owned(), |codec| format!("{codec}-compressed"));
    let start: String = bytes.iter().take(SHOWN_BYTES).map(|byte| format!(" {byte:02x}")).collect();
    let rest = if bytes.len() > SHOWN_BYTES { " ..." } else { "" };
    format!("{} of {kind} data:{start}{rest}", count(bytes.len(), "byte"))
}
