//! A thread that repeats one piece of work, and sleeps until its next deadline or until it is woken.

use std::io;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use super::health::Health;

#[derive(Default)]
struct Signals {
    woken: bool,
    stopped: bool,
}

/// Ends a [`Worker`]'s sleep early. If the worker is busy, it runs once more.
#[derive(Default)]
pub(crate) struct Wakeup {
    signals: Mutex<Signals>,
    changed: Condvar,
}

impl Wakeup {
    pub fn wake(&self) {
        self.signals.lock().woken = true;
        self.changed.notify_one();
    }

    fn stop(&self) {
        self.signals.lock().stopped = true;
        self.changed.notify_one();
    }

    /// Sleeps for at most `timeout`, and tells whether to go on working.
    fn sleep(&self, timeout: Duration) -> bool {
        let mut signals = self.signals.lock();
        let is_quiet = |signals: &mut Signals| !signals.woken && !signals.stopped;
        self.changed.wait_while_for(&mut signals, is_quiet, timeout);
        signals.woken = false;
        !signals.stopped
    }
}

/// Dropping it waits for the present round of work, and ends the thread.
pub(crate) struct Worker {
    wakeup: Arc<Wakeup>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// The longest sleep. A sleeping thread does not count the time for which the machine is
    /// suspended, and the broker's clock does.
    pub const MAX_SLEEP: Duration = Duration::from_secs(1);

    /// Calls `work` again and again. It returns how long to sleep before the next call.
    pub fn start(
        name: &'static str,
        health: &Health,
        wakeup: &Arc<Wakeup>,
        mut work: impl FnMut() -> Duration + Send + 'static,
    ) -> io::Result<Worker> {
        let health = health.clone();
        let sleeper = Arc::clone(wakeup);
        let run = move || while sleeper.sleep(work().min(Worker::MAX_SLEEP)) {};
        let thread = std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || health.watch(name, run))?;
        Ok(Worker { wakeup: Arc::clone(wakeup), thread: Some(thread) })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.wakeup.stop();
        if let Some(thread) = self.thread.take() {
            // A panic has been logged already.
            _ = thread.join();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_worker_that_panics_is_reported_by_name() {
        let health = Health::default();
        drop(Worker::start("sound", &health, &Arc::default(), || Duration::MAX).unwrap());
        drop(Worker::start("broken", &health, &Arc::default(), || panic!()).unwrap());
        assert_eq!(health.dead_tasks(), ["broken"]);
    }
}
