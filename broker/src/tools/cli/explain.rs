//! `graymq explain`.

use clap::Args;
use ureq::http::Method;

use super::remote::{Call, Remote};
use crate::front::http::api::Explanations;
use crate::model::GroupName;

#[derive(Args)]
pub(super) struct Explain {
    /// The message's id or its offset id, as a send's result gives them
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    message_id: String,
    /// The consumer group to ask about
    #[arg(long)]
    group: GroupName,
    #[command(flatten)]
    remote: Remote,
}

impl Explain {
    pub fn run(self) -> anyhow::Result<()> {
        let call = Call::new(
            Method::GET,
            &["groups", self.group.as_str(), "messages", self.message_id.trim()],
        );
        let describe = |Explanations { records }: &Explanations| {
            let texts = (1..).zip(records).map(|(next, record)| record.describe(records.get(next)));
            texts.collect::<Vec<_>>().join("\n\n")
        };
        self.remote.show(call, describe).map(drop)
    }
}
