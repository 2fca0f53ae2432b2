//! The right of one gateway to use stored state that it shares with a standby.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;

/// Clones share their state. By default it is held for ever, as by the only user of a folder.
#[derive(Clone, Default)]
pub(crate) struct Lease(Option<Arc<Mutex<Term>>>);

/// It is measured on both clocks. The steady one stands still while a machine is suspended, and the
/// other can be set back.
struct Term {
    began: (Instant, SystemTime),
    length: Duration,
}

impl Lease {
    /// A lease that is not held until it is extended.
    pub(super) fn shared() -> Lease {
        let term = Term { began: (Instant::now(), SystemTime::now()), length: Duration::ZERO };
        Lease(Some(Arc::new(Mutex::new(term))))
    }

    /// Extends the lease to `length` from now, if `renewal` says that the store has done so.
    pub(super) async fn extend<E>(
        &self,
        length: Duration,
        renewal: impl Future<Output = Result<bool, E>>,
    ) -> Result<bool, E> {
        let began = (Instant::now(), SystemTime::now());
        let is_held = renewal.await?;
        if let Some(term) = &self.0 {
            *term.lock() = Term { began, length: if is_held { length } else { Duration::ZERO } };
        }
        Ok(is_held)
    }

    pub fn is_held(&self) -> bool {
        self.0.as_ref().is_none_or(|term| {
            let Term { began: (steady, wall), length } = *term.lock();
            steady.elapsed().max(wall.elapsed().unwrap_or_default()) < length
        })
    }
}
