//! Accepting connections on any number of ports, and ending them all together.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::ContainerNetwork;
use super::once::LoggedOnce;
use crate::route::LocalEndpoint;
use crate::sys::open_files_limit;

/// The most open connections on all ports together. Further ones are closed at once.
const MAX_CONNECTIONS: usize = 50_000;
/// The file descriptors that connections leave to the ports and the store, which needs one for each
/// new segment. Without them, a crowd of connections would stop everybody's sends.
const RESERVED_FILES: usize = 128;
/// The pause after a failed accept. Without a free file descriptor it would fail again at once.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A new connection.
pub(crate) struct Accepted {
    pub stream: TcpStream,
    /// The client's end, and this machine's.
    pub client: SocketAddr,
    pub local: SocketAddr,
    pub local_endpoint: LocalEndpoint,
    /// Cancelled when the server stops.
    pub stop: CancellationToken,
}

#[derive(Clone)]
pub(crate) struct Listeners {
    stop: CancellationToken,
    tasks: TaskTracker,
    room: Arc<Semaphore>,
    logged: Arc<LoggedOnce>,
    network: Arc<ContainerNetwork>,
}

impl Listeners {
    pub fn new(network: Arc<ContainerNetwork>) -> Listeners {
        Listeners {
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            room: Arc::new(Semaphore::new(MAX_CONNECTIONS)),
            logged: Arc::default(),
            network,
        }
    }

    /// Runs `serve` on a task of its own for each connection to `listener`.
    pub fn add<F>(
        &self,
        listener: Arc<TcpListener>,
        serve: impl Fn(Accepted) -> F + Send + Sync + 'static,
    ) where
        F: Future<Output = ()> + Send + 'static,
    {
        let this = self.clone();
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(async move {
            loop {
                match listener.accept().await {
                    // A connection that is reset before it is set up concerns nobody.
                    Ok((stream, client)) => _ = this.admit(stream, client, &serve),
                    Err(error) => {
                        if this.logged.should_log(error.kind()) {
                            tracing::error!("cannot accept connections, and will keep trying: {error}; if files have run out, raise `ulimit -n`");
                        }
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        }));
    }

    /// Runs `chore` until the ports close.
    pub fn spawn(&self, chore: impl Future<Output = ()> + Send + 'static) {
        self.tasks.spawn(self.stop.clone().run_until_cancelled_owned(chore));
    }

    fn admit<F>(
        &self,
        stream: TcpStream,
        client: SocketAddr,
        serve: impl Fn(Accepted) -> F,
    ) -> io::Result<()>
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let limit = connection_limit();
        let is_within = |_: &_| MAX_CONNECTIONS - self.room.available_permits() <= limit;
        let Some(place) = Arc::clone(&self.room).try_acquire_owned().ok().filter(is_within) else {
            if self.logged.should_log("full") {
                let advice = if limit < MAX_CONNECTIONS { "; raise `ulimit -n`" } else { "" };
                tracing::warn!("refusing connections, as the limit of {limit} are open{advice}");
            }
            return Ok(());
        };
        stream.set_nodelay(true)?;
        let local = stream.local_addr()?;
        let local_endpoint = self.network.local_endpoint(client.ip(), local.ip());
        let serving = serve(Accepted {
            stream,
            client,
            local,
            local_endpoint,
            stop: self.stop.child_token(),
        });
        self.tasks.spawn(async move {
            serving.await;
            drop(place);
        });
        Ok(())
    }

    /// Closes the ports and waits until every connection has ended.
    pub async fn close(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Worked out each time, since the limit on files can be raised while the server runs.
fn connection_limit() -> usize {
    let files = open_files_limit().unwrap_or(usize::MAX);
    (files - RESERVED_FILES.min(files / 2)).min(MAX_CONNECTIONS)
}
