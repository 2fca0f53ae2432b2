//! Keeps a client that repeats a mistake from filling the log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// How long a subject is remembered, and how many are. Past that many, new ones go unlogged.
const MEMORY: Duration = Duration::from_mins(10);
const MAX_SUBJECTS: usize = 1000;

#[derive(Default)]
pub(super) struct LoggedOnce(Mutex<Option<(Instant, HashSet<String>)>>);

impl LoggedOnce {
    /// Whether `subject` is worth a line, which it then no longer is.
    pub fn should_log(&self, subject: impl ToString) -> bool {
        let mut memory = self.0.lock();
        memory.take_if(|(began, _)| began.elapsed() > MEMORY);
        let (_, subjects) = memory.get_or_insert_with(|| (Instant::now(), HashSet::new()));
        subjects.len() < MAX_SUBJECTS && subjects.insert(subject.to_string())
    }
}
