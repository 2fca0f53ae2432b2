//! Keeps a client that repeats a mistake from filling the log.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Each subject is logged once in a period of this length.
const PERIOD: Duration = Duration::from_mins(10);
/// The most subjects that are logged in one period.
const MAX_SUBJECTS: usize = 1000;

struct Period {
    began: Instant,
    logged: HashSet<String>,
}

#[derive(Default)]
pub(super) struct LoggedOnce(Mutex<Option<Period>>);

impl LoggedOnce {
    /// Returns true the first time that it is called with `subject` in a period.
    pub fn should_log(&self, subject: impl ToString) -> bool {
        let mut current = self.0.lock();
        current.take_if(|period| period.began.elapsed() > PERIOD);
        let period =
            current.get_or_insert_with(|| Period { began: Instant::now(), logged: HashSet::new() });
        period.logged.len() < MAX_SUBJECTS && period.logged.insert(subject.to_string())
    }
}
