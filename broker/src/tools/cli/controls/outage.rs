//! `graymq outage`.

use clap::{Args, Subcommand};
use ureq::http::Method;

use crate::front::http::api;
use crate::outage::OutageAction;
use crate::tools::cli::remote::{Call, Remote};

#[derive(Args)]
pub(in crate::tools::cli) struct Outage {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// Close the broker's connections, and refuse new ones
    Stop,
    /// Keep the connections open, and answer nothing
    Pause,
    /// End a stop or a pause
    Resume,
    /// Stop, and resume at once
    Restart,
}

impl Outage {
    pub fn run(self) -> anyhow::Result<()> {
        let (action, outcome) = match self.action {
            Action::Stop => (OutageAction::Stop, "is stopped until `graymq outage resume`"),
            Action::Pause => (OutageAction::Pause, "is paused until `graymq outage resume`"),
            Action::Resume => (OutageAction::Resume, "is running"),
            Action::Restart => {
                (OutageAction::Restart, "has closed its connections, and is running")
            }
        };
        let call = Call::new(Method::POST, &["outage"]).body(&api::Outage { action });
        self.remote.show(call, |_: &api::Done| format!("The broker {outcome}.")).map(drop)
    }
}
