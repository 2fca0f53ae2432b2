//! A pipelined client for one connection to a broker or name server.
//!
//! It is the [connection](crate::connection) driver on a task of its own: requests from all clones gather into few
//! writes, and replies may come in any order. It does not reconnect, look up routes or send heartbeats.

use std::fmt;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, ToSocketAddrs};
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, oneshot, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::connection::{
    Answer, CallError, Config, Connection, ConnectionError, Ended, Peer, PendingReply, Responder,
};
use crate::frame::{Body, Outgoing, ToFields};
use crate::signature::Credentials;
use crate::{Command, Reply, Request, ResponseCode};

/// As in Apache's clients.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(3);
/// Requests from the server that may wait to be received; further ones are refused as busy.
const MAX_WAITING_REQUESTS: usize = 1024;

type ExtraFields = [(String, String)];

/// A handle to a connection, which closes when the last clone is dropped.
#[derive(Debug, Clone)]
pub struct Client {
    peer: Peer,
    timeout: Duration,
    extra_fields: Arc<ExtraFields>,
    credentials: Option<Arc<Credentials>>,
    stop: Arc<DropGuard>,
    outcome: watch::Receiver<Option<Result<Ended, Arc<ConnectionError>>>>,
}

impl Client {
    /// Connects with [`Config::client`]. Requests from the server are refused as unsupported.
    pub async fn connect(address: impl ToSocketAddrs) -> io::Result<Self> {
        Ok(Self::connect_with(address, Config::client()).await?.0)
    }

    /// Connects, giving up after 3 s, and also returns the requests that the server sends.
    pub async fn connect_with(
        address: impl ToSocketAddrs,
        config: Config,
    ) -> io::Result<(Self, mpsc::Receiver<Incoming>)> {
        let stream = tokio::time::timeout(DEFAULT_TIMEOUT, TcpStream::connect(address)).await??;
        stream.set_nodelay(true)?;
        Ok(Self::over(stream, config))
    }

    /// Runs over a stream that is already open, on a task of the current tokio runtime.
    pub fn over<S>(stream: S, config: Config) -> (Self, mpsc::Receiver<Incoming>)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let connection = Connection::new(config);
        let peer = connection.peer();
        let stop = CancellationToken::new();
        let (requests, incoming) = mpsc::channel(MAX_WAITING_REQUESTS);
        let (report, outcome) = watch::channel(None);
        let serving = connection.serve(stream, stop.clone(), move |request, responder| {
            forward(&requests, request, responder);
        });
        tokio::spawn(async move { report.send_replace(Some(serving.await.map_err(Arc::new))) });
        let stop = Arc::new(stop.drop_guard());
        (
            Self {
                peer,
                timeout: DEFAULT_TIMEOUT,
                extra_fields: Arc::new([]),
                credentials: None,
                stop,
                outcome,
            },
            incoming,
        )
    }

    /// A handle to the same connection whose calls wait this long. The default is 3 s.
    #[must_use]
    pub fn with_timeout(&self, timeout: Duration) -> Self {
        Self { timeout, ..self.clone() }
    }

    /// A handle to the same connection that adds a field, such as `grayFlag`, to each of its requests.
    #[must_use]
    pub fn with_field(&self, name: impl Into<String>, value: impl Into<String>) -> Self {
        let name = name.into();
        let value = value.into();
        let others = self.extra_fields.iter().filter(|(other, _)| *other != name).cloned();
        Self { extra_fields: others.chain([(name.clone(), value)]).collect(), ..self.clone() }
    }

    /// A handle to the same connection that signs each of its requests.
    #[must_use]
    pub fn with_credentials(&self, credentials: Credentials) -> Self {
        Self { credentials: Some(Arc::new(credentials)), ..self.clone() }
    }

    /// Sends a request and waits for its reply, whatever the code; [`Command::success`] turns a code other than 0 into an error.
    pub async fn call(
        &self,
        request: Request<impl ToFields, impl Body>,
    ) -> Result<Command<'static>, CallError> {
        self.start(request)?.within(self.timeout).await
    }

    /// Queues a request at once and returns its reply to come, with no timer. This is the cheap way to keep many
    /// requests in flight from one task.
    pub fn start(
        &self,
        request: Request<impl ToFields, impl Body>,
    ) -> Result<PendingReply, CallError> {
        match &self.credentials {
            Some(credentials) => self.peer.start(credentials.sign(self.extend(request))?),
            None => self.peer.start(self.extend(request)),
        }
    }

    /// Queues a request that gets no reply. Await [`flush`](Self::flush) now and then to keep pace with the server.
    pub fn oneway(&self, request: Request<impl ToFields, impl Body>) -> Result<(), CallError> {
        match &self.credentials {
            Some(credentials) => self.peer.oneway(credentials.sign(self.extend(request))?),
            None => self.peer.oneway(self.extend(request)),
        }
    }

    /// Waits until the stream has taken every request queued so far.
    pub async fn flush(&self) -> Result<(), CallError> {
        tokio::time::timeout(self.timeout, self.peer.flush())
            .await
            .unwrap_or(Err(CallError::Timeout(self.timeout)))
    }

    /// Sends what is queued and closes the connection for every clone. Calls that still wait fail.
    pub async fn close(&self) {
        self.stop.token().cancel();
        _ = self.closed().await;
    }

    /// Waits for the connection to end, and says why it did.
    pub async fn closed(&self) -> Result<Ended, Arc<ConnectionError>> {
        let mut outcome = self.outcome.clone();
        let reported =
            outcome.wait_for(Option::is_some).await.ok().and_then(|outcome| outcome.clone());
        // With no report, the runtime has dropped the task.
        reported.unwrap_or(Ok(Ended::Stopped))
    }

    fn extend<F: ToFields, B>(&self, request: Request<F, B>) -> Request<(F, &ExtraFields), B> {
        let Outgoing { code, remark, fields, body } = request;
        Outgoing { code, remark, fields: (fields, &self.extra_fields), body }
    }
}

/// A request from the server. Dropping it leaves it unanswered, which is all that a one-way request needs.
pub struct Incoming {
    /// The request.
    pub request: Command<'static>,
    answer: oneshot::Sender<Answer>,
}

impl Incoming {
    /// Answers the request, if it wants an answer and the connection is still open.
    pub fn reply(self, reply: Reply<impl ToFields + Send + 'static, impl Body + Send + 'static>) {
        _ = self.answer.send(Box::new(|responder| responder.send(reply)));
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Incoming").field(&self.request).finish()
    }
}

fn forward(requests: &mpsc::Sender<Incoming>, request: &Command<'_>, responder: Responder<'_>) {
    match requests.try_reserve() {
        Ok(slot) => {
            let (answer, answered) = oneshot::channel();
            slot.send(Incoming { request: request.clone().into_owned(), answer });
            responder.defer(async { answered.await.unwrap_or_else(|_| Box::new(|_| {})) });
        }
        Err(TrySendError::Full(())) => {
            let reason =
                format_args!("{MAX_WAITING_REQUESTS} requests already wait for this client");
            responder.send(Reply::error(ResponseCode::SYSTEM_BUSY, reason));
        }
        Err(TrySendError::Closed(())) => {
            responder.send(Reply::error(
                ResponseCode::REQUEST_CODE_NOT_SUPPORTED,
                "this client takes no requests",
            ));
        }
    }
}
