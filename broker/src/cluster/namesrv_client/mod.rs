//! A broker's client for name servers in other processes, graymq's or Apache's.
//!
//! Each name server has its own task and connection, so a slow one does not delay the others. A
//! name server keeps the broker's routes for as long as that connection is open.

mod lookup;
mod session;
mod status;
mod topics;

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::lookup::Connections;
pub(crate) use self::lookup::find_grpc_brokers;
pub(crate) use self::session::ClientSecurity;
use self::session::{Registrar, Shared};
use self::status::Statuses;
use self::topics::PublishedTopics;
use super::command_channel::CommandHandler;
use crate::background::Health;
use crate::model::TopicName;
use crate::namesrv::BrokerIdentity;
use crate::route::{Advertiser, GrpcRoute, QueuesByBroker, RouteSink, TopicQueues};
use crate::sys::blocking;

pub(crate) struct NamesrvClient {
    shared: Arc<Shared>,
}

impl NamesrvClient {
    /// `host` is the address that the broker listens on, and `addresses` are the name servers.
    pub fn new(
        broker: BrokerIdentity,
        advertiser: Arc<Advertiser>,
        host: IpAddr,
        mut addresses: Vec<String>,
    ) -> Arc<NamesrvClient> {
        addresses.sort();
        addresses.dedup();
        let shared = Shared {
            broker,
            advertiser,
            host,
            topics: PublishedTopics::new(addresses.len()),
            connections: Connections::new(addresses.len()),
            statuses: Statuses::new(addresses.len()),
            addresses,
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
        };
        Arc::new(NamesrvClient { shared: Arc::new(shared) })
    }

    /// Where the broker publishes its topics.
    pub fn sink(self: &Arc<Self>) -> Arc<dyn RouteSink> {
        self.clone()
    }

    /// Starts to register. The broker's ports must be open, because clients can connect at once.
    pub fn start(&self, handler: CommandHandler, security: ClientSecurity, health: &Health) {
        let handler = Arc::new(handler);
        let security = Arc::new(security);
        for index in 0..self.shared.addresses.len() {
            let registrar = Registrar {
                shared: Arc::clone(&self.shared),
                handler: Arc::clone(&handler),
                security: Arc::clone(&security),
                index,
            };
            self.shared
                .tasks
                .spawn(health.watch_future("registration", registrar.keep_registered()));
        }
    }

    /// Waits until a name server has the broker's routes, or warns that none has.
    pub async fn registered(&self) {
        if !self.shared.statuses.wait_until_registered().await {
            tracing::warn!(
                "no name server has taken this broker's routes, so clients cannot find it yet; it keeps trying {}",
                self.shared.addresses.join(" and ")
            );
        }
    }

    /// Which brokers have `topic`, and where they serve gRPC. `None` if no name server answers.
    pub async fn find_grpc_route(&self, topic: &TopicName) -> Option<GrpcRoute> {
        self.shared.connections.find_grpc_route(topic).await
    }

    /// Unregisters from every name server that answers.
    pub async fn stop(&self) {
        self.shared.stop.cancel();
        self.shared.tasks.close();
        self.shared.tasks.wait().await;
    }
}

impl RouteSink for NamesrvClient {
    fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        self.shared.topics.publish(topics);
    }

    /// There is nothing to do, because every periodic registration lists all topics.
    fn restore(&self, _: &[(TopicName, TopicQueues)]) {}

    fn withdraw(&self, topic: &TopicName) {
        self.shared.topics.withdraw(topic);
    }

    fn wait_until_published(&self) {
        blocking(|| self.shared.topics.wait_until_acknowledged());
    }

    fn find_queues(&self, topic: &TopicName) -> BoxFuture<'static, QueuesByBroker> {
        Box::pin(self.shared.connections.find_queues(topic.clone()))
    }
}
