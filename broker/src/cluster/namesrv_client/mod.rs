//! A broker's connections to name servers in other processes, graymq's or Apache's.
//!
//! Each name server has a task that keeps one connection open and the broker registered over it,
//! so that none waits for another. The broker's routes last exactly as long as that connection.

mod backlog;
mod lookup;
mod session;

use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::signature::Credentials;
use tokio::sync::watch;
use tokio_rustls::TlsConnector;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::backlog::Backlog;
use self::lookup::Connections;
use super::CommandHandler;
use crate::model::TopicName;
use crate::namesrv::BrokerIdentity;
use crate::route::{Advertiser, QueuesByBroker, RouteSink, TopicQueues};
use crate::sys::blocking;

/// How long a starting broker waits for its first name server, which may be starting too.
const START_PATIENCE: Duration = Duration::from_secs(5);

/// How the latest attempt to register with one name server ended.
#[derive(Clone, Debug, PartialEq, Eq)]
enum RegistrationStatus {
    Untried,
    /// `governs` says whether the broker takes its policy from there.
    Registered {
        governs: bool,
    },
    Failed(String),
}

impl RegistrationStatus {
    fn is_registered(&self) -> bool {
        matches!(self, RegistrationStatus::Registered { .. })
    }
}

/// How a broker protects its connections to name servers.
pub(crate) struct ClientSecurity {
    /// `None` if the connections are plain TCP.
    pub tls: Option<TlsConnector>,
    /// Returns the keys of the admin accounts. They can change while the broker runs.
    pub admin_accounts: Box<dyn Fn() -> Vec<Credentials> + Send + Sync>,
    /// The keys that are derived from the HTTP token.
    pub token: Option<Credentials>,
}

pub(crate) struct NamesrvClient {
    broker: BrokerIdentity,
    advertiser: Arc<Advertiser>,
    /// The address that the broker listens on.
    host: IpAddr,
    /// The name servers. The next three fields have an entry for each, in the same order.
    addresses: Vec<String>,
    backlog: Backlog,
    connections: Connections,
    statuses: watch::Sender<Vec<RegistrationStatus>>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl NamesrvClient {
    pub fn new(
        broker: BrokerIdentity,
        advertiser: Arc<Advertiser>,
        host: IpAddr,
        mut addresses: Vec<String>,
    ) -> Arc<NamesrvClient> {
        addresses.sort();
        addresses.dedup();
        Arc::new(NamesrvClient {
            broker,
            advertiser,
            host,
            backlog: Backlog::new(addresses.len()),
            connections: Connections::new(addresses.len()),
            statuses: watch::Sender::new(vec![RegistrationStatus::Untried; addresses.len()]),
            addresses,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        })
    }

    /// Where the broker publishes its topics.
    pub fn sink(self: &Arc<Self>) -> Arc<dyn RouteSink> {
        self.clone()
    }

    /// Begins to register. The broker's ports must be open, as clients follow at once.
    pub fn start(self: &Arc<Self>, handler: CommandHandler, security: ClientSecurity) {
        let security = Arc::new(security);
        let handler = Arc::new(handler);
        for index in 0..self.addresses.len() {
            self.tasks.spawn(session::keep_registered(
                Arc::clone(self),
                Arc::clone(&handler),
                Arc::clone(&security),
                index,
            ));
        }
    }

    /// Waits until each name server has been tried and one has the broker's routes, or warns that
    /// none has.
    pub async fn registered(&self) {
        let mut statuses = self.statuses.subscribe();
        let settled = statuses.wait_for(|all| {
            all.iter().any(RegistrationStatus::is_registered)
                && !all.contains(&RegistrationStatus::Untried)
        });
        _ = tokio::time::timeout(START_PATIENCE, settled).await;
        if !self.statuses.borrow().iter().any(RegistrationStatus::is_registered) {
            tracing::warn!(
                "no name server has taken this broker's routes, so clients cannot find it yet; it keeps trying {}",
                self.addresses.join(" and ")
            );
        }
    }

    /// Unregisters from every name server that answers.
    pub async fn stop(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    /// Whether every name server has shown that it gives this broker no policy.
    fn is_ungoverned(&self) -> bool {
        self.statuses
            .borrow()
            .iter()
            .all(|known| *known == RegistrationStatus::Registered { governs: false })
    }

    /// Logs a status when it is news.
    fn report(&self, index: usize, status: RegistrationStatus) {
        let address = &self.addresses[index];
        self.statuses.send_modify(|all| {
            match &status {
                same if *same == all[index] => {}
                RegistrationStatus::Failed(cause) => tracing::warn!(
                    "not registered with the name server at {address}, and will keep trying: {}",
                    cause.escape_debug()
                ),
                _ => tracing::info!("registered with the name server at {address}"),
            }
            all[index] = status;
        });
    }
}

impl RouteSink for NamesrvClient {
    fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        self.backlog.publish(topics);
    }

    /// Each session's renewals list every topic anyway.
    fn restore(&self, _: &[(TopicName, TopicQueues)]) {}

    fn withdraw(&self, topic: &TopicName) {
        self.backlog.withdraw(topic);
    }

    fn wait_until_published(&self) {
        blocking(|| self.backlog.wait_until_acknowledged());
    }

    fn find_queues(
        &self,
        topic: &TopicName,
    ) -> Pin<Box<dyn Future<Output = QueuesByBroker> + Send>> {
        Box::pin(self.connections.holders(topic.clone()))
    }
}
