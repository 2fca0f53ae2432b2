//! The gRPC ports, which serve the RocketMQ 5 SDKs as Apache's proxy does. [`dispatch`] is the
//! table of calls.

mod call;
mod check_backs;
mod client;
mod clients;
mod compression;
mod connection;
mod directory;
mod failure;
mod framing;
mod group_settings;
mod headers;
mod incoming;
mod memory;
mod message_types;
mod names;
mod outgoing;
mod recall;
mod receipts;
mod receive;
mod routes;
mod send;
mod system_properties;
mod telemetry;
mod transactions;
mod wire;

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use hyper::body::Incoming;
use tokio_rustls::TlsConnector;

use self::call::{Call, Handled};
use self::client::Client;
use self::clients::Clients;
use self::connection::{Connection, ConnectionError, ConnectionId};
pub(crate) use self::directory::Directory;
use self::failure::Failure;
use self::framing::{Requests, Response};
use self::memory::ConnectionMemory;
use super::once::LoggedOnce;
use super::protection::Stream;
use super::{Accepted, Protection};
use crate::core::{Broker, LongPollBudget};
use crate::model::{Lane, excerpt};

const SERVICE_PATH: &str = "/apache.rocketmq.v2.MessagingService/";
/// The largest request, other than a send.
const MAX_REQUEST_BYTES: usize = 1 << 20;
/// How often silent clients are looked for.
const EXPIRY_PERIOD: Duration = Duration::from_secs(1);

pub(crate) struct GrpcFront {
    broker: Arc<Broker>,
    protection: Arc<Protection>,
    directory: Directory,
    /// For connections to other brokers. They are plain TCP without it.
    connector: Option<TlsConnector>,
    clients: Clients,
    connections: AtomicU64,
    logged: LoggedOnce,
}

impl GrpcFront {
    pub fn new(
        broker: Arc<Broker>,
        protection: Arc<Protection>,
        directory: Directory,
        connector: Option<TlsConnector>,
    ) -> Arc<GrpcFront> {
        Arc::new(GrpcFront {
            broker,
            protection,
            directory,
            connector,
            clients: Clients::default(),
            connections: AtomicU64::new(0),
            logged: LoggedOnce::default(),
        })
    }

    /// Serves a connection to the gRPC port of `lane`.
    pub async fn serve(self: Arc<Self>, accepted: Accepted, lane: Lane) {
        let Accepted { stream, client, local, local_endpoint, stop } = accepted;
        let Some(stream) = self.protection.open(stream, client, local, &stop).await else { return };
        let connection = Arc::new(Connection {
            id: ConnectionId(self.connections.fetch_add(1, Ordering::Relaxed)),
            client,
            local_endpoint,
            lane,
            memory: ConnectionMemory::new(&self.protection.buffer_memory),
            long_polls: LongPollBudget::new(&self.protection.long_poll_memory),
            stop,
        });
        let _guard = ConnectionGuard { front: &self, id: connection.id };
        let handle = |request| handle(Arc::clone(&self), Arc::clone(&connection), request);
        let outcome = match stream {
            Stream::Plain(stream) => Box::pin(connection.run(stream, handle)).await,
            Stream::Tls(stream) => Box::pin(connection.run(stream, handle)).await,
        };
        match outcome {
            Err(ConnectionError::Http(error)) if is_not_http2(&error) => {
                let cause = "it does not speak gRPC; a remoting client needs the name server's port, and a client with TLS needs tls.server.mode on";
                self.protection.warn(client, local, cause);
            }
            Err(ConnectionError::Http(error)) => {
                tracing::debug!("the gRPC connection from {client} broke: {error}");
            }
            Err(error @ ConnectionError::Stalled) => self.protection.warn(client, local, error),
            Ok(()) => {}
        }
    }

    /// Closes the sessions of clients that have been silent for `channelExpiredTimeout`.
    pub async fn expire_clients(self: Arc<Self>) {
        loop {
            tokio::time::sleep(EXPIRY_PERIOD).await;
            let limit = self.broker.settings.get().channel_expired_timeout;
            self.close(self.clients.remove_silent(limit));
        }
    }

    fn close(&self, clients: impl IntoIterator<Item = Arc<Client>>) {
        clients.into_iter().for_each(|client| client.close(&self.broker));
    }

    fn warn(&self, from: IpAddr, cause: impl Display) {
        if self.logged.should_log(format_args!("{from} {cause}")) {
            tracing::warn!("refused a gRPC call from {from}: {cause}");
        }
    }
}

fn is_not_http2(error: &hyper::Error) -> bool {
    let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
    cause.is_some_and(|cause: &h2::Error| {
        cause.is_library() && cause.reason() == Some(h2::Reason::PROTOCOL_ERROR)
    })
}

/// However a connection ends, dropping this closes the clients that have no other.
struct ConnectionGuard<'a> {
    front: &'a GrpcFront,
    id: ConnectionId,
}

impl Drop for ConnectionGuard<'_> {
    fn drop(&mut self) {
        self.front.close(self.front.clients.disconnect(self.id));
    }
}

async fn handle(
    front: Arc<GrpcFront>,
    connection: Arc<Connection>,
    request: hyper::Request<Incoming>,
) -> Response {
    let memory = connection.memory.clone();
    dispatch(front, connection, request)
        .await
        .unwrap_or_else(|failure| framing::refusal(failure, &memory))
}

async fn dispatch(
    front: Arc<GrpcFront>,
    connection: Arc<Connection>,
    request: hyper::Request<Incoming>,
) -> Handled {
    let (head, body) = request.into_parts();
    let path = head.uri.path();
    let call = Call::new(front, connection, &head.headers);
    // Each handler is boxed, so that a call takes only the memory of its own.
    match path.strip_prefix(SERVICE_PATH).unwrap_or_default() {
        "QueryRoute" => Box::pin(unary(call?, body, routes::route)).await,
        "QueryAssignment" => Box::pin(unary(call?, body, routes::assignment)).await,

        "Telemetry" => Ok(telemetry::open(call, body)),
        "Heartbeat" => Box::pin(unary(call?, body, telemetry::heartbeat)).await,
        "NotifyClientTermination" => Box::pin(unary(call?, body, telemetry::terminate)).await,

        "SendMessage" => Box::pin(send::send(call?, body)).await,
        "RecallMessage" => Box::pin(recall::recall(call?, head.headers.clone(), body)).await,
        "EndTransaction" => Box::pin(unary(call?, body, transactions::end)).await,

        "ReceiveMessage" => Box::pin(receive::receive(call?, body)).await,
        "AckMessage" => Box::pin(unary(call?, body, receipts::acknowledge)).await,
        "ChangeInvisibleDuration" => {
            Box::pin(unary(call?, body, receipts::change_invisible_time)).await
        }
        "ForwardMessageToDeadLetterQueue" => Box::pin(unary(call?, body, receipts::give_up)).await,

        "SyncLiteSubscription" => Err(Failure::unsupported("lite topics")),
        _ => {
            let cause = format!("graymq does not support the call {}", excerpt(path));
            Ok(tonic::Status::unimplemented(cause).into_http())
        }
    }
}

/// Serves a call that has one request.
async fn unary<T: prost::Message + Default + 'static>(
    call: Call,
    body: Incoming,
    handler: impl AsyncFnOnce(&Call, T) -> Handled,
) -> Handled {
    let requests = Requests::new(body, MAX_REQUEST_BYTES, &call.connection.memory);
    let (request, _counted) = requests.only().await?;
    handler(&call, request).await
}
