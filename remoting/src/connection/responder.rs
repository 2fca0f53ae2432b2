//! The handler's side of one request: answer it now, later or never.

use std::fmt;

use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;

use super::config::Config;
use crate::frame::{self, Body, Envelope, Kind, ToFields};
use crate::{Reply, ResponseCode};

/// The last step of a deferred reply.
pub(crate) type Answer = Box<dyn FnOnce(Responder<'_>) + Send>;

/// What handlers have asked of the driver, besides replies.
#[derive(Default)]
pub(super) struct PendingWork {
    pub deferred: FuturesUnordered<BoxFuture<'static, (ReplyContext, Answer)>>,
    pub close: bool,
}

/// All that must be remembered of a request to answer it.
#[derive(Debug, Clone, Copy)]
pub(super) struct ReplyContext {
    envelope: Envelope,
    oneway: bool,
}

impl ReplyContext {
    pub fn new(request: &Envelope, config: &Config) -> Self {
        let envelope = Envelope {
            kind: Kind::Reply,
            language: config.language,
            version: config.version,
            ..*request
        };
        Self { envelope, oneway: request.kind == Kind::Oneway }
    }
}

/// The way to answer one request. Dropping it leaves the request unanswered.
pub struct Responder<'a> {
    pub(super) context: ReplyContext,
    pub(super) replies: &'a mut Vec<u8>,
    pub(super) pending: &'a mut PendingWork,
}

impl Responder<'_> {
    /// Writes the reply into the connection's buffer, in the request's encoding; nothing if the request was one-way.
    /// A reply that cannot be encoded, such as one over the frame limit, becomes a system error that says why.
    pub fn send(self, reply: Reply<impl ToFields, impl Body>) {
        if self.context.oneway {
            return;
        }
        if let Err(error) = frame::encode(self.replies, &self.context.envelope, &reply) {
            let refusal = Reply::error(
                ResponseCode::SYSTEM_ERROR,
                format_args!("the reply cannot be sent: {error}"),
            );
            // This could fail only if the error's text were itself too large, and then the caller times out.
            _ = frame::encode(self.replies, &self.context.envelope, &refusal);
        }
    }

    /// The same in the name of another server, whose language and version are in `original`.
    #[doc(hidden)]
    pub fn forward(mut self, original: &Envelope, reply: Reply<impl ToFields, impl Body>) {
        self.context.envelope.language = original.language;
        self.context.envelope.version = original.version;
        self.send(reply);
    }

    /// Answers later, while the connection goes on with other requests.
    ///
    /// The driver polls `wait` along with the socket and drops it if the connection ends first. `wait` yields a
    /// closure, which is given a responder for the same request. So a late reply can borrow what it likes, is written
    /// straight into the buffer like any other, takes no memory until there is room for it, and may defer again.
    ///
    /// ```
    /// # use graymq_remoting::{Reply, connection::Responder};
    /// fn handle(responder: Responder<'_>, flushed: tokio::sync::oneshot::Receiver<u64>) {
    ///     responder.defer(async move {
    ///         let offset = flushed.await.ok();
    ///         move |responder: Responder<'_>| responder.send(Reply::success().fields([("offset", offset)]))
    ///     });
    /// }
    /// ```
    pub fn defer<A>(self, wait: impl Future<Output = A> + Send + 'static)
    where
        A: FnOnce(Responder<'_>) + Send + 'static,
    {
        // The driver limits its own work. Under tokio's budget, thousands of waits that end together would all be
        // polled again for every hundred or so that get through.
        let wait = tokio::task::coop::unconstrained(wait);
        let context = self.context;
        self.pending
            .deferred
            .push(Box::pin(async move { (context, Box::new(wait.await) as Answer) }));
    }

    /// Closes the connection once the replies so far are sent, this request's included if it gets one. Later
    /// requests are not handled.
    pub fn close_connection(&mut self) {
        self.pending.close = true;
    }
}

impl fmt::Debug for Responder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Responder").field(&self.context).finish()
    }
}
