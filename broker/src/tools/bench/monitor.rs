//! Showing the progress of a benchmark, and interrupting it.

use indicatif::ProgressBar;
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(crate) struct Monitor {
    pub progress: ProgressBar,
    /// Ends the benchmark early, after it has removed what it made.
    pub interrupt: CancellationToken,
}

impl Monitor {
    pub(super) fn begin(&self, phase: &'static str, steps: u64) {
        self.progress.reset();
        self.progress.set_length(steps);
        self.progress.set_message(phase);
    }
}
