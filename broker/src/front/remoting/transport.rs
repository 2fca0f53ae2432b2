//! Running one remoting connection: its TLS, who has signed each request, and logging why it was
//! refused or closed when that helps an operator.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use graymq_remoting::Command;
use graymq_remoting::connection::{Config, Connection, ConnectionError, MemoryBudget, Responder};
use graymq_remoting::frame::FrameError;
use graymq_remoting::signature::{ACCESS_KEY, Credentials};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

use super::answer::{Answer, Handled};
use super::failure::Failure;
use crate::auth::Authenticator;
use crate::auth::acl::{AclError, Principal};
use crate::auth::tls::{self, Tls, TlsError};
use crate::config::Settings;
use crate::front::Accepted;
use crate::front::once::LoggedOnce;

/// Why the ports cannot be protected as the settings ask.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SecurityError {
    #[error(transparent)]
    Acl(#[from] AclError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

/// What all the remoting ports of a process share, so that none can be less protected than another.
pub(crate) struct Transport {
    authenticator: Option<Authenticator>,
    tls: Option<Tls>,
    /// For a broker's connections to its name servers.
    pub connector: Option<TlsConnector>,
    /// For requests that are being read and replies that are not sent yet.
    buffer_memory: MemoryBudget,
    /// The rest of `maxConnectionMemoryBytes`. Held pulls have a part of their own, because they
    /// rightly make no progress, and must not leave large requests without room.
    pub(super) long_poll_bytes: usize,
    logged: LoggedOnce,
}

impl Transport {
    pub fn new(settings: &Settings) -> Result<Arc<Transport>, SecurityError> {
        let tls = Tls::new(settings)?;
        let authenticator = Authenticator::new(settings)?;
        let connector = tls::connector(settings)?;
        let long_poll_bytes = settings.max_connection_memory_bytes / 4;
        let buffer_memory =
            MemoryBudget::new(settings.max_connection_memory_bytes - long_poll_bytes);
        Ok(Arc::new(Transport {
            authenticator,
            tls,
            connector,
            buffer_memory,
            long_poll_bytes,
            logged: LoggedOnce::default(),
        }))
    }

    pub(super) fn new_connection(&self) -> Connection {
        Connection::with_budget(Config::default(), self.buffer_memory.clone())
    }

    /// The keys of the admin accounts, as they are now.
    pub fn admins(&self) -> Vec<Credentials> {
        self.authenticator.as_ref().map(Authenticator::admins).unwrap_or_default()
    }

    /// Whom a request comes from.
    #[inline]
    pub(super) fn authenticate(
        &self,
        request: &Command<'_>,
        from: IpAddr,
    ) -> Result<Principal, Failure> {
        let Some(authenticator) = &self.authenticator else { return Ok(Principal::Unrestricted) };
        let access_key = request.fields.get(ACCESS_KEY);
        authenticator
            .authenticate(from, access_key, |keys| keys.have_signed(request))
            .map_err(Failure::Denied)
    }

    /// Calls `handle` for each request, until the connection ends.
    pub(super) async fn run(
        &self,
        connection: Connection,
        Accepted { stream, client, local, stop, .. }: Accepted,
        mut handle: impl FnMut(&Command<'_>, &mut Answer<'_>) -> Handled,
    ) {
        let handler = |request: &Command<'_>, responder: Responder<'_>| {
            Answer::give(responder, |answer| {
                let handled = handle(request, answer);
                // Clients often hide a refused heartbeat or pull, so the log tells of it too.
                if let Err(Failure::Denied(denial)) = &handled
                    && self.logged.should_log(format_args!("{} {denial}", client.ip()))
                {
                    tracing::warn!(
                        "refused request {} from {}: {denial}",
                        request.code(),
                        client.ip()
                    );
                }
                handled
            });
        };
        let Some(Ok(first)) = stop.run_until_cancelled(first_byte(&stream)).await else { return };
        let outcome = match &self.tls {
            // Boxed, so that plain connections do not carry the room for TLS.
            Some(tls) if first == tls::HANDSHAKE => {
                Box::pin(async {
                    match stop.run_until_cancelled(tls.accept(stream)).await? {
                        Ok(stream) => return Some(connection.serve(stream, stop, handler).await),
                        Err(error) => {
                            self.warn(
                                client,
                                local,
                                format_args!("the TLS handshake failed: {error}"),
                            );
                        }
                    }
                    None
                })
                .await
            }
            Some(tls) if tls.is_enforced => {
                let cause =
                    "it is not TLS, and tls.server.mode is enforcing; turn on the client's useTLS";
                return self.warn(client, local, cause);
            }
            _ => Some(connection.serve(stream, stop, handler).await),
        };
        match outcome {
            Some(Err(ConnectionError::Frame(error))) => {
                self.warn(client, local, format_args!("{error}{}", advice(&error)));
            }
            Some(Err(error @ ConnectionError::MemoryShort)) => {
                self.warn(
                    client,
                    local,
                    format_args!("{error}; the limit is maxConnectionMemoryBytes"),
                );
            }
            Some(Err(error)) => tracing::debug!("the connection from {client} broke: {error}"),
            Some(Ok(_)) | None => {}
        }
    }

    fn warn(&self, client: SocketAddr, local: SocketAddr, cause: impl Display) {
        if self.logged.should_log(format_args!("{} {cause}", client.ip())) {
            tracing::warn!("closed the connection from {client} to port {}: {cause}", local.port());
        }
    }
}

/// Looks at the first byte without taking it, and waits for it as long as for any other.
async fn first_byte(stream: &TcpStream) -> io::Result<u8> {
    let mut first = [0];
    let timeout = Config::default().idle_timeout.unwrap_or(std::time::Duration::MAX);
    match tokio::time::timeout(timeout, stream.peek(&mut first)).await?? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(first[0]),
    }
}

fn advice(error: &FrameError) -> &'static str {
    match error {
        FrameError::Http2 => {
            "; graymq has no gRPC proxy, so use a remoting client such as rocketmq-client, or put Apache's proxy in front"
        }
        FrameError::Http => "; the console and the API are on the HTTP port",
        FrameError::Tls => "; tls.server.mode is disabled",
        _ => "",
    }
}
