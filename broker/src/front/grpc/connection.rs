//! Running one HTTP/2 connection, with all its calls on one task.
//!
//! The replies to one read then leave in one write, and no call outlives its connection.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use hyper::body::Incoming;
use hyper::server::conn::http2;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::mpsc;
use tokio::time::{Instant, interval_at};
use tokio_util::sync::CancellationToken;

use super::framing::Response;
use super::memory::ConnectionMemory;
use crate::core::LongPollBudget;
use crate::model::Lane;
use crate::route::LocalEndpoint;

/// The most calls at a time. A FIFO consumer holds one for each queue of each of its topics, and
/// its acknowledgements must not wait behind them.
const MAX_CALLS: u32 = 16_384;
/// How much a client may send before the server has read it.
const WINDOW_BYTES: u32 = 1 << 20;
/// How often a silent client is pinged, and how long it has to answer.
const PING_PERIOD: Duration = Duration::from_secs(30);
/// A connection is closed if it has had no call for this long. SDKs send heartbeats every 10 to 30 s.
const IDLE_LIMIT: Duration = Duration::from_secs(120);
/// A connection that takes from the shared memory must move this many bytes in each such period.
const PROGRESS_PERIOD: Duration = Duration::from_secs(30);
const MIN_PROGRESS_BYTES: usize = 64 << 10;

/// Identifies one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ConnectionId(pub u64);

pub(super) struct Connection {
    pub id: ConnectionId,
    pub client: SocketAddr,
    pub local_endpoint: LocalEndpoint,
    /// The lane of the port that it came to.
    pub lane: Lane,
    pub memory: ConnectionMemory,
    pub long_polls: LongPollBudget,
    /// Cancelling it closes the connection.
    pub stop: CancellationToken,
}

#[derive(Debug, thiserror::Error)]
pub(super) enum ConnectionError {
    #[error(transparent)]
    Http(#[from] hyper::Error),
    #[error(
        "it holds memory, and neither sends its requests nor takes its replies; the limit is maxConnectionMemoryBytes"
    )]
    Stalled,
}

/// Hands hyper's calls to the connection's task.
#[derive(Clone)]
struct NewCalls(mpsc::UnboundedSender<BoxFuture<'static, ()>>);

impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for NewCalls {
    fn execute(&self, call: F) {
        _ = self.0.send(Box::pin(call));
    }
}

impl Connection {
    /// Calls `handle` for each request, until the connection ends.
    pub async fn run<F: Future<Output = Response> + Send + 'static>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send,
        handle: impl Fn(hyper::Request<Incoming>) -> F + Send,
    ) -> Result<(), ConnectionError> {
        let (sender, mut new_calls) = mpsc::unbounded_channel();
        let service = service_fn(move |request| handle(request).map(Ok::<_, Infallible>));
        let mut http = pin!(
            http2::Builder::new(NewCalls(sender))
                .timer(TokioTimer::new())
                .auto_date_header(false)
                .max_concurrent_streams(MAX_CALLS)
                .max_pending_accept_reset_streams(MAX_CALLS as usize)
                .initial_connection_window_size(WINDOW_BYTES)
                .initial_stream_window_size(WINDOW_BYTES)
                .keep_alive_interval(PING_PERIOD)
                .keep_alive_timeout(PING_PERIOD)
                .serve_connection(TokioIo::new(stream), service)
        );
        let mut calls = FuturesUnordered::new();
        let mut stopped = pin!(self.stop.cancelled());
        let mut checks = interval_at(Instant::now() + PROGRESS_PERIOD, PROGRESS_PERIOD);
        let mut idle = Duration::ZERO;
        loop {
            tokio::select! {
                biased;
                Some(call) = new_calls.recv() => {
                    calls.push(call);
                    idle = Duration::ZERO;
                }
                Some(()) = calls.next() => {}
                () = &mut stopped => return Ok(()),
                ended = &mut http => return Ok(ended?),
                _ = checks.tick() => {
                    if self.memory.is_stalled(MIN_PROGRESS_BYTES) {
                        return Err(ConnectionError::Stalled);
                    }
                    idle += PROGRESS_PERIOD;
                    if idle > IDLE_LIMIT && calls.is_empty() {
                        return Ok(());
                    }
                }
            }
        }
    }
}
