//! The `--lane` flag that several commands share.

use clap::Args;

use crate::model::Lane;

#[derive(Args)]
pub(super) struct LaneFlag {
    /// The lane
    #[arg(long, default_value = "gray")]
    pub lane: Lane,
}
