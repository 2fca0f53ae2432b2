//! The accounts of a running server, which follow changes to their files.

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use graymq_remoting::signature::Credentials;

use super::acl::{self, Acl, AclError, Denial, Principal, Sources};
use crate::config::Settings;

/// How often the files are read. A change counts once two readings agree, so that a file which is
/// half written, and has not reached its `DENY` lines, never does.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Authenticator {
    acl: Arc<ArcSwap<Acl>>,
}

impl Authenticator {
    /// There is none while access control is off.
    pub fn new(settings: &Settings) -> Result<Option<Authenticator>, AclError> {
        if !acl::is_on(settings) {
            return Ok(None);
        }
        let sources = Sources::read(settings)?;
        let acl = Arc::new(ArcSwap::from_pointee(load(settings, &sources)?));
        if settings.acl_enable {
            tokio::spawn(watch(Arc::downgrade(&acl), Arc::new(settings.clone()), sources));
        }
        Ok(Some(Authenticator { acl }))
    }

    pub fn admins(&self) -> Vec<Credentials> {
        self.acl.load().admins()
    }

    /// Finds the sender of a request. `is_signed_by` checks the request's signature.
    pub fn authenticate(
        &self,
        from: IpAddr,
        access_key: Option<&str>,
        is_signed_by: impl FnOnce(&Credentials) -> bool,
    ) -> Result<Principal, Denial> {
        self.acl.load().authenticate(from, access_key, is_signed_by)
    }
}

fn load(settings: &Settings, sources: &Sources) -> Result<Acl, AclError> {
    let acl = Acl::new(settings, sources)?;
    acl.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    if let Some(path) = settings.acl_path.as_ref().filter(|_| settings.acl_enable) {
        tracing::info!("loaded the accounts in {}", path.display());
    }
    Ok(acl)
}

/// Follows changes to the files, as Apache's broker does, until the authenticator is dropped.
async fn watch(acl: Weak<ArcSwap<Acl>>, settings: Arc<Settings>, loaded: Sources) {
    let mut previous = Ok(loaded);
    let mut is_dealt_with = true;
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(acl) = acl.upgrade() else { return };
        let shared = Arc::clone(&settings);
        let read = move || Sources::read(&shared).map_err(|error| error.to_string());
        let Ok(reading) = tokio::task::spawn_blocking(read).await else { return };
        if reading != previous {
            previous = reading;
            is_dealt_with = false;
        } else if !std::mem::replace(&mut is_dealt_with, true) {
            match reading.and_then(|new| load(&settings, &new).map_err(|error| error.to_string())) {
                Ok(new) => acl.store(Arc::new(new)),
                Err(cause) => tracing::error!("the accounts stay as they were: {cause}"),
            }
        }
    }
}
