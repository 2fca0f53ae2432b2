//! Each lane's backlog, and its age.

use std::time::Duration;

use crate::core::Broker;
use crate::core::lookup::unless_gone;
use crate::error::Error;
use crate::group::Lag;
use crate::model::{GroupName, Timestamp};
use crate::sys::blocking;

impl Broker {
    /// What each lane of a group is owed on each topic, and how long the oldest of it has been
    /// stored. It takes time in proportion to the backlog.
    pub fn lags(&self, group: &GroupName) -> Result<Vec<(Lag, Duration)>, Error> {
        let Some(cell) = self.groups.get(group.as_str()) else { return Ok(Vec::new()) };
        let lags = blocking(|| self.inspect_group(&cell, |group, cx| group.lags(cx)))?;
        let with_age = |lag: Lag| {
            let oldest = lag
                .oldest
                .map(|position| unless_gone(self.log.read_at(position)))
                .transpose()?
                .flatten();
            let age = oldest.map(|record| self.now().wall.since(Timestamp(record.store_time())));
            Ok((lag, age.unwrap_or_default()))
        };
        lags.into_iter().map(with_age).collect()
    }
}
