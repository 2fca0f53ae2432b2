//! `graymq gray`: the commands for plain lanes.

mod lane_flag;
mod policy_commands;
mod promotion;

use clap::{Args, Subcommand};

use super::remote::Remote;

#[derive(Args)]
pub(super) struct Gray {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Action {
    /// Put clients into a lane, whatever their port or heartbeat says
    Flag(policy_commands::PutFlag),
    /// Remove stored flags
    Unflag(policy_commands::Unflag),
    /// Make a lane's messages wait for its members, however long that takes
    Strict(policy_commands::Strict),
    /// Mark a share of a topic's messages, or those that match an expression
    Route(policy_commands::Route),
    /// Wait for a lane to drain, then turn its members normal
    Promote(promotion::Promote),
    /// End a lane now, and hand its backlog to normal
    Rollback(promotion::Rollback),
    /// Turn all lanes on or off
    Switch(policy_commands::Switch),
    /// Show the switch, the flags, the strict groups and the topic rules
    Show,
}

impl Gray {
    pub fn run(self) -> anyhow::Result<()> {
        let remote = &self.remote;
        match self.action {
            Action::Flag(command) => command.run(remote),
            Action::Unflag(command) => command.run(remote),
            Action::Strict(command) => command.run(remote),
            Action::Route(command) => command.run(remote),
            Action::Promote(command) => command.run(remote),
            Action::Rollback(command) => command.run(remote),
            Action::Switch(command) => command.run(remote),
            Action::Show => policy_commands::show(remote),
        }
    }
}
