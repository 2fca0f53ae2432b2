//! `graymq reset`.

use clap::Args;
use ureq::http::Method;

use crate::front::http::api;
use crate::tools::cli::remote::{Call, Remote};

#[derive(Args)]
pub(in crate::tools::cli) struct Reset {
    #[command(flatten)]
    remote: Remote,
}

impl Reset {
    pub fn run(self) -> anyhow::Result<()> {
        let describe = |_: &api::Done| {
            "Dropped all messages, timers, claims, flags, rules and faults.".to_owned()
        };
        self.remote.show(Call::new(Method::POST, &["reset"]), describe).map(drop)
    }
}
