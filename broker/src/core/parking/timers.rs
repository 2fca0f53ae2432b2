//! Listing the messages that are pending. Browsing a parking topic would show settled ones too.

use serde::{Deserialize, Serialize};

use super::table::Kind;
use crate::core::Broker;
use crate::core::lookup::unless_gone;
use crate::error::Error;
use crate::gray::Mark;
use crate::model::property;
use crate::sys::blocking;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Timers {
    /// How many there are in all.
    pub pending: usize,
    /// The first [`Timers::MAX_LISTED`] to be due, in that order.
    pub timers: Vec<Timer>,
}

impl Timers {
    pub const MAX_LISTED: usize = 100;
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Timer {
    pub id: Option<String>,
    /// Where it is going.
    pub topic: String,
    pub mark: Option<Mark>,
    /// It is a transaction's half message, so what is due is a check-back and not its delivery.
    pub half: bool,
    pub due_in_millis: u64,
}

impl Broker {
    pub fn timers(&self) -> Result<Timers, Error> {
        let (pending, soonest) = {
            let parking = self.parking.lock();
            (parking.pending_count(), parking.soonest(Timers::MAX_LISTED))
        };
        let now = self.now().movable;
        let mut timers = Vec::new();
        for (position, parked) in soonest {
            let record = blocking(|| unless_gone(self.log.read_at(position)))?;
            timers.extend(record.map(|record| Timer {
                id: record.property(property::UNIQUE_KEY).map(str::to_owned),
                topic: record.property(property::REAL_TOPIC).unwrap_or_default().to_owned(),
                mark: Mark::read(record.properties()),
                half: parked.kind != Kind::Delayed,
                due_in_millis: parked.due.since(now).as_millis() as u64,
            }));
        }
        Ok(Timers { pending, timers })
    }
}
