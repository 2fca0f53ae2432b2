//! The settings of a running broker. Reading them takes no lock.

use std::sync::Arc;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;

use crate::config::{Applied, Settings};
use crate::error::Error;
use crate::filter::Filter;
use crate::model::Lane;

pub(crate) struct LiveSettings {
    current: ArcSwap<Settings>,
    /// Held during a change, so that two changes do not undo each other.
    changing: Mutex<()>,
}

impl LiveSettings {
    pub fn new(settings: Settings) -> LiveSettings {
        LiveSettings { current: ArcSwap::from_pointee(settings), changing: Mutex::default() }
    }

    pub fn get(&self) -> Guard<Arc<Settings>> {
        self.current.load()
    }

    /// Makes all of `changes` or none. `follow` is called with the result before the next change.
    pub fn update<'a>(
        &self,
        changes: impl IntoIterator<Item = (&'a str, &'a str)>,
        follow: impl FnOnce(&Settings) -> Result<(), Error>,
    ) -> Result<Vec<Applied>, Error> {
        let _changing = self.changing.lock();
        let mut settings = Settings::clone(&self.get());
        let applied = changes.into_iter().map(|(key, value)| settings.update(key, value));
        let applied = applied.collect::<Result<_, _>>().map_err(Error::invalid)?;
        self.current.store(Arc::new(settings));
        follow(&self.get())?;
        Ok(applied)
    }

    /// Reads a subscription's expression, if the settings allow its type.
    pub fn parse_filter(&self, expression_type: &str, expression: &str) -> Result<Filter, Error> {
        let filter = Filter::parse(expression_type, expression)?;
        if filter.needs_properties() && !self.get().enable_property_filter {
            return Err(Error::SqlDisabled);
        }
        Ok(filter)
    }

    /// The lane that a `grayFlag` names, unless lanes are off.
    pub fn parse_gray_flag(&self, value: Option<&str>) -> Result<Option<Lane>, Error> {
        match value {
            Some(value) if self.get().gray_enable => Ok(Some(Lane::from_gray_flag(value)?)),
            _ => Ok(None),
        }
    }
}
