//! Load on one broker, from one thread.
//!
//! The generator often shares its cores with the broker, so it does as little as it can: it copies
//! ready-made frames, gathers its writes and keeps no timer for a request.

mod consumer;
mod pipe;
mod producer;
mod schedule;
mod site;
mod tally;
mod template;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use self::consumer::{Consumers, Reading};
use self::producer::Producers;
pub(crate) use self::schedule::Amount;
use self::site::Site;
use self::tally::Tally;
pub(crate) use self::template::MIN_BODY_BYTES;
use super::{Onlooker, Report};

/// How long the broker may leave the whole load unanswered.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Load {
    pub name_server: String,
    /// The first by name, if none is given.
    pub broker: Option<String>,
    pub topics: u32,
    /// Of each topic.
    pub queues: u32,
    pub body_bytes: usize,
    pub connections: usize,
    /// The most sends in flight on one connection.
    pub window: usize,
    pub amount: Amount,
    /// Sends a second, over all connections. Without it, a send goes whenever a window has room.
    pub rate: Option<u64>,
    /// The share of messages that is marked for the gray lane, which then has consumers of its own.
    pub marked_percent: u64,
    pub mode: Mode,
    /// Whether the topics outlast the run.
    pub keep: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Send,
    /// Consumers wait for the messages as they are sent.
    SendAndConsume,
    /// The messages are sent first, and then all pulled this many times.
    CatchUp {
        passes: u64,
    },
}

/// Makes topics, puts the load on them and deletes them. What fails once they exist is in the report.
pub(crate) async fn run(load: &Load, onlooker: &Onlooker) -> Result<Report> {
    let site = Site::find(load).await?;
    let tally = Tally::new();
    let stage = Stage { load, site: &site, tally: &tally, onlooker };
    let outcome = match site.create().await {
        Ok(()) => onlooker.interrupt.run_until_cancelled(stage.perform()).await,
        Err(error) => {
            // The first error is the one to report; there may be nothing to remove.
            _ = site.remove().await;
            return Err(error);
        }
    };
    match outcome {
        Some(Ok(())) => tally.check_rate(load),
        Some(Err(error)) => tally.end_early(format!("{error:#}"), load),
        None => tally.end_early("interrupted".to_owned(), load),
    }
    if !load.keep
        && let Err(error) = site.remove().await
    {
        tally.fail(format!("{error:#}"), 0);
    }
    Ok(tally.into_report(load))
}

/// What every part of a run shares.
#[derive(Clone, Copy)]
struct Stage<'a> {
    load: &'a Load,
    site: &'a Site,
    tally: &'a Tally,
    onlooker: &'a Onlooker,
}

impl Stage<'_> {
    async fn perform(self) -> Result<()> {
        let producers = Producers::connect(self).await?;
        match self.load.mode {
            Mode::Send => self.send(producers).await,
            Mode::SendAndConsume => {
                self.site.subscribe().await?;
                let consumers = Consumers::connect(self, Reading::Following).await?;
                let sent_and_delivered = async {
                    self.send(producers).await?;
                    self.until_delivered().await
                };
                tokio::select! {
                    biased;
                    failure = consumers.run() => failure?,
                    outcome = sent_and_delivered => outcome?,
                }
                self.tally.check_deliveries();
                Ok(())
            }
            Mode::CatchUp { passes } => {
                // A lane is served only what is sent after it has subscribed.
                self.site.subscribe().await?;
                self.send(producers).await?;
                self.site.until_readable(self.tally.stored()).await?;
                let consumers = Consumers::connect(self, Reading::CatchingUp { passes }).await?;
                self.tally.expect_each(passes);
                self.onlooker.begin("pulling", self.tally.stored() * passes);
                self.watch(consumers.run(), || self.tally.delivered()).await?;
                self.tally.check_deliveries();
                Ok(())
            }
        }
    }

    async fn send(self, producers: Producers<'_>) -> Result<()> {
        let began = Instant::now();
        let (steps, position): (u64, &dyn Fn() -> u64) = match (self.load.amount, self.load.rate) {
            (amount, Some(rate)) => (amount.at_rate(rate), &|| self.tally.answered()),
            (Amount::Messages(count), None) => (count, &|| self.tally.answered()),
            (Amount::Time(span), None) => {
                (span.as_millis() as u64, &|| began.elapsed().as_millis() as u64)
            }
        };
        self.onlooker.begin("sending", steps);
        self.watch(producers.run(), position).await
    }

    async fn until_delivered(self) -> Result<()> {
        self.tally.expect_each(1);
        self.onlooker.begin("receiving", self.tally.stored());
        let delivered = async {
            while self.tally.delivered() < self.tally.stored() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Ok(())
        };
        self.watch(delivered, || self.tally.delivered()).await
    }

    /// Shows the progress of `work`, and gives it up if there is none for too long.
    async fn watch(
        self,
        work: impl Future<Output = Result<()>>,
        position: impl Fn() -> u64,
    ) -> Result<()> {
        let stalled = async {
            let (mut seen, mut seen_at) = (0, Instant::now());
            while seen_at.elapsed() < PATIENCE {
                tokio::time::sleep(Duration::from_millis(100)).await;
                self.onlooker.progress.set_position(position());
                let done = self.tally.answered() + self.tally.delivered();
                if done != seen {
                    (seen, seen_at) = (done, Instant::now());
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            () = stalled => bail!("nothing came from the broker for {} s", PATIENCE.as_secs()),
        }
    }
}

/// Runs the connections side by side until all have ended or one has failed.
async fn all(connections: impl Iterator<Item = impl Future<Output = Result<()>>>) -> Result<()> {
    connections.collect::<FuturesUnordered<_>>().try_collect().await
}
