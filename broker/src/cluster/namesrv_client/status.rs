//! Whether the broker is registered with each of its name servers.

use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::command_channel::Commands;

/// How long a starting broker waits for its first name server, which may be starting too.
const START_TIMEOUT: Duration = Duration::from_secs(5);

/// The result of the latest attempt to register with one name server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum RegistrationStatus {
    NotTried,
    Registered(Commands),
    Failed(String),
}

impl RegistrationStatus {
    fn is_registered(&self) -> bool {
        matches!(self, RegistrationStatus::Registered(_))
    }
}

/// The status for each name server.
pub(super) struct Statuses(watch::Sender<Vec<RegistrationStatus>>);

impl Statuses {
    pub fn new(name_servers: usize) -> Statuses {
        Statuses(watch::Sender::new(vec![RegistrationStatus::NotTried; name_servers]))
    }

    /// Sets the status for the name server at `address`, and logs it if it has changed.
    pub fn set(&self, index: usize, address: &str, status: RegistrationStatus) {
        self.0.send_modify(|all| {
            match &status {
                unchanged if *unchanged == all[index] => {}
                RegistrationStatus::Failed(cause) => tracing::warn!(
                    "not registered with the name server at {address}, and will keep trying: {}",
                    cause.escape_debug()
                ),
                _ => tracing::info!("registered with the name server at {address}"),
            }
            all[index] = status;
        });
    }

    /// Waits until every name server has been tried and one has accepted the broker, or until the
    /// timeout. Returns whether one has accepted it.
    pub async fn wait_until_registered(&self) -> bool {
        let any_registered =
            |all: &[RegistrationStatus]| all.iter().any(RegistrationStatus::is_registered);
        let mut changes = self.0.subscribe();
        let ready = changes
            .wait_for(|all| any_registered(all) && !all.contains(&RegistrationStatus::NotTried));
        _ = tokio::time::timeout(START_TIMEOUT, ready).await;
        any_registered(&self.0.borrow())
    }

    /// Whether the broker is registered everywhere, and gets a policy from nowhere.
    pub fn all_only_route(&self) -> bool {
        self.0.borrow().iter().all(|status| {
            matches!(status, RegistrationStatus::Registered(Commands::NotSent | Commands::Refused))
        })
    }
}
