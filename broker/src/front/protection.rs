//! What the remoting and gRPC ports of a process share, so that none can be less protected than
//! another: TLS, the accounts and the memory for connections.

use std::fmt::Display;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use graymq_remoting::connection::MemoryBudget;
use graymq_remoting::signature::Credentials;
use tokio::net::TcpStream;
use tokio_rustls::server::TlsStream;
use tokio_util::sync::CancellationToken;

use super::once::LoggedOnce;
use crate::auth::Authenticator;
use crate::auth::acl::{AclError, Denial, Principal};
use crate::auth::tls::{self, Tls, TlsError};
use crate::config::Settings;
use crate::core::LongPollMemory;

/// How long a new connection may stay silent.
const FIRST_BYTE_TIMEOUT: Duration = Duration::from_secs(120);

/// Why the ports cannot be protected as the settings ask.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SecurityError {
    #[error(transparent)]
    Acl(#[from] AclError),
    #[error(transparent)]
    Tls(#[from] TlsError),
}

pub(super) enum Stream {
    Plain(TcpStream),
    Tls(Box<TlsStream<TcpStream>>),
}

pub(crate) struct Protection {
    authenticator: Option<Authenticator>,
    tls: Option<Tls>,
    /// For requests that are being read and replies that are not sent yet.
    pub(super) buffer_memory: MemoryBudget,
    /// The rest of `maxConnectionMemoryBytes`. Held pulls have a part of their own, because they
    /// rightly make no progress, and must not leave large requests without room.
    pub(super) long_poll_memory: Arc<LongPollMemory>,
    logged: LoggedOnce,
}

impl Protection {
    pub fn new(settings: &Settings) -> Result<Protection, SecurityError> {
        let long_poll_bytes = settings.max_connection_memory_bytes / 4;
        Ok(Protection {
            tls: Tls::new(settings)?,
            authenticator: Authenticator::new(settings)?,
            buffer_memory: MemoryBudget::new(
                settings.max_connection_memory_bytes - long_poll_bytes,
            ),
            long_poll_memory: LongPollMemory::new(long_poll_bytes),
            logged: LoggedOnce::default(),
        })
    }

    pub(super) fn has_accounts(&self) -> bool {
        self.authenticator.is_some()
    }

    /// The keys of the admin accounts, as they are now.
    pub fn admins(&self) -> Vec<Credentials> {
        self.authenticator.as_ref().map(Authenticator::admins).unwrap_or_default()
    }

    /// Whom a request comes from. `is_signed_by` checks the request's signature.
    #[inline]
    pub(super) fn authenticate<'a>(
        &self,
        from: IpAddr,
        access_key: impl FnOnce() -> Option<&'a str>,
        is_signed_by: impl FnOnce(&Credentials) -> bool,
    ) -> Result<Principal, Denial> {
        match &self.authenticator {
            Some(authenticator) => authenticator.authenticate(from, access_key(), is_signed_by),
            None => Ok(Principal::Unrestricted),
        }
    }

    /// Tells TLS from plain text by the first byte, and makes the handshake. There is no stream if
    /// the connection is refused or has ended.
    pub(super) async fn open(
        &self,
        stream: TcpStream,
        client: SocketAddr,
        local: SocketAddr,
        stop: &CancellationToken,
    ) -> Option<Stream> {
        let first = stop.run_until_cancelled(first_byte(&stream)).await?.ok()?;
        let cause = match &self.tls {
            // Boxed, so that plain connections do not carry the room for TLS.
            Some(tls) if first == tls::HANDSHAKE => {
                match Box::pin(stop.run_until_cancelled(tls.accept(stream))).await? {
                    Ok(stream) => return Some(Stream::Tls(Box::new(stream))),
                    Err(error) => format!("the TLS handshake failed: {error}"),
                }
            }
            Some(tls) if tls.is_enforced => {
                "it is not TLS, and tls.server.mode is enforcing; turn on the client's useTLS"
                    .to_owned()
            }
            _ => return Some(Stream::Plain(stream)),
        };
        self.warn(client, local, cause);
        None
    }

    /// Logs why a connection was closed, unless the log has said so recently.
    pub(super) fn warn(&self, client: SocketAddr, local: SocketAddr, cause: impl Display) {
        if self.logged.should_log(format_args!("{} {cause}", client.ip())) {
            tracing::warn!("closed the connection from {client} to port {}: {cause}", local.port());
        }
    }
}

/// Looks at the first byte without taking it.
async fn first_byte(stream: &TcpStream) -> io::Result<u8> {
    let mut first = [0];
    match tokio::time::timeout(FIRST_BYTE_TIMEOUT, stream.peek(&mut first)).await?? {
        0 => Err(io::ErrorKind::UnexpectedEof.into()),
        _ => Ok(first[0]),
    }
}
