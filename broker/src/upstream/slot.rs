//! One of Apache's broker names. Its master and its replicas share it, and one of them serves.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Shared, UpstreamBroker, upkeep};
use crate::background::FailureLog;
use crate::error::Error;
use crate::groups;
use crate::route::Advertiser;
use crate::sys::blocking;

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);
/// How long a new client waits for a broker that is being opened. Clients wait as long for a reply.
const OPENING_WAIT: Duration = Duration::from_secs(3);

/// The server of a broker name that has the lowest id.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Server {
    pub id: i64,
    pub address: String,
}

pub(crate) struct Slot {
    pub name: String,
    /// It decides the gateway's ports for this broker, and never changes.
    pub number: u16,
    server: watch::Sender<Server>,
    open: watch::Sender<Result<Arc<UpstreamBroker>, String>>,
    /// The gateway's addresses for this broker, or why it has none.
    ports: Mutex<Result<Arc<Advertiser>, String>>,
}

impl Slot {
    pub(super) fn new(name: String, number: u16, server: Server) -> Slot {
        Slot {
            open: watch::Sender::new(Err(format!("the gateway is connecting to broker {name}"))),
            ports: Mutex::new(Err("they are being opened".to_owned())),
            server: watch::Sender::new(server),
            name,
            number,
        }
    }

    pub(super) fn set_server(&self, server: Server) {
        self.server.send_if_modified(|known| std::mem::replace(known, server.clone()) != server);
    }

    /// The id and the address of the server that the name server listed last.
    pub fn server(&self) -> (i64, String) {
        let Server { id, address } = self.server.borrow().clone();
        (id, address)
    }

    pub fn ports(&self) -> Result<Arc<Advertiser>, Error> {
        let cause = |cause| format!("the gateway has no ports for broker {}: {cause}", self.name);
        self.ports.lock().clone().map_err(|it| Error::Upstream(cause(it)))
    }

    pub fn set_ports(&self, ports: Result<Arc<Advertiser>, String>) {
        *self.ports.lock() = ports;
    }

    /// The broker, or why the gateway is not connected to it.
    pub fn broker(&self) -> Result<Arc<UpstreamBroker>, Error> {
        self.open.borrow().clone().map_err(Error::Upstream)
    }

    /// The same after a short wait, in case the gateway is just connecting.
    pub async fn broker_soon(&self) -> Result<Arc<UpstreamBroker>, Error> {
        _ = timeout(OPENING_WAIT, self.open.subscribe().wait_for(Result::is_ok)).await;
        self.broker()
    }

    /// Keeps the broker open until `stop` is cancelled, and then saves its groups.
    pub async fn keep_open(&self, shared: &Arc<Shared>, stop: CancellationToken) {
        let mut failures = FailureLog::new("open an upstream broker");
        let mut server = self.server.subscribe();
        while !stop.is_cancelled() {
            let address = server.borrow_and_update().address.clone();
            let opening = UpstreamBroker::open(shared, (&self.name, self.number), &address);
            let Some(opened) = stop.run_until_cancelled(opening).await else { return };
            let until = async {
                stop.run_until_cancelled(server.wait_for(|it| it.address != address)).await;
            };
            let outcome = match opened {
                Ok(broker) => self.serve(Arc::new(broker), until).await,
                Err(cause) => Err(cause),
            };
            if let Err(cause) = &outcome {
                _ = self.open.send_replace(Err(cause.to_string()));
            }
            failures.note(outcome);
            stop.run_until_cancelled(sleep(RECONNECT_PAUSE)).await;
        }
    }

    async fn serve(
        &self,
        broker: Arc<UpstreamBroker>,
        until: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let UpstreamBroker { shared, address, groups, client, closed, .. } = &*broker;
        let workers = groups::start_workers(groups, &shared.health)
            .map_err(|cause| Error::Upstream(format!("cannot start a thread: {cause}")))?;
        tracing::info!("broker {} is at {address}", self.name);
        _ = self.open.send_replace(Ok(Arc::clone(&broker)));
        tokio::select! {
            () = until => {}
            _ = client.connection.closed() => tracing::warn!("broker {} at {address} has closed the connection", self.name),
            () = shared.health.watch_future("upkeep", upkeep::run(&broker)) => {}
            () = keep_alive(&broker) => {}
        }
        _ = self
            .open
            .send_replace(Err(format!("broker {} at {address} is not connected", self.name)));
        closed.cancel();
        client.connection.close().await;
        blocking(|| drop(workers));
        let saved = groups.save();
        broker.store.close();
        saved
    }
}

/// Apache closes a connection that has been idle for two minutes.
async fn keep_alive(broker: &UpstreamBroker) {
    loop {
        sleep(Duration::from_secs(30)).await;
        _ = broker.client.ping().await;
    }
}
