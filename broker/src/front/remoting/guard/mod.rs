//! Access control on the remoting ports: every request passes here before its handler.

mod needs;

use std::net::IpAddr;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, ResponseCode};

use super::failure::Failure;
use crate::auth::acl::{self, Acl, AclError, Caller, Denial, Need, Sources};
use crate::config::Settings;
use crate::core::Broker;
use crate::front::once::LoggedOnce;

/// How often the files are read. A change counts once two readings agree, so that a file which is
/// half written, and has not reached its `DENY` lines, never does.
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Whose port a request came to.
#[derive(Clone, Copy)]
pub(super) enum Service<'a> {
    NameServer,
    Broker(&'a Broker),
}

pub(super) struct Guard {
    acl: Arc<ArcSwap<Acl>>,
    logged: LoggedOnce,
}

impl Guard {
    /// There is none while access control is off.
    pub fn new(settings: &Settings) -> Result<Option<Guard>, AclError> {
        if !acl::is_on(settings) {
            return Ok(None);
        }
        let sources = Sources::read(settings)?;
        let acl = Arc::new(ArcSwap::from_pointee(load(settings, &sources)?));
        if settings.acl_enable {
            tokio::spawn(watch(Arc::downgrade(&acl), Arc::new(settings.clone()), sources));
        }
        Ok(Some(Guard { acl, logged: LoggedOnce::default() }))
    }

    pub fn admins(&self) -> Vec<Credentials> {
        self.acl.load().admins()
    }

    pub fn check(
        &self,
        service: Service<'_>,
        request: &Command<'_>,
        from: IpAddr,
    ) -> Result<(), Failure> {
        if matches!(service, Service::NameServer) && needs::is_public(request.code()) {
            return Ok(());
        }
        let refuse = |denial: Denial| {
            // Clients often swallow a refused heartbeat or pull, so the log tells of it too.
            if self.logged.should_log(format_args!("{from} {denial}")) {
                tracing::warn!("refused request {} from {from}: {denial}", request.code());
            }
            Failure::new(ResponseCode::NO_PERMISSION, denial)
        };
        let acl = self.acl.load();
        let Caller::Limited(account) = acl.identify(request, from).map_err(refuse)? else {
            return Ok(());
        };
        let require = |need: Need<'_>| account.check(need).map_err(refuse);
        match service {
            Service::NameServer => require(Need::Admin),
            Service::Broker(broker) => needs::check(broker, request, &require),
        }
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

/// Follows changes to the files, as Apache's broker does, until the guard is dropped.
async fn watch(acl: Weak<ArcSwap<Acl>>, settings: Arc<Settings>, loaded: Sources) {
    let (mut previous, mut is_dealt_with) = (Ok(loaded), true);
    loop {
        tokio::time::sleep(WATCH_INTERVAL).await;
        let Some(acl) = acl.upgrade() else { return };
        let shared = Arc::clone(&settings);
        let read = move || Sources::read(&shared).map_err(|error| error.to_string());
        let Ok(reading) = tokio::task::spawn_blocking(read).await else { return };
        if reading != previous {
            (previous, is_dealt_with) = (reading, false);
        } else if !std::mem::replace(&mut is_dealt_with, true) {
            match reading.and_then(|new| load(&settings, &new).map_err(|error| error.to_string())) {
                Ok(new) => acl.store(Arc::new(new)),
                Err(cause) => tracing::error!("the accounts stay as they were: {cause}"),
            }
        }
    }
}
