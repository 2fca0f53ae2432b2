//! One client's connection, as a state machine: frames go in, and frames for both sides come out.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use amq_protocol::protocol::queue;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use tokio::sync::watch;
use tokio::time::{Sleep, sleep};

use super::Shared;
use super::channel::{Channel, Outputs, Surroundings};
use super::frame::{Frame, Kind, Malformed, id};
use super::handshake::{self, Handshake};
use super::lane_queues::name_of;
use super::queues::Queues;
use super::refusal::Closing;
use super::subscriptions::{Request, Subscription};
use crate::gateway::decisions::Decisions;
use crate::group::ConsumeType;
use crate::model::GroupName;

/// RabbitMQ is not read while this much waits behind moves on all channels of the connection.
const MAX_WAITING_BYTES: usize = 8 * 1024 * 1024;
/// How long a close waits for the moves that have begun. RabbitMQ would deliver those again.
pub(super) const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Why the client's further frames must wait.
enum Pause {
    /// A lane is being made ready for a subscription.
    Subscribing {
        channel: u16,
        is_lane_change: bool,
        prepared: BoxFuture<'static, Result<Subscription, Closing>>,
    },
    /// `frame` makes RabbitMQ requeue what is unacknowledged on `channel`, or on all if that is 0.
    Draining { channel: u16, frame: Vec<u8>, timeout: Pin<Box<Sleep>> },
}

pub(super) struct Session {
    shared: Arc<Shared>,
    pub handshake: Handshake,
    updates: watch::Receiver<Arc<Decisions>>,
    decisions: Arc<Decisions>,
    /// Whether a consumer may be in another lane than the policy says.
    must_check_lanes: bool,
    channels: BTreeMap<u16, Channel>,
    queues: Queues,
    pause: Option<Pause>,
    waiting_bytes: usize,
}

/// A method could not borrow only these fields.
macro_rules! surroundings {
    ($session:expr) => {
        Surroundings {
            shared: &$session.shared,
            handshake: &$session.handshake,
            policy: $session.decisions.policy(),
        }
    };
}

impl Session {
    pub fn new(shared: Arc<Shared>, handshake: Handshake) -> Session {
        let mut updates = shared.claims.store.subscribe();
        let decisions = Arc::clone(&updates.borrow_and_update());
        Session {
            shared,
            handshake,
            updates,
            decisions,
            must_check_lanes: false,
            channels: BTreeMap::new(),
            queues: Queues::default(),
            pause: None,
            waiting_bytes: 0,
        }
    }

    /// Called after each read, so that a frame which follows a command sees its change.
    pub fn follow_policy(&mut self) {
        if self.updates.has_changed().unwrap_or(false) {
            self.decisions = Arc::clone(&self.updates.borrow_and_update());
            self.must_check_lanes = !self.handshake.port.is_normal();
        }
    }

    pub fn takes_client_frames(&self) -> bool {
        self.pause.is_none()
    }

    pub fn takes_broker_frames(&self) -> bool {
        self.waiting_bytes < MAX_WAITING_BYTES
    }

    /// Whether no move and no frame of the client is waiting.
    pub fn is_idle(&self) -> bool {
        self.waiting_bytes == 0 && self.pause.is_none()
    }

    /// The connection is about to end, so no more moves begin.
    pub fn drain(&mut self) {
        self.channels.values_mut().for_each(Channel::drain);
    }

    pub fn client_frame(&mut self, frame: Frame<'_>, out: &mut Outputs<'_>) -> Result<(), Closing> {
        let number = frame.channel;
        let is_waiting = |channel: &Channel| channel.waiting_bytes() > 0;
        match frame.kind {
            Kind::Method(id::CONNECTION_CLOSE)
                if number == 0 && self.channels.values().any(is_waiting) =>
            {
                self.drain();
            }
            Kind::Method(id::CHANNEL_CLOSE | id::RECOVER | id::RECOVER_ASYNC)
                if let Some(channel) = self.channels.get_mut(&number)
                    && is_waiting(channel) =>
            {
                channel.drain();
            }
            _ => return self.pass_to_broker(frame, out),
        }
        let (frame, timeout) = (frame.bytes.to_vec(), Box::pin(sleep(DRAIN_TIMEOUT)));
        self.pause = Some(Pause::Draining { channel: number, frame, timeout });
        Ok(())
    }

    fn pass_to_broker(&mut self, frame: Frame<'_>, out: &mut Outputs<'_>) -> Result<(), Closing> {
        let (number, declarations) = (frame.channel, &self.shared.declarations);
        let Some(channel) = self.channels.get_mut(&number) else {
            if number == 0 {
                self.handshake.check(frame, self.shared.vhost.as_str())?;
                self.follow_connection(frame, out);
            } else if frame.kind == Kind::Method(id::CHANNEL_OPEN) && self.handshake.has_lanes {
                self.channels.insert(number, Channel::new(number));
            }
            out.broker.extend_from_slice(frame.bytes);
            return Ok(());
        };
        channel.expect(frame)?;
        match frame.kind {
            Kind::Method(id::CONSUME) => self.read(number, Request::Consume(frame.decode()?), out),
            Kind::Method(id::GET) => self.read(number, Request::Get(frame.decode()?), out),
            kind => {
                channel.pass_to_broker(frame, surroundings!(self), out)?;
                match kind {
                    Kind::Method(id::DECLARE) => {
                        self.queues.declare(number, frame.decode()?, declarations);
                    }
                    Kind::Method(id::DELETE) => {
                        let queue::Delete { queue, .. } = frame.decode()?;
                        self.queues.delete(queue.as_str(), declarations);
                    }
                    Kind::Method(id::CHANNEL_CLOSE_OK) => self.forget_channel(number),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn broker_frame(
        &mut self,
        frame: Frame<'_>,
        out: &mut Outputs<'_>,
    ) -> Result<(), Malformed> {
        let number = frame.channel;
        let Some(channel) = self.channels.get_mut(&number) else {
            if number == 0 {
                self.follow_connection(frame, out);
                return handshake::pass_to_client(frame, out.client);
            }
            out.client.extend_from_slice(frame.bytes);
            return Ok(());
        };
        let before = channel.waiting_bytes();
        channel.pass_to_client(frame, surroundings!(self), out)?;
        self.waiting_bytes += channel.waiting_bytes().saturating_sub(before);
        match frame.kind {
            Kind::Method(id::DECLARE_OK) => self.queues.declared(number, &self.shared.declarations),
            Kind::Method(id::CHANNEL_CLOSE_OK) => self.forget_channel(number),
            // The policy may have changed since the consumer's lane was chosen.
            Kind::Method(id::CONSUME_OK) => {
                self.must_check_lanes = !self.handshake.port.is_normal()
            }
            _ => {}
        }
        Ok(())
    }

    fn follow_connection(&mut self, frame: Frame<'_>, out: &mut Outputs<'_>) {
        if frame.kind == Kind::Method(id::CONNECTION_CLOSE) {
            self.channels.values_mut().for_each(|channel| channel.close(out));
        }
    }

    fn forget_channel(&mut self, number: u16) {
        self.channels.remove(&number);
        self.queues.forget_channel(number);
    }

    /// A client has asked to read a queue.
    fn read(&mut self, number: u16, mut request: Request, out: &mut Outputs<'_>) {
        let Some(channel) = self.channels.get_mut(&number) else { return };
        let (port, declarations) = (&self.handshake.port, &self.shared.declarations);
        match self.queues.with_lanes(number, &mut request, port, declarations) {
            Ok(Some(queue)) => self.prepare(number, &queue, request, false),
            Ok(None) => channel.subscribe(Subscription::new(request, None), false, out),
            Err(closing) => channel.refuse(closing, surroundings!(self), out),
        }
    }

    /// Chooses the request's lane, and pauses until that lane's queue can be read.
    fn prepare(&mut self, channel: u16, queue: &GroupName, mut request: Request, is_change: bool) {
        let consume_type = match request {
            Request::Consume(_) => ConsumeType::Push,
            Request::Get(_) => ConsumeType::Pull,
        };
        let claims = Arc::clone(&self.shared.claims);
        let member = claims.join(queue, self.handshake.subscriber(channel, consume_type));
        let prepared = async move {
            let refuse = |cause| Closing::of_subscription(Some(&member.key.group), cause);
            *request.queue() = name_of(&member.key).map_err(refuse)?;
            claims.prepare(&member).await.map_err(refuse)?;
            Ok(Subscription::new(request, Some(member)))
        };
        let prepared = prepared.boxed();
        self.pause = Some(Pause::Subscribing { channel, is_lane_change: is_change, prepared });
    }

    /// Begins to move one consumer to the lane that the policy has for it, if any is in another.
    fn change_a_lane(&mut self) {
        let mut misplaced = self
            .channels
            .iter()
            .flat_map(|(&number, channel)| {
                let (decisions, port) = (&self.decisions, &self.handshake.port);
                channel.subscriptions().consumers().filter_map(move |consumer| {
                    let key = &consumer.member.as_ref()?.key;
                    let is_misplaced = decisions.lane_of(&key.group, port) != key.lane;
                    is_misplaced.then_some((number, channel, &key.group, consumer))
                })
            })
            .peekable();
        self.must_check_lanes = misplaced.peek().is_some();
        let next = misplaced
            .find(|(_, channel, ..)| {
                channel.is_open() && channel.is_quiet() && !channel.subscriptions().is_changing()
            })
            .map(|(number, _, queue, consumer)| (number, queue.clone(), consumer.request.clone()));
        drop(misplaced);
        if let Some((number, queue, request)) = next {
            self.prepare(number, &queue, request, true);
        }
    }

    /// Goes on with what has been waiting. Tells whether anything was ready.
    pub fn poll(&mut self, cx: &mut Context<'_>, out: &mut Outputs<'_>) -> Result<bool, Closing> {
        let mut has_moved_on = false;
        if self.waiting_bytes > 0 {
            let before = std::mem::take(&mut self.waiting_bytes);
            for channel in self.channels.values_mut().filter(|each| each.waiting_bytes() > 0) {
                channel.poll(cx, surroundings!(self), out);
                self.waiting_bytes += channel.waiting_bytes();
            }
            has_moved_on = self.waiting_bytes != before;
        }
        if self.must_check_lanes && self.pause.is_none() {
            self.change_a_lane();
        }
        Ok(self.poll_pause(cx, out)? || has_moved_on)
    }

    /// Tells whether a pause has ended.
    fn poll_pause(&mut self, cx: &mut Context<'_>, out: &mut Outputs<'_>) -> Result<bool, Closing> {
        match &mut self.pause {
            None => return Ok(false),
            Some(Pause::Subscribing { channel, is_lane_change, prepared }) => {
                let Poll::Ready(outcome) = prepared.poll_unpin(cx) else { return Ok(false) };
                match (self.channels.get_mut(channel).filter(|each| each.is_open()), outcome) {
                    (Some(channel), Ok(new)) => channel.subscribe(new, *is_lane_change, out),
                    (Some(channel), Err(why)) => channel.refuse(why, surroundings!(self), out),
                    (None, _) => {}
                }
            }
            Some(Pause::Draining { channel, frame, timeout }) => {
                let waiting_bytes = match self.channels.get(channel) {
                    Some(channel) => channel.waiting_bytes(),
                    None if *channel == 0 => self.waiting_bytes,
                    None => 0,
                };
                if waiting_bytes > 0 && timeout.poll_unpin(cx).is_pending() {
                    return Ok(false);
                }
                let frame = std::mem::take(frame);
                Frame::all(&frame).try_for_each(|frame| self.pass_to_broker(frame, out))?;
            }
        }
        self.pause = None;
        Ok(true)
    }
}
