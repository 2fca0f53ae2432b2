//! What the producers and consumers of a run share.

use anyhow::Result;
use futures_util::TryStreamExt;
use futures_util::stream::FuturesUnordered;

use super::load::Load;
use super::stats::RunStats;
use super::target::Target;
use crate::tools::bench::Monitor;

#[derive(Clone, Copy)]
pub(super) struct RunContext<'a> {
    pub load: &'a Load,
    pub target: &'a Target,
    pub stats: &'a RunStats,
    pub monitor: &'a Monitor,
}

/// Runs the connections side by side until all have ended or one has failed.
pub(super) async fn run_all(
    connections: impl Iterator<Item = impl Future<Output = Result<()>>>,
) -> Result<()> {
    connections.collect::<FuturesUnordered<_>>().try_collect().await
}
