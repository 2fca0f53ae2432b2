//! How a handler answers. It returns proof that it has, or a [`Failure`] that is sent for it, so
//! that it can use `?` and still cannot forget a request.

use graymq_remoting::Reply;
use graymq_remoting::connection::Responder;
use graymq_remoting::frame::{Body, Envelope, ToFields};

use super::failure::Failure;
use crate::faults::Effect;
use crate::groups::Unconfirmed;

/// Proof that a request has been dealt with.
pub(super) struct Answered(());

pub(super) type Handled = Result<Answered, Failure>;

/// The one answer that a request is due.
pub(super) struct Answer<'a>(Option<Responder<'a>>);

impl<'a> Answer<'a> {
    /// Runs `handle`, and sends its failure if it has one.
    pub fn give(responder: Responder<'a>, handle: impl FnOnce(&mut Answer<'a>) -> Handled) {
        let mut answer = Answer(Some(responder));
        match handle(&mut answer) {
            Ok(Answered(())) => {}
            Err(Failure::Injected(Effect::Disconnect)) => _ = answer.close_connection(),
            Err(failure) => {
                if let Some((code, remark)) = failure.into_code_and_remark() {
                    _ = answer.send(Reply::error(code, remark));
                }
            }
        }
    }

    pub fn send(&mut self, reply: Reply<impl ToFields, impl Body>) -> Handled {
        if let Some(responder) = self.0.take() {
            responder.send(reply);
        }
        Ok(Answered(()))
    }

    /// Sends a reply in the name of the server that `original` came from.
    pub fn forward(
        &mut self,
        original: &Envelope,
        reply: Reply<impl ToFields, impl Body>,
    ) -> Handled {
        if let Some(responder) = self.0.take() {
            responder.forward(original, reply);
        }
        Ok(Answered(()))
    }

    /// Success, with nothing to add.
    pub fn done(&mut self) -> Handled {
        self.send(Reply::success())
    }

    /// Goes on with other requests, and calls `finish` with the outcome of `wait`. Both are dropped
    /// if the connection ends first.
    pub fn after<T: Send + 'static>(
        &mut self,
        wait: impl Future<Output = T> + Send + 'static,
        finish: impl FnOnce(T, &mut Answer<'_>) -> Handled + Send + 'static,
    ) -> Handled {
        if let Some(responder) = self.0.take() {
            responder.defer(async move {
                let outcome = wait.await;
                move |responder: Responder<'_>| {
                    Answer::give(responder, |answer| finish(outcome, answer))
                }
            });
        }
        Ok(Answered(()))
    }

    /// Calls `finish` with a result as soon as a client may be told it, which is usually at once.
    pub fn when_confirmed<T: Send + 'static>(
        &mut self,
        result: Unconfirmed<T>,
        finish: impl FnOnce(T, &mut Answer<'_>) -> Handled + Send + 'static,
    ) -> Handled {
        match result.into_ready() {
            Ok(value) => finish(value, self),
            Err(waiting) => self.after(waiting.confirmed(), |value, answer| finish(value?, answer)),
        }
    }

    /// Success with nothing to add, as soon as a client may be told so.
    pub fn done_when_confirmed(&mut self, result: Unconfirmed<()>) -> Handled {
        self.when_confirmed(result, |(), answer| answer.done())
    }

    /// Closes the connection in place of an answer.
    pub fn close_connection(&mut self) -> Handled {
        if let Some(mut responder) = self.0.take() {
            responder.close_connection();
        }
        Ok(Answered(()))
    }

    /// Leaves the request unanswered, so that the client's call times out.
    pub fn withhold(&mut self) -> Handled {
        self.0 = None;
        Ok(Answered(()))
    }
}
