//! Checking a condition again and again, so that a test need not sleep.

use std::ops::ControlFlow;
use std::time::Duration;

use tokio::time::Instant;

use super::{Error, Kind, Result};

const MIN_PAUSE: Duration = Duration::from_millis(10);
/// Counting a large lag is slow, so a pause is at least this many times as long as a check.
const PAUSE_FACTOR: u32 = 10;
/// A check is also slow when a broker of a cluster does not answer.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// The result of one check: the awaited value, or what is still missing.
pub(crate) type Checked<T> = ControlFlow<T, String>;

/// Calls `check` until it has a value. `awaited` completes the words "waiting for".
pub(super) async fn poll<T, F>(timeout: Duration, awaited: &str, check: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Checked<T>>>,
{
    let began = Instant::now();
    loop {
        let check_began = Instant::now();
        let missing = match check().await? {
            ControlFlow::Break(value) => return Ok(value),
            ControlFlow::Continue(missing) => missing,
        };
        let left = timeout.saturating_sub(began.elapsed());
        if left.is_zero() {
            let seconds = timeout.as_secs_f64();
            let cause = format!("gave up after {seconds} s waiting for {awaited}: {missing}");
            return Err(Error::new(Kind::Conflict, cause));
        }
        let pause = (check_began.elapsed() * PAUSE_FACTOR).clamp(MIN_PAUSE, MAX_PAUSE);
        tokio::time::sleep(pause.min(left)).await;
    }
}
