//! The owner of a gateway's [`Decisions`]. A change is on disk before anybody sees it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::decisions::Decisions;
use super::{About, Error, Result};
use crate::model::foreign_names;
use crate::storage::{Change, Metadata, Table};
use crate::sys::blocking;

const KEY: &str = "gateway";

#[derive(Default, Serialize, Deserialize)]
struct Stored {
    /// The broker and the scope that the decisions are about.
    subject: String,
    decisions: Arc<Decisions>,
}

pub(super) struct Store {
    subject: String,
    /// Its lock lets one change happen at a time.
    metadata: Mutex<Arc<dyn Metadata>>,
    current: watch::Sender<Arc<Decisions>>,
}

impl Store {
    pub fn open(metadata: Arc<dyn Metadata>, about: &About) -> Result<Store> {
        let subject = format!("{} of {}", about.scope, about.broker);
        let stored: Stored = foreign_names::allow(|| metadata.load_state(KEY))?;
        if stored.subject != subject && *stored.decisions != Decisions::default() {
            return Err(Error::Conflict(format!(
                "the data folder has the lanes of {}, not of {subject}; choose another with --data",
                stored.subject
            )));
        }
        let current = watch::Sender::new(stored.decisions);
        Ok(Store { subject, metadata: Mutex::new(metadata), current })
    }

    pub fn current(&self) -> Arc<Decisions> {
        Arc::clone(&self.current.borrow())
    }

    pub fn subscribe(&self) -> watch::Receiver<Arc<Decisions>> {
        self.current.subscribe()
    }

    /// If `change` or the saving fails, nothing has changed.
    pub fn change(&self, change: impl FnOnce(&mut Decisions) -> Result<()>) -> Result<()> {
        blocking(|| {
            let metadata = self.metadata.lock();
            let old = self.current();
            let mut new = Decisions::clone(&old);
            change(&mut new)?;
            if new != *old {
                let stored = Stored { subject: self.subject.clone(), decisions: Arc::new(new) };
                metadata.write(&[Change::put(Table::State, KEY, &stored)])?;
                self.current.send_replace(stored.decisions);
            }
            Ok(())
        })
    }
}
