//! `graymq mqadmin`: the one command of Apache's tool that container start-up code relies on.

use anyhow::{Context, bail};
use clap::{Args, Subcommand};
use graymq_remoting::client::Client;
use graymq_remoting::{Request, RequestCode};

use super::output::print_lines;
use crate::model::excerpt;
use crate::route::Endpoint;

#[derive(Args)]
pub(super) struct Mqadmin {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Change one key of a running broker
    #[command(name = "updateBrokerConfig", alias = "updatebrokerconfig")]
    UpdateBrokerConfig(UpdateBrokerConfig),
    #[command(external_subcommand)]
    Other(Vec<String>),
}

#[derive(Args)]
struct UpdateBrokerConfig {
    /// The broker's address
    #[arg(short, long = "brokerAddr", value_name = "HOST:PORT")]
    broker: Endpoint,
    /// A key of broker.conf
    #[arg(short, long)]
    key: String,
    /// Its new value
    #[arg(short, long, allow_hyphen_values = true)]
    value: String,
    /// Not needed, as the broker is given by its address
    #[arg(short, long = "namesrvAddr", value_name = "ADDR")]
    namesrv_addr: Option<String>,
}

impl Mqadmin {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::UpdateBrokerConfig(update) => update.run(),
            Command::Other(words) => bail!(
                "graymq's mqadmin has only updateBrokerConfig, not {}; Apache's own mqadmin works with graymq, and `graymq --help` lists commands that need no Java",
                excerpt(words.first().map_or("", String::as_str))
            ),
        }
    }
}

impl UpdateBrokerConfig {
    fn run(self) -> anyhow::Result<()> {
        let line = format!("{}={}", self.key.trim(), self.value.trim());
        anyhow::ensure!(!line.contains(['\r', '\n']), "a key or value cannot hold a line break");
        let broker = self.broker.to_string();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let updated = runtime.block_on(async {
            let request = Request::new(RequestCode::UPDATE_BROKER_CONFIG).body(line.into_bytes());
            anyhow::Ok(Client::connect(&broker).await?.call(request).await?.success()?)
        });
        updated.with_context(|| format!("cannot update the broker at {broker}"))?;
        // Scripts look for Apache's words.
        print_lines(format_args!("update broker config success, {broker}"));
        Ok(())
    }
}
