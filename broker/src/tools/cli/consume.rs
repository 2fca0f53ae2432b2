//! `graymq consume`: a consumer to try lanes with.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::time::{Duration, Instant};

use anyhow::Context;
use clap::Args;
use graymq_remoting::messages::Record;

use super::output::{complain, printable, say};
use crate::filter::Filter;
use crate::model::{ClientId, GroupName, TopicName};
use crate::route::Endpoint;
use crate::sys::stop_signal;
use crate::tools::client::{Consumer, Error, Plan, Verdict};

/// The bit of a record's system flag that says that its body is compressed.
const COMPRESSED: i32 = 1;
const RECONNECT_PAUSE: Duration = Duration::from_millis(100);
/// A server that was started a line earlier is worth no complaint.
const QUIET_START: Duration = Duration::from_secs(1);

#[derive(Args)]
pub(super) struct Consume {
    /// What to subscribe to, such as `Orders` or 'Orders:paid || refunded'
    #[arg(required = true, value_name = "TOPIC[:TAGS]", value_parser = subscription)]
    subscriptions: Vec<(TopicName, Filter)>,
    /// The consumer group to join
    #[arg(long)]
    group: GroupName,
    /// The name server; a lane's own puts the consumer in that lane
    #[arg(
        short = 'n',
        long,
        value_name = "HOST:PORT",
        env = "NAMESRV_ADDR",
        default_value = "127.0.0.1:9876"
    )]
    namesrv: Endpoint,
    /// The client id; without one, it is made of the process id
    #[arg(long, value_name = "ID")]
    client: Option<ClientId>,
}

impl Consume {
    pub fn run(self) -> anyhow::Result<()> {
        let plan = Plan {
            name_server: self.namesrv.to_string(),
            client: self
                .client
                .map_or_else(|| format!("graymq@{}", std::process::id()).parse(), Ok)?,
            group: self.group,
            subscriptions: BTreeMap::from_iter(self.subscriptions),
            orderly: false,
            broadcast: false,
            max_retries: 0,
        };
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(consume(plan))
    }
}

async fn consume(plan: Plan) -> anyhow::Result<()> {
    let mut stop = std::pin::pin!(stop_signal().context("cannot listen for signals")?);
    let mut last_complaint = String::new();
    let mut tell_once = |trouble: Error| {
        if trouble.to_string() != last_complaint {
            last_complaint = trouble.to_string();
            complain(&anyhow::Error::new(trouble).context("will keep trying"));
        }
    };
    // As the official clients do, it outwaits a server that has yet to start.
    let began = Instant::now();
    let mut consumer = loop {
        match Consumer::start(plan.clone()).await {
            Err(trouble) if is_closed_port(&trouble) && began.elapsed() < QUIET_START => {}
            Err(trouble) if is_closed_port(&trouble) => tell_once(trouble),
            outcome => break outcome?,
        }
        if tokio::time::timeout(RECONNECT_PAUSE, &mut stop).await.is_ok() {
            return Ok(());
        }
    };
    loop {
        consumer.turn(&mut print).await;
        if let Some(trouble) = consumer.take_trouble() {
            tell_once(trouble);
        }
        tokio::select! {
            biased;
            () = &mut stop => return Ok(consumer.stop().await?),
            () = consumer.idle() => {}
        }
    }
}

fn is_closed_port(error: &Error) -> bool {
    matches!(error, Error::Connect { cause, .. } if cause.kind() == ErrorKind::ConnectionRefused)
}

fn print(record: &Record<'_>) -> Verdict {
    match str::from_utf8(record.body) {
        Ok(text) if record.sys_flag & COMPRESSED == 0 => say(printable(text)),
        _ => say(format_args!("({} bytes, compressed or not text)", record.body.len())),
    }
    Verdict::Consumed
}

fn subscription(text: &str) -> anyhow::Result<(TopicName, Filter)> {
    let (topic, tags) = text.split_once(':').unwrap_or((text, "*"));
    Ok((topic.trim().parse()?, Filter::parse("TAG", tags.trim())?))
}
