//! Changing the settings of a running broker.

use crate::config::Applied;
use crate::core::Broker;
use crate::error::Error;
use crate::sys::blocking;

/// Makes all of `changes` or none. They last until the broker stops.
pub(crate) fn update<'a>(
    broker: &Broker,
    changes: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Result<Vec<Applied>, Error> {
    blocking(|| {
        broker.settings.update(changes, |settings| {
            broker.advertiser.apply_settings(settings);
            broker.topics.apply_settings()
        })
    })
}
