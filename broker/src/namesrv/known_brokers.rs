//! The names of the graymq brokers that have ever registered, until an operator forgets them.
//!
//! A broker that is down has no routes, but it still has messages. Admin commands use this list to
//! notice that such a broker is missing.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use super::routes::MAX_BROKERS;
use crate::error::Error;
use crate::storage::{Change, Metadata, Table};

const KEY: &str = "brokers";

pub(crate) struct KnownBrokers {
    metadata: Arc<dyn Metadata>,
    names: Mutex<BTreeSet<String>>,
}

impl KnownBrokers {
    pub(super) fn load(metadata: Arc<dyn Metadata>) -> Result<KnownBrokers, Error> {
        Ok(KnownBrokers { names: Mutex::new(metadata.load_state(KEY)?), metadata })
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.names.lock().clone()
    }

    pub fn add(&self, name: &str) -> Result<(), Error> {
        self.change(|names| names.insert(name.to_owned()))?;
        Ok(())
    }

    /// Returns whether the name was known.
    pub fn remove(&self, name: &str) -> Result<bool, Error> {
        self.change(|names| names.remove(name))
    }

    /// Stores the names if `change` returns that it has changed them.
    fn change(&self, change: impl FnOnce(&mut BTreeSet<String>) -> bool) -> Result<bool, Error> {
        let mut names = self.names.lock();
        let mut new = names.clone();
        let changed = change(&mut new);
        if changed {
            Error::check_limit("brokers, with those that are down", new.len(), MAX_BROKERS)?;
            self.metadata.save(&[Change::put(Table::State, KEY, &new)])?;
            *names = new;
        }
        Ok(changed)
    }
}
