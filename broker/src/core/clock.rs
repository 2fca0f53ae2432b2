//! The one clock that everything which waits reads, so that a test can move it forward.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use crate::core::Broker;
use crate::error::Error;
use crate::model::{Now, Timestamp};
use crate::storage::{Change, Metadata, MetadataError, Table};

const LEAD_KEY: &str = "clock_lead_millis";

pub(super) struct Clock {
    /// How far movable time is ahead of wall time. Deadlines are stored in movable time, so this
    /// is stored too.
    lead_millis: AtomicI64,
    /// The wall time from which movable time has moved only in jumps, if it has been frozen.
    frozen_at: OnceLock<Timestamp>,
}

impl Clock {
    pub fn load(metadata: &dyn Metadata) -> Result<Clock, MetadataError> {
        Ok(Clock {
            lead_millis: AtomicI64::new(metadata.load_state(LEAD_KEY)?),
            frozen_at: OnceLock::new(),
        })
    }

    pub fn now(&self) -> Now {
        let wall = Timestamp::by_system_clock();
        Now {
            wall,
            movable: Timestamp(
                self.frozen_at
                    .get()
                    .unwrap_or(&wall)
                    .0
                    .saturating_add(self.lead_millis.load(Ordering::Relaxed)),
            ),
        }
    }
}

impl Broker {
    /// From now on, nothing comes due unless the clock is advanced.
    pub fn freeze_clock(&self) {
        _ = self.clock.frozen_at.set(self.now().wall);
    }

    /// Brings every pending deadline `by` closer, and does what has then come due.
    pub fn advance_clock(&self, by: Duration) -> Result<(), Error> {
        const FURTHEST: Duration = Duration::from_hours(100 * 365 * 24);
        {
            let _changing = self.changing_policy.lock();
            let lead = Timestamp(self.clock.lead_millis.load(Ordering::Relaxed)) + by;
            if lead.since(Timestamp(0)) > FURTHEST {
                return Err(Error::invalid("the clock cannot be moved more than 100 years in all"));
            }
            self.metadata.save(&[Change::put(Table::State, LEAD_KEY, &lead)])?;
            self.clock.lead_millis.store(lead.0, Ordering::Relaxed);
        }
        crate::sys::blocking(|| {
            while self.do_what_is_due()? {}
            Ok(())
        })
    }
}
