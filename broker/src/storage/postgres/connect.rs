//! Opens a session as libpq does. Each address of each host has its turn, with its own timeout.
//!
//! The driver can try several hosts too, but its timeout ends once TCP has connected, and it never
//! tries an address again with or without TLS.

use std::error::Error;
use std::net::IpAddr;
use std::time::Duration;

use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config};
use tokio_util::task::AbortOnDropHandle;

use super::url::{DatabaseUrl, Host};

pub(super) struct Connection {
    pub client: Client,
    _driver: AbortOnDropHandle<Result<(), tokio_postgres::Error>>,
}

/// An error has the cause for each host.
pub(super) async fn connect(url: &DatabaseUrl) -> Result<Connection, String> {
    let mut hosts: Vec<&Host> = url.hosts.iter().collect();
    if url.is_balanced {
        fastrand::shuffle(&mut hosts);
    }
    let mut failures = Vec::new();
    for host in hosts {
        match connect_to_host(url, host).await {
            Ok(connection) => return Ok(connection),
            Err(cause) if url.hosts.len() == 1 => failures.push(cause),
            Err(cause) => failures.push(format!("{host}: {cause}")),
        }
    }
    Err(failures.join("; "))
}

async fn connect_to_host(url: &DatabaseUrl, host: &Host) -> Result<Connection, String> {
    let mut config = url.config.clone();
    config.host(&host.name).port(host.port);
    if let Some(password) = &host.password {
        config.password(password);
    }
    if host.is_socket() {
        // PostgreSQL has no TLS on a Unix socket, so libpq ignores `sslmode` there.
        return within(url.connect_timeout, open(url, config, &[SslMode::Disable])).await;
    }
    config.ssl_negotiation(url.tls.negotiation);
    let mut failures = Vec::new();
    for address in within(url.connect_timeout, addresses(host)).await? {
        let mut config = config.clone();
        config.hostaddr(address);
        match within(url.connect_timeout, open(url, config, url.tls.attempts)).await {
            Ok(connection) => return Ok(connection),
            Err(cause) => failures.push(cause),
        }
    }
    failures.dedup();
    Err(failures.join("; "))
}

async fn addresses(host: &Host) -> Result<Vec<IpAddr>, String> {
    if let Some(address) = host.address {
        return Ok(vec![address]);
    }
    let found = tokio::net::lookup_host((host.name.as_str(), host.port)).await;
    Ok(found.map_err(|cause| cause.to_string())?.map(|found| found.ip()).collect())
}

/// Tries one address with each of `modes`.
async fn open(
    url: &DatabaseUrl,
    mut config: Config,
    modes: &[SslMode],
) -> Result<Connection, String> {
    let mut failures = Vec::new();
    for &mode in modes {
        match config.ssl_mode(mode).connect(url.tls.connector.clone()).await {
            Ok((client, driver)) => {
                return Ok(Connection {
                    client,
                    _driver: AbortOnDropHandle::new(tokio::spawn(driver)),
                });
            }
            Err(error) => failures.push(with_sources(&error)),
        }
    }
    failures.dedup();
    Err(failures.join("; then "))
}

pub(super) async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    timeout(limit, work).await.map_err(|_| format!("no answer within {} s", limit.as_secs()))?
}

/// The text of an error and of its sources. The driver's own text is often only "db error".
pub(super) fn with_sources(error: &dyn Error) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
