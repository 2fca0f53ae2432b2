//! `graymq cluster`.

use clap::{Args, Subcommand};
use ureq::http::Method;

use super::output::table;
use super::remote::{Call, Remote};
use crate::front::http::api::{BrokerEntry, BrokerState, Brokers};

#[derive(Args)]
pub(super) struct Cluster {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Subcommand)]
enum Command {
    /// List the brokers, those that are down included
    List,
    /// Stop waiting for a broker that was removed permanently; run this on each name server
    Forget {
        /// Its brokerName
        #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
        broker: String,
    },
}

impl Cluster {
    pub fn run(self) -> anyhow::Result<()> {
        let call = match &self.command {
            Command::List => Call::new(Method::GET, &["brokers"]),
            Command::Forget { broker } => Call::new(Method::DELETE, &["brokers", broker.trim()]),
        };
        self.remote.show(call, describe).map(drop)
    }
}

fn describe(Brokers { brokers }: &Brokers) -> String {
    if brokers.is_empty() {
        return "No broker has registered.".to_owned();
    }
    let row = |BrokerEntry { broker, state, address }: &BrokerEntry| {
        let state = match state {
            BrokerState::Up => "up",
            BrokerState::Unreachable => "unreachable",
            BrokerState::Foreign => "Apache's: no lanes, and left out of commands",
        };
        [broker.clone(), address.clone().unwrap_or_default(), state.to_owned()]
    };
    table(["BROKER", "ADDRESS", "STATE"], brokers.iter().map(row))
}
