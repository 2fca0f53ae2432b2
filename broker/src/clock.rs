//! The broker's clock. It gives the three times of [`Now`], and lets a test move one of them.

use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;

use crate::error::Error;
use crate::model::{Now, Timestamp};
use crate::storage::{Change, Metadata, MetadataError, Table};
use crate::sys;

const ADVANCED_KEY: &str = "clock_lead_millis";
const SKEW_KEY: &str = "clock_skew_millis";
/// A smaller change of the skew is not worth a write.
const SKEW_TOLERANCE_MILLIS: u64 = 1000;
const MAX_ADVANCE: Duration = Duration::from_hours(100 * 365 * 24);

/// Where the time comes from. Simulations have their own source.
pub(crate) trait TimeSource: Send + Sync {
    /// The system's clock, which an operator or NTP may set to any time.
    fn wall(&self) -> Timestamp;

    /// The time since some fixed point, which nobody can set.
    fn uptime(&self) -> Duration;
}

pub(crate) struct SystemTime;

impl TimeSource for SystemTime {
    fn wall(&self) -> Timestamp {
        Timestamp::by_system_clock()
    }

    fn uptime(&self) -> Duration {
        sys::uptime()
    }
}

pub(crate) struct Clock {
    source: Box<dyn TimeSource>,
    metadata: Arc<dyn Metadata>,
    /// The steady time at an uptime of zero.
    origin: Timestamp,
    /// How far movable time is ahead of steady time. Stored deadlines are in movable time, so this
    /// is stored too.
    advanced_millis: AtomicI64,
    /// The steady time at which movable time was stopped.
    frozen_at: OnceLock<Timestamp>,
    /// How far steady time was ahead of the wall clock when that was last stored. It is also held
    /// while the clock is advanced.
    stored_skew_millis: Mutex<i64>,
}

impl Clock {
    pub fn load(
        source: impl TimeSource + 'static,
        metadata: Arc<dyn Metadata>,
    ) -> Result<Clock, MetadataError> {
        let skew: i64 = metadata.load_state(SKEW_KEY)?;
        Ok(Clock {
            origin: Timestamp(source.wall().0.saturating_add(skew)) - source.uptime(),
            advanced_millis: AtomicI64::new(metadata.load_state(ADVANCED_KEY)?),
            frozen_at: OnceLock::new(),
            stored_skew_millis: Mutex::new(skew),
            source: Box::new(source),
            metadata,
        })
    }

    pub fn wall(&self) -> Timestamp {
        self.source.wall()
    }

    pub fn now(&self) -> Now {
        let steady = self.origin + self.source.uptime();
        let before_advances = self.frozen_at.get().copied().unwrap_or(steady);
        let movable = Timestamp(before_advances.0.saturating_add(self.advanced_millis()));
        Now { wall: self.wall(), steady, movable }
    }

    /// The sum of all advances.
    pub fn advanced_millis(&self) -> i64 {
        self.advanced_millis.load(Ordering::Relaxed)
    }

    /// How long it takes for the movable time `due` to come. A frozen clock never gets there.
    pub fn time_until(&self, due: Timestamp) -> Duration {
        let left = due.since(self.now().movable);
        if self.frozen_at.get().is_some() && !left.is_zero() { Duration::MAX } else { left }
    }

    /// From now on, movable time moves only when it is advanced.
    pub fn freeze(&self) {
        _ = self.frozen_at.set(self.now().steady);
    }

    pub fn advance(&self, by: Duration) -> Result<(), Error> {
        let _changing = self.stored_skew_millis.lock();
        let advanced = Timestamp(self.advanced_millis()) + by;
        if advanced.since(Timestamp(0)) > MAX_ADVANCE {
            return Err(Error::invalid("the clock cannot be moved more than 100 years in all"));
        }
        self.metadata.save(&[Change::put(Table::State, ADVANCED_KEY, &advanced)])?;
        self.advanced_millis.store(advanced.0, Ordering::Relaxed);
        Ok(())
    }

    /// Stores a jump of the wall clock, so that steady time goes on smoothly after a restart.
    pub fn save_skew(&self) -> Result<(), MetadataError> {
        let mut stored = self.stored_skew_millis.lock();
        let now = self.now();
        let skew = now.steady.0.saturating_sub(now.wall.0);
        if skew.abs_diff(*stored) > SKEW_TOLERANCE_MILLIS {
            self.metadata.save(&[Change::put(Table::State, SKEW_KEY, &skew)])?;
            *stored = skew;
        }
        Ok(())
    }
}

/// Time that passes only when a test says so.
#[cfg(test)]
#[derive(Clone)]
pub(crate) struct ManualTime(Arc<Mutex<(Timestamp, Duration)>>);

#[cfg(test)]
impl ManualTime {
    pub fn starting_at(wall: Timestamp) -> ManualTime {
        ManualTime(Arc::new(Mutex::new((wall, Duration::ZERO))))
    }

    pub fn pass(&self, time: Duration) {
        let (wall, uptime) = &mut *self.0.lock();
        *wall = *wall + time;
        *uptime += time;
    }

    pub fn set_wall(&self, wall: Timestamp) {
        self.0.lock().0 = wall;
    }
}

#[cfg(test)]
impl TimeSource for ManualTime {
    fn wall(&self) -> Timestamp {
        self.0.lock().0
    }

    fn uptime(&self) -> Duration {
        self.0.lock().1
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::metadata_in_memory;

    const START: Timestamp = Timestamp(1_700_000_000_000);
    const DAY: Duration = Duration::from_hours(24);
    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_jump_of_the_wall_clock_moves_no_deadline_even_across_a_restart() {
        for wrong in [START + DAY, START - DAY] {
            let time = ManualTime::starting_at(START);
            let metadata = metadata_in_memory();
            let clock = Clock::load(time.clone(), Arc::clone(&metadata)).unwrap();
            let due = clock.now().movable + 10 * SECOND;

            time.set_wall(wrong);
            time.pass(SECOND);
            assert_eq!(clock.now().wall, wrong + SECOND);
            assert_eq!(clock.time_until(due), 9 * SECOND);

            clock.save_skew().unwrap();
            time.pass(SECOND);
            let restarted = Clock::load(time.clone(), metadata).unwrap();
            assert_eq!(restarted.time_until(due), 8 * SECOND);
        }
    }
}
