//! What RabbitMQ has sent on one channel, and the client may not have yet.
//!
//! Moves overlap, but nothing overtakes one. So deliveries keep their order, and a client's multiple
//! ack never covers a message that is still being moved.

use std::collections::VecDeque;
use std::task::{Context, Poll, ready};

use bytes::BytesMut;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

use super::message::Message;
use super::mover::Outcome;
use super::refusal::Closing;
use super::subscriptions::Subscription;
use crate::gateway::GroupLane;
use crate::gateway::members::InFlight;

/// What the gateway keeps about a message that RabbitMQ has sent out.
pub(super) struct Delivery {
    pub tag: u64,
    pub body_size: u64,
    /// RabbitMQ has forgotten it already.
    pub no_ack: bool,
    pub in_flight: Option<InFlight>,
    /// The `basic.get` that it answers, which is repeated if the client does not get this message.
    pub get: Option<Subscription>,
}

/// What is to become of a message.
pub(super) enum Plan {
    Deliver,
    Reject,
    Move(GroupLane),
}

pub(super) enum Waiting {
    /// Frames that only wait for their turn.
    Frames(BytesMut),
    /// A canary must not hear that it has subscribed before its claim is in force.
    Claim(BoxFuture<'static, Result<(), Closing>>, BytesMut),
    /// A message, with the outcome of its move if it has one.
    Message(Box<Delivery>, Message, Plan, Option<oneshot::Receiver<Outcome>>),
}

impl Waiting {
    fn bytes(&self) -> usize {
        /// What is counted for each entry besides its frames. This also limits their number.
        const ENTRY_BYTES: usize = 2048;

        ENTRY_BYTES
            + match self {
                Waiting::Frames(frames) | Waiting::Claim(_, frames) => frames.len(),
                Waiting::Message(_, message, ..) => message.0.len(),
            }
    }
}

/// An entry whose turn has come.
pub(super) enum Ready {
    Frames(BytesMut),
    Refused(Closing),
    Message(Box<Delivery>, Message, Plan, Option<Outcome>),
}

#[derive(Default)]
pub(super) struct Outbox {
    entries: VecDeque<Waiting>,
    bytes: usize,
}

impl Outbox {
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn push(&mut self, entry: Waiting) {
        self.bytes += entry.bytes();
        self.entries.push_back(entry);
    }

    /// Writes a frame to `out`, unless it must wait for its turn.
    pub fn pass(&mut self, frame: &[u8], out: &mut BytesMut) {
        match self.entries.back_mut() {
            None => out.extend_from_slice(frame),
            Some(Waiting::Frames(frames)) => {
                frames.extend_from_slice(frame);
                self.bytes += frame.len();
            }
            Some(_) => self.push(Waiting::Frames(frame.into())),
        }
    }

    /// Takes the first entry, once it is ready. An empty outbox is pending.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Ready> {
        let (mut claim, mut outcome) = (Ok(()), None);
        match self.entries.front_mut() {
            Some(Waiting::Claim(opened, _)) => claim = ready!(opened.poll_unpin(cx)),
            Some(Waiting::Message(.., Some(moving))) => match ready!(moving.poll_unpin(cx)) {
                Ok(known) => outcome = Some(known),
                // The gateway is stopping. RabbitMQ will requeue the message.
                Err(_) => return Poll::Pending,
            },
            _ => {}
        }
        let Some(entry) = self.entries.pop_front() else { return Poll::Pending };
        self.bytes -= entry.bytes();
        Poll::Ready(match (entry, claim) {
            (_, Err(closing)) => Ready::Refused(closing),
            (Waiting::Frames(frames) | Waiting::Claim(_, frames), _) => Ready::Frames(frames),
            (Waiting::Message(delivery, message, plan, _), _) => {
                Ready::Message(delivery, message, plan, outcome)
            }
        })
    }

    /// Drops the messages that RabbitMQ is about to requeue.
    pub fn drop_requeued(&mut self) {
        self.entries
            .retain(|entry| !matches!(entry, Waiting::Message(delivery, ..) if !delivery.no_ack));
        self.bytes = self.entries.iter().map(Waiting::bytes).sum();
    }

    /// The channel is closing. The client still gets what is no delivery, such as its confirms.
    pub fn close(&mut self, out: &mut BytesMut) {
        for entry in std::mem::take(self).entries {
            if let Waiting::Frames(frames) = entry {
                out.extend_from_slice(&frames);
            }
        }
    }
}
