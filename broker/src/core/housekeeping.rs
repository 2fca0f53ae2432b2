//! The one thread that does what nobody asks for: it delivers what has come due, lets time pass in
//! the groups, saves offsets, applies retention and logs the doctor's findings.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use graymq_commitlog::Retention;
use parking_lot::{Condvar, Mutex};

use crate::core::Broker;
use crate::error::Error;
use crate::group::{Finding, FindingKind};
use crate::model::{ClientId, GroupName, Lane, TopicName};

/// How late a grace period or a lane change may end.
const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Default, PartialEq)]
enum Signal {
    #[default]
    Quiet,
    Ringing,
    Stop,
}

/// Wakes the housekeeper for a delay that is due before its next tick.
#[derive(Default)]
pub(super) struct Alarm {
    signal: Mutex<Signal>,
    changed: Condvar,
}

impl Alarm {
    pub fn ring(&self) {
        self.raise(Signal::Ringing);
    }

    fn raise(&self, raised: Signal) {
        let mut signal = self.signal.lock();
        if *signal != Signal::Stop {
            *signal = raised;
            self.changed.notify_one();
        }
    }

    /// Sleeps for at most `timeout`, and tells whether to go on working.
    fn sleep(&self, timeout: Duration) -> bool {
        let mut signal = self.signal.lock();
        self.changed.wait_while_for(&mut signal, |signal| *signal == Signal::Quiet, timeout);
        let going_on = *signal != Signal::Stop;
        if going_on {
            *signal = Signal::Quiet;
        }
        going_on
    }
}

/// Something that is done again and again, and whose failure is logged when it starts.
struct Duty {
    what: &'static str,
    every: Duration,
    last_done: Instant,
    failing: bool,
}

impl Duty {
    fn new(what: &'static str, every: Duration) -> Duty {
        Duty { what, every, last_done: Instant::now(), failing: false }
    }

    fn time_left(&self) -> Duration {
        self.every.saturating_sub(self.last_done.elapsed())
    }

    /// Does `work` if it is time to.
    fn attend<T>(&mut self, work: impl FnOnce() -> Result<T, Error>) -> Option<T> {
        if !self.time_left().is_zero() {
            return None;
        }
        let outcome = work();
        if let (Err(error), false) = (&outcome, self.failing) {
            tracing::error!("cannot {}, and will keep trying: {error}", self.what);
        }
        (self.last_done, self.failing) = (Instant::now(), outcome.is_err());
        outcome.ok()
    }
}

/// What makes a finding the same one again, though its numbers change.
type FindingKey = (FindingKind, GroupName, Lane, Option<TopicName>, Vec<ClientId>);

/// Runs until it is stopped, which also saves everything.
pub(crate) struct Housekeeper {
    broker: Arc<Broker>,
    thread: JoinHandle<()>,
}

impl Housekeeper {
    pub fn start(broker: &Arc<Broker>) -> std::io::Result<Housekeeper> {
        let housed = Arc::clone(broker);
        let thread = std::thread::Builder::new()
            .name("housekeeper".to_owned())
            .spawn(move || housed.keep_house())?;
        Ok(Housekeeper { broker: Arc::clone(broker), thread })
    }

    pub fn stop(self) -> Result<(), Error> {
        self.broker.alarm.raise(Signal::Stop);
        if let Err(panic) = self.thread.join() {
            std::panic::resume_unwind(panic);
        }
        self.broker.log.flush()?;
        self.broker.save_groups()?;
        self.broker.checkpoint_parked()
    }
}

impl Broker {
    fn keep_house(&self) {
        let mut deliver = Duty::new("deliver delayed messages", Duration::ZERO);
        let mut tick = Duty::new("merge an ended lane or retry a pop", TICK);
        let mut save = Duty::new("save offsets", Duration::from_millis(200));
        let mut checkpoint = Duty::new("save the pending delays", Duration::from_secs(1));
        let mut doctor = Duty::new("check the groups", Duration::from_secs(1));
        let mut sample = Duty::new("sample the traffic", Duration::from_secs(1));
        let mut tidy = Duty::new("apply retention", Duration::from_secs(10));
        let mut logged = HashSet::new();
        let mut pause = Duration::ZERO;
        while self.alarm.sleep(pause) {
            let more_parked = deliver.attend(|| self.attend_to_parked());
            let more_merging = tick.attend(|| self.tick_groups());
            save.attend(|| self.save_groups());
            checkpoint.attend(|| self.checkpoint_parked());
            doctor.attend(|| self.log_new_findings(&mut logged));
            sample.attend(|| {
                self.sample_traffic();
                Ok(())
            });
            tidy.attend(|| self.tidy());

            // While deliveries fail, as on a full disk, what is overdue must not make this spin.
            let next_due = more_parked.and(self.parking.lock().next_due());
            pause = next_due.map_or(TICK, |due| due.since(self.now().movable).min(TICK));
            tick.every = if more_merging == Some(true) { Duration::ZERO } else { TICK };
            pause = pause.min(tick.time_left());
        }
    }

    /// Does a part of what is due, and tells whether there is more.
    pub(super) fn do_what_is_due(&self) -> Result<bool, Error> {
        Ok(self.attend_to_parked()? | self.tick_groups()?)
    }

    /// Lets time pass in every group, and tells whether a merge or a retry has more to do.
    fn tick_groups(&self) -> Result<bool, Error> {
        let tick = |cell: &Arc<_>| {
            let (merges, overdue) = self.with_group(cell, |group, cx| {
                group.tick(cx);
                Ok((group.merges(cx), group.overdue(cx)))
            })?;
            let retried = self.retry_overdue(cell, &overdue);
            Ok(self.merge(cell, &merges)? | retried?)
        };
        // One group's failure must not stop time for the others.
        let outcomes: Vec<Result<bool, Error>> = self.groups.all().iter().map(tick).collect();
        outcomes.into_iter().try_fold(false, |more, outcome| Ok(outcome? || more))
    }

    fn log_new_findings(&self, logged: &mut HashSet<FindingKey>) -> Result<(), Error> {
        let mut present = HashSet::new();
        for Finding { kind, group, lane, clients, topic, problem, advice } in self.diagnose()? {
            let key = (kind, group, lane, topic, clients);
            if !logged.contains(&key) {
                tracing::warn!("group {}, lane {}: {problem}; {advice}", key.1, key.2);
            }
            present.insert(key);
        }
        *logged = present;
        Ok(())
    }

    pub(super) fn tidy(&self) -> Result<(), Error> {
        self.groups.all().iter().for_each(|cell| self.tell_group(cell, |group, cx| group.tidy(cx)));
        self.restore_routes();
        self.apply_retention()
    }

    /// Drops the messages that are too old, or too many.
    pub fn apply_retention(&self) -> Result<(), Error> {
        let settings = self.settings();
        let stored_before = (self.now().wall - settings.file_reserved_time).0;
        let retention = Retention {
            stored_before,
            max_bytes: settings.max_store_bytes,
            keep_from: Some(self.oldest_parked()),
        };
        crate::sys::blocking(|| self.log.expire(&retention))?;
        Ok(())
    }
}
