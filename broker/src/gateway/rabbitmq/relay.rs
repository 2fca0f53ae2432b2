//! Carries frames between a client and its own connection to RabbitMQ.
//!
//! A side is read only while the other takes what it is sent. So a slow client or a blocked broker
//! holds up this one connection, as it would without a gateway.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Buf;
use tokio::net::TcpStream;
use tokio::time::{Instant, MissedTickBehavior, interval, timeout};
use tokio_util::sync::CancellationToken;

use super::Shared;
use super::channel::Outputs;
use super::frame::{
    Frame, MAX_BROKER_FRAME, MAX_CLIENT_FRAME, Malformed, PROTOCOL_HEADER, put_heartbeat,
};
use super::handshake::Handshake;
use super::refusal::Closing;
use super::session::{DRAIN_TIMEOUT, Session};
use crate::gateway::peer::Peer;
use crate::gateway::problems::Refusal;
use crate::gateway::transport::GREETING_TIMEOUT;
use crate::model::Lane;

/// A side is not read while this much waits to be written to the other.
const MAX_UNWRITTEN_BYTES: usize = 256 * 1024;
/// How long a client may take none of the bytes that wait for it.
const MAX_CLIENT_STALL: Duration = Duration::from_secs(60);
/// How long each side has at the end to take what is left for it.
const LINGER: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_secs(1);

/// Why a connection ends.
enum End {
    /// The client has gone, or the gateway stops. Moves that have begun may still finish.
    Quietly,
    BrokerGone,
    Refused(Closing),
}

/// Serves a client that has connected to the port of the lane `port`.
pub(super) async fn serve(
    shared: Arc<Shared>,
    stream: TcpStream,
    (address, port): (SocketAddr, Lane),
    stop: CancellationToken,
) {
    let connecting = connect(&shared, stream, address, &port);
    let (client, broker, broker_address) = match stop.run_until_cancelled(connecting).await {
        Some(Ok(connected)) => connected,
        Some(Err(cause)) => {
            return tracing::debug!("the client at {address} is not served: {cause}");
        }
        None => return,
    };
    let session = Session::new(Arc::clone(&shared), Handshake::new(address, port, broker_address));
    let mut relay = Relay { client, broker, session, client_has_gone: false };
    match relay.run(&shared, &stop).await {
        End::Quietly => relay.drain().await,
        End::BrokerGone => {}
        End::Refused(closing) => {
            shared.report(&relay.session.handshake, &closing.refusal);
            closing.close_connection(&mut relay.client.output);
        }
    }
    let Relay { client, broker, session, .. } = relay;
    drop(session);
    let linger = if stop.is_cancelled() { TICK } else { LINGER };
    _ = timeout(linger, async { tokio::join!(client.close(), broker.close()) }).await;
}

/// Reads the client's protocol header, and then connects to RabbitMQ.
async fn connect(
    shared: &Shared,
    stream: TcpStream,
    address: SocketAddr,
    port: &Lane,
) -> io::Result<(Peer, Peer, SocketAddr)> {
    let refuse = |cause: &str, advice| {
        shared.claims.problems.refused(port, address, &Refusal::new(cause, advice));
    };
    let mut client = shared.transport.accept(stream).await.inspect_err(|cause| {
        if cause.kind() == io::ErrorKind::InvalidData {
            refuse(&cause.to_string(), "make the client's TLS settings match the gateway's");
        }
    })?;
    let greeting = async {
        while client.input.len() < PROTOCOL_HEADER.len() {
            client.exchange().await?;
        }
        io::Result::Ok(client.input.split_to(PROTOCOL_HEADER.len()))
    };
    let header = timeout(GREETING_TIMEOUT, greeting).await??;
    if header != PROTOCOL_HEADER {
        if header.starts_with(b"AMQP") {
            let cause = "it speaks AMQP 1.0, or another version than 0-9-1";
            refuse(cause, "use AMQP 0-9-1, or connect it straight to RabbitMQ");
        }
        // This is how a server says which version it speaks.
        client.output.extend_from_slice(PROTOCOL_HEADER);
        _ = timeout(LINGER, client.close()).await;
        return Err(io::Error::other("it does not speak AMQP 0-9-1"));
    }
    let (mut broker, broker_address) = shared.transport.connect().await?;
    broker.output.extend_from_slice(PROTOCOL_HEADER);
    Ok((client, broker, broker_address))
}

struct Relay {
    client: Peer,
    broker: Peer,
    session: Session,
    /// Nothing more can be read from it.
    client_has_gone: bool,
}

impl Relay {
    async fn run(&mut self, shared: &Shared, stop: &CancellationToken) -> End {
        let mut updates = shared.claims.store.subscribe();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut written, mut stalled_since) = (0, Instant::now());
        loop {
            tokio::select! {
                end = poll_fn(|cx| self.poll_until(cx, Relay::has_client_finished)) => return end,
                () = stop.cancelled() => return End::Quietly,
                Ok(()) = updates.changed() => {}
                _ = ticks.tick() => {
                    if self.client.output.is_empty() || self.client.written != written {
                        (written, stalled_since) = (self.client.written, Instant::now());
                    } else if stalled_since.elapsed() >= MAX_CLIENT_STALL {
                        let address = self.session.handshake.address;
                        tracing::warn!("closed the client at {address}, which has stopped reading");
                        return End::Quietly;
                    }
                    self.tick();
                }
            }
        }
    }

    fn has_client_finished(&self) -> bool {
        self.client_has_gone && self.session.takes_client_frames()
    }

    /// Lets the moves finish that have begun, so that RabbitMQ does not deliver them again.
    async fn drain(&mut self) {
        self.session.drain();
        let drained = poll_fn(|cx| self.poll_until(cx, |relay| relay.session.is_idle()));
        _ = timeout(DRAIN_TIMEOUT, drained).await;
    }

    fn tick(&mut self) {
        self.client.shrink();
        self.broker.shrink();
        // A side that is not being read cannot show the other that it is alive.
        if !self.session.handshake.heartbeat.is_zero() {
            if !self.session.takes_broker_frames() && self.client.output.is_empty() {
                put_heartbeat(&mut self.client.output);
            }
            if !self.session.takes_client_frames() && self.broker.output.is_empty() {
                put_heartbeat(&mut self.broker.output);
            }
        }
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, is_done: fn(&Relay) -> bool) -> Poll<End> {
        loop {
            match self.step(cx) {
                Err(end) => return Poll::Ready(end),
                Ok(_) if is_done(self) => return Poll::Ready(End::Quietly),
                Ok(true) => {}
                Ok(false) => return Poll::Pending,
            }
        }
    }

    /// Reads, handles and writes once. Tells whether to do that again before waiting.
    fn step(&mut self, cx: &mut Context<'_>) -> Result<bool, End> {
        let reads_client = self.reads_client();
        let reads_broker = self.reads_broker();
        let mut has_read = false;
        if reads_client && let Poll::Ready(outcome) = self.client.poll_read(cx) {
            has_read = true;
            self.client_has_gone = outcome.is_err();
        }
        if reads_broker && let Poll::Ready(outcome) = self.broker.poll_read(cx) {
            has_read = true;
            outcome.map_err(|_| End::BrokerGone)?;
        }
        self.session.follow_policy();
        self.handle_client_frames().map_err(End::Refused)?;
        self.handle_broker_frames().map_err(|cause| {
            tracing::warn!("closed a connection on which RabbitMQ's answer is not AMQP: {cause}");
            End::BrokerGone
        })?;
        let mut out = Outputs { client: &mut self.client.output, broker: &mut self.broker.output };
        let has_moved_on = self.session.poll(cx, &mut out).map_err(End::Refused)?;
        // A side that takes no more may have sent more, so its end is left to the reading.
        for peer in [&mut self.broker, &mut self.client] {
            if let Poll::Ready(Err(_)) = peer.poll_write(cx) {
                peer.output.clear();
            }
        }
        let reads_again =
            self.reads_client() && !reads_client || self.reads_broker() && !reads_broker;
        Ok(has_read || has_moved_on || reads_again)
    }

    fn reads_client(&self) -> bool {
        !self.client_has_gone
            && self.session.takes_client_frames()
            && self.broker.output.len() < MAX_UNWRITTEN_BYTES
    }

    fn reads_broker(&self) -> bool {
        self.session.takes_broker_frames() && self.client.output.len() < MAX_UNWRITTEN_BYTES
    }

    fn handle_client_frames(&mut self) -> Result<(), Closing> {
        let mut out = Outputs { client: &mut self.client.output, broker: &mut self.broker.output };
        while self.session.takes_client_frames()
            && let Some(frame) = Frame::first(&self.client.input, MAX_CLIENT_FRAME)?
        {
            self.session.client_frame(frame, &mut out)?;
            self.client.input.advance(frame.bytes.len());
        }
        Ok(())
    }

    fn handle_broker_frames(&mut self) -> Result<(), Malformed> {
        let mut out = Outputs { client: &mut self.client.output, broker: &mut self.broker.output };
        while let Some(frame) = Frame::first(&self.broker.input, MAX_BROKER_FRAME)? {
            self.session.broker_frame(frame, &mut out)?;
            self.broker.input.advance(frame.bytes.len());
        }
        Ok(())
    }
}
