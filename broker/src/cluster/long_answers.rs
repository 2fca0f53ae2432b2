//! Answers to a name server that are too long for one frame. It fetches them part by part.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

const PART_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct LongAnswers {
    next_id: AtomicU64,
    rests: Mutex<HashMap<u64, Bytes>>,
}

impl LongAnswers {
    /// Returns the first part of `answer`, and an id if there is more. The rest is kept under that
    /// id for `keep_for`.
    pub fn split(self: &Arc<Self>, mut answer: Bytes, keep_for: Duration) -> (Bytes, Option<u64>) {
        if answer.len() <= PART_BYTES {
            return (answer, None);
        }
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        self.rests.lock().insert(id, answer.split_off(PART_BYTES));
        let answers = Arc::clone(self);
        tokio::spawn(async move {
            tokio::time::sleep(keep_for).await;
            answers.take(id);
        });
        (answer, Some(id))
    }

    pub fn take(&self, id: u64) -> Option<Bytes> {
        self.rests.lock().remove(&id)
    }
}
