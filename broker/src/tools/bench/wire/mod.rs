//! Load on one broker, from one thread.
//!
//! The generator often shares its cores with the broker, so it does as little as it can: it copies
//! ready-made frames, gathers its writes and keeps no timer for a request.

mod connection;
mod consumer;
mod context;
mod load;
mod producer;
mod schedule;
mod stats;
mod target;
mod template;

use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use self::consumer::{Consumers, Reading};
use self::context::RunContext;
use self::load::BROKER_TIMEOUT;
pub(crate) use self::load::{Load, Mode, ReleaseControl};
use self::producer::Producers;
pub(crate) use self::schedule::Amount;
use self::stats::RunStats;
use self::target::Target;
pub(crate) use self::template::MIN_BODY_BYTES;
use super::{Monitor, Report};

/// Creates topics, runs the load, and deletes them. Failures after the topics exist are listed in
/// the report.
pub(crate) async fn run(load: &Load, monitor: &Monitor) -> Result<Report> {
    let target = Target::find(load).await?;
    let stats = RunStats::new();
    let context = RunContext { load, target: &target, stats: &stats, monitor };
    let outcome = match target.create().await {
        Ok(()) => monitor.interrupt.run_until_cancelled(context.perform()).await,
        Err(error) => {
            // The first error is the one to report; there may be nothing to remove.
            _ = target.remove().await;
            return Err(error);
        }
    };
    match outcome {
        Some(Ok(())) => stats.check_rate(load),
        Some(Err(error)) => stats.end_early(format!("{error:#}"), load),
        None => stats.end_early("interrupted".to_owned(), load),
    }
    if let Some(release) = &load.release
        && let Err(error) = release.abort(&target.group.parse()?)
    {
        stats.fail(format!("{error:#}"), 0);
    }
    if !load.keep
        && let Err(error) = target.remove().await
    {
        stats.fail(format!("{error:#}"), 0);
    }
    Ok(stats.into_report(load))
}

impl RunContext<'_> {
    async fn perform(self) -> Result<()> {
        let producers = Producers::connect(self).await?;
        match self.load.mode {
            Mode::Send => self.send(producers).await,
            Mode::SendAndConsume => {
                let _members = self.target.subscribe(self.load).await?;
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
                self.stats.check_deliveries();
                Ok(())
            }
            Mode::CatchUp { passes } => {
                // A lane is served only what is sent after it has subscribed.
                let _members = self.target.subscribe(self.load).await?;
                self.send(producers).await?;
                self.target.until_readable(self.stats.stored()).await?;
                let consumers = Consumers::connect(self, Reading::CatchingUp { passes }).await?;
                self.stats.expect_each(passes);
                self.monitor.begin("pulling", self.stats.stored() * passes);
                self.watch(consumers.run(), || self.stats.delivered()).await?;
                self.stats.check_deliveries();
                Ok(())
            }
        }
    }

    async fn send(self, producers: Producers<'_>) -> Result<()> {
        let began = Instant::now();
        let (steps, position): (u64, &dyn Fn() -> u64) = match (self.load.amount, self.load.rate) {
            (amount, Some(rate)) => (amount.at_rate(rate), &|| self.stats.answered()),
            (Amount::Messages(count), None) => (count, &|| self.stats.answered()),
            (Amount::Time(span), None) => {
                (span.as_millis() as u64, &|| began.elapsed().as_millis() as u64)
            }
        };
        self.monitor.begin("sending", steps);
        self.watch(producers.run(), position).await
    }

    async fn until_delivered(self) -> Result<()> {
        self.stats.expect_each(1);
        self.monitor.begin("receiving", self.stats.stored());
        let delivered = async {
            while self.stats.delivered() < self.stats.stored() {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
            Ok(())
        };
        self.watch(delivered, || self.stats.delivered()).await
    }

    /// Shows the progress of `work`, and gives it up if there is none for too long.
    async fn watch(
        self,
        work: impl Future<Output = Result<()>>,
        position: impl Fn() -> u64,
    ) -> Result<()> {
        let stalled = async {
            let mut seen = 0;
            let mut seen_at = Instant::now();
            while seen_at.elapsed() < BROKER_TIMEOUT {
                tokio::time::sleep(Duration::from_millis(100)).await;
                self.monitor.progress.set_position(position());
                let done = self.stats.answered() + self.stats.delivered();
                if done != seen {
                    seen = done;
                    seen_at = Instant::now();
                }
            }
        };
        tokio::select! {
            outcome = work => outcome,
            () = stalled => bail!("nothing came from the broker for {} s", BROKER_TIMEOUT.as_secs()),
        }
    }
}
