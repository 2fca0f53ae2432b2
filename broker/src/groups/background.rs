//! The threads that work for the groups. Each has its own, so that a slow disk delays no tick and a
//! long report delays no save.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use super::due_work::run_due;
use super::problems::ProblemLog;
use super::table::Groups;
use crate::background::{FailureLog, Health, Interval, Worker};

/// How long committed offsets stay unsaved at most.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// The longest pause between two checks for problems, however long the last one took.
const MAX_CHECK_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) fn start_workers(groups: &Arc<Groups>, health: &Health) -> io::Result<[Worker; 3]> {
    Ok([
        Worker::start("group-ticks", health, &groups.deadlines.wakeup, ticks(Arc::clone(groups)))?,
        Worker::start("group-saves", health, &groups.saver.wakeup, saves(Arc::clone(groups)))?,
        Worker::start("group-doctor", health, &Arc::default(), checks(Arc::clone(groups)))?,
    ])
}

fn ticks(groups: Arc<Groups>) -> impl FnMut() -> Duration {
    let mut failures = FailureLog::new("merge an ended lane or retry a popped message");
    move || {
        // A round in which no group was due says nothing about an earlier failure.
        match run_due(&groups) {
            Ok(false) => {}
            outcome => _ = failures.note(outcome),
        }
        groups.time_to_next_tick()
    }
}

fn saves(groups: Arc<Groups>) -> impl FnMut() -> Duration {
    let mut failures = FailureLog::new("save the groups");
    let mut interval = Interval::new(SAVE_INTERVAL);
    move || {
        let saver = &groups.saver;
        if groups.has_replies_waiting() || saver.has_work() && interval.time_left().is_zero() {
            failures.note(groups.save());
            interval.restart();
        }
        if saver.has_work() { interval.time_left() } else { Duration::MAX }
    }
}

fn checks(groups: Arc<Groups>) -> impl FnMut() -> Duration {
    let mut problems = ProblemLog::default();
    let mut interval = Interval::new(CHECK_INTERVAL);
    move || {
        if interval.tick() {
            let pause = problems.check(&groups);
            interval = Interval::new(pause.clamp(CHECK_INTERVAL, MAX_CHECK_INTERVAL));
        }
        interval.time_left()
    }
}
