//! Requests from this side of a connection. Callers encode into a shared buffer under a short lock, and the driver
//! takes all that has gathered for its next write.

use std::collections::HashMap;
use std::fmt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::config::{Config, IDLE_BUFFER_BYTES};
use crate::frame::{self, Body, EncodeError, Envelope, Kind, ToFields};
use crate::{Command, Request, ResponseCode};

/// Why a request got no reply, or not the wanted one.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CallError {
    /// The connection has ended. A request that was already queued may or may not have been carried out.
    #[error("the connection is closed")]
    Closed,
    /// No reply came in time.
    #[error("no reply came within {0:?}")]
    Timeout(Duration),
    /// The other side is not reading.
    #[error("the connection's limit of {limit_bytes} bytes of unsent requests is reached")]
    Backlog {
        /// [`Config::max_unsent_bytes`].
        limit_bytes: usize,
    },
    /// The request cannot be made into a frame.
    #[error(transparent)]
    Encode(#[from] EncodeError),
    /// The reply was not a success; see [`Command::success`].
    #[error("refused with code {code}: {remark}")]
    Refused {
        /// The reply's code.
        code: ResponseCode,
        /// The reply's remark.
        remark: String,
    },
}

impl Command<'_> {
    /// Passes on a reply with code 0, and turns any other into [`CallError::Refused`].
    pub fn success(self) -> Result<Self, CallError> {
        match self.status() {
            ResponseCode::SUCCESS => Ok(self),
            code => Err(CallError::Refused { code, remark: self.remark.into_owned() }),
        }
    }
}

/// Sends requests to the other side of a connection, from any thread. It does not keep the connection open.
#[derive(Clone)]
pub struct Peer(Arc<Mutex<RequestQueue>>);

#[derive(Default)]
struct RequestQueue {
    /// That of the latest request.
    envelope: Envelope,
    limit_bytes: usize,
    requests: Vec<u8>,
    flush_waiters: Vec<oneshot::Sender<()>>,
    calls: HashMap<i32, oneshot::Sender<Command<'static>>>,
    driver: Option<Waker>,
    closed: bool,
}

impl RequestQueue {
    fn wake_on_change(&mut self, cx: &Context<'_>) {
        if !self.driver.as_ref().is_some_and(|driver| driver.will_wake(cx.waker())) {
            self.driver = Some(cx.waker().clone());
        }
    }
}

impl Peer {
    pub(super) fn new(config: &Config) -> Self {
        let Config { encoding, language, version, max_unsent_bytes, .. } = *config;
        let envelope = Envelope { encoding, language, version, ..Envelope::default() };
        Self(Arc::new(Mutex::new(RequestQueue {
            envelope,
            limit_bytes: max_unsent_bytes,
            ..RequestQueue::default()
        })))
    }

    /// Queues a request that gets no reply.
    pub fn oneway(&self, request: Request<impl ToFields, impl Body>) -> Result<(), CallError> {
        self.queue(&request, None, None).map(drop)
    }

    /// Queues a request now and returns its reply to come, with no timeout. Requests go out in the order of these calls.
    pub fn start(
        &self,
        request: Request<impl ToFields, impl Body>,
    ) -> Result<PendingReply, CallError> {
        let (sender, receiver) = oneshot::channel();
        let opaque = self.queue(&request, Some(sender), None)?;
        Ok(PendingReply { receiver, opaque, peer: self.clone() })
    }

    /// Queues a request in the name of another sender, whose envelope it keeps except for the opaque. There is no reply
    /// to come if that envelope is one-way.
    #[doc(hidden)]
    pub fn forward(
        &self,
        original: &Envelope,
        request: Request<impl ToFields, impl Body>,
    ) -> Result<Option<PendingReply>, CallError> {
        let (sender, receiver) = (original.kind != Kind::Oneway).then(oneshot::channel).unzip();
        let opaque = self.queue(&request, sender, Some(original))?;
        Ok(receiver.map(|receiver| PendingReply { receiver, opaque, peer: self.clone() }))
    }

    /// Queues a request now and waits for its reply, whatever the code. The future does not borrow the request. Go and
    /// C++ clients never answer a request that they do not know, hence the timeout.
    pub fn call<F: ToFields, B: Body>(
        &self,
        request: Request<F, B>,
        timeout: Duration,
    ) -> impl Future<Output = Result<Command<'static>, CallError>> + Send + use<F, B> {
        let pending = self.start(request);
        async move { pending?.within(timeout).await }
    }

    /// Waits until the stream has taken every request queued so far.
    pub async fn flush(&self) -> Result<(), CallError> {
        let (sender, receiver) = oneshot::channel();
        self.change(|queue| {
            queue.flush_waiters.push(sender);
            Ok(())
        })?;
        receiver.await.map_err(|_| CallError::Closed)
    }

    /// Whether the connection has ended or is ending.
    pub fn is_closed(&self) -> bool {
        self.0.lock().closed
    }

    fn queue(
        &self,
        request: &Request<impl ToFields, impl Body>,
        caller: Option<oneshot::Sender<Command<'static>>>,
        original: Option<&Envelope>,
    ) -> Result<i32, CallError> {
        self.change(|queue| {
            if queue.requests.len() >= queue.limit_bytes {
                return Err(CallError::Backlog { limit_bytes: queue.limit_bytes });
            }
            let opaque = queue.envelope.opaque.wrapping_add(1);
            queue.envelope.opaque = opaque;
            let kind = if caller.is_some() { Kind::Request } else { Kind::Oneway };
            let envelope = Envelope { kind, opaque, ..*original.unwrap_or(&queue.envelope) };
            frame::encode(&mut queue.requests, &envelope, request)?;
            if let Some(caller) = caller {
                queue.calls.insert(opaque, caller);
            }
            Ok(opaque)
        })
    }

    /// Gives the driver work, and wakes it once the lock is released.
    fn change<T>(
        &self,
        change: impl FnOnce(&mut RequestQueue) -> Result<T, CallError>,
    ) -> Result<T, CallError> {
        let mut queue = self.0.lock();
        if queue.closed {
            return Err(CallError::Closed);
        }
        let result = change(&mut queue);
        let driver = queue.driver.take();
        drop(queue);
        if let Some(driver) = driver {
            driver.wake();
        }
        result
    }

    /// Moves the queued requests to the end of `batch`, and has the driver woken for the next.
    pub(super) fn take_requests(
        &self,
        cx: &Context<'_>,
        batch: &mut Vec<u8>,
        waiters: &mut Vec<oneshot::Sender<()>>,
    ) {
        let mut queue = self.0.lock();
        if batch.is_empty() && !queue.requests.is_empty() {
            std::mem::swap(batch, &mut queue.requests);
        } else {
            batch.append(&mut queue.requests);
        }
        waiters.append(&mut queue.flush_waiters);
        queue.wake_on_change(cx);
    }

    /// The memory of the queued requests. The driver is woken when there are more.
    pub(super) fn queued_bytes(&self, cx: &Context<'_>) -> usize {
        let mut queue = self.0.lock();
        queue.wake_on_change(cx);
        queue.requests.capacity()
    }

    /// Hands a reply to its caller. One that nobody waits for is dropped: its call has timed out.
    pub(super) fn deliver(&self, reply: &Command<'_>) {
        let caller = self.0.lock().calls.remove(&reply.envelope.opaque);
        if let Some(caller) = caller {
            _ = caller.send(reply.clone().into_owned());
        }
    }

    pub(super) fn shrink(&self) {
        self.0.lock().requests.shrink_to(IDLE_BUFFER_BYTES);
    }

    /// Refuses new requests and fails the calls that wait. What is queued can still be taken.
    pub(super) fn close(&self) {
        let mut queue = self.0.lock();
        queue.closed = true;
        queue.calls = HashMap::new();
    }

    /// Closes, and drops what is queued.
    pub(super) fn abandon(&self) {
        *self.0.lock() = RequestQueue { closed: true, ..RequestQueue::default() };
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Peer").field("closed", &self.is_closed()).finish_non_exhaustive()
    }
}

/// The reply to a request that is on its way. Dropping it forgets the call.
#[derive(Debug)]
#[must_use = "the request is queued already, but its reply is lost unless this is awaited"]
pub struct PendingReply {
    receiver: oneshot::Receiver<Command<'static>>,
    opaque: i32,
    peer: Peer,
}

impl PendingReply {
    /// Waits for the reply for at most `timeout`.
    pub async fn within(self, timeout: Duration) -> Result<Command<'static>, CallError> {
        tokio::time::timeout(timeout, self).await.unwrap_or(Err(CallError::Timeout(timeout)))
    }
}

impl Future for PendingReply {
    type Output = Result<Command<'static>, CallError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        Poll::Ready(ready!(Pin::new(&mut self.receiver).poll(cx)).map_err(|_| CallError::Closed))
    }
}

impl Drop for PendingReply {
    fn drop(&mut self) {
        if !self.receiver.is_terminated() {
            self.peer.0.lock().calls.remove(&self.opaque);
        }
    }
}
