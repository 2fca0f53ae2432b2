//! The methods with which a client opens its connection. Its login passes through.

use std::net::SocketAddr;
use std::time::Duration;

use amq_protocol::protocol::connection::{AMQPMethod, StartOk};
use amq_protocol::protocol::{AMQPClass, AMQPHardError, AMQPSoftError};
use amq_protocol::types::AMQPValue;
use bytes::BytesMut;

use super::frame::{Frame, Kind, MAX_CLIENT_FRAME, Malformed, put_method};
use super::properties::Headers;
use super::refusal::Closing;
use crate::gateway::members::Subscriber;
use crate::gateway::problems::Refusal;
use crate::group::{ConsumeType, Protocol};
use crate::model::{Lane, excerpt};

/// These log a client in by its connection, which would be the gateway's.
const REFUSED_MECHANISMS: [&str; 2] = ["EXTERNAL", "GSSAPI"];
/// The smallest frame size that AMQP allows.
const MIN_FRAME: u32 = 4096;
/// How much of a client's name and platform is kept.
const MAX_NAME_CHARS: usize = 64;

/// What the gateway knows of a client's connection.
pub(super) struct Handshake {
    pub address: SocketAddr,
    /// The lane of the port that it has connected to.
    pub port: Lane,
    /// RabbitMQ would take a client from another machine for a local one.
    hides_remote_client: bool,
    name: Option<String>,
    language: String,
    /// 0 if it expects no heartbeats.
    pub heartbeat: Duration,
    /// Whether it has asked for the gateway's virtual host.
    pub has_lanes: bool,
}

impl Handshake {
    pub fn new(address: SocketAddr, port: Lane, broker: SocketAddr) -> Handshake {
        let is_local = |address: SocketAddr| address.ip().to_canonical().is_loopback();
        Handshake {
            address,
            port,
            hides_remote_client: is_local(broker) && !is_local(address),
            name: None,
            language: String::new(),
            heartbeat: Duration::ZERO,
            has_lanes: false,
        }
    }

    /// Looks at a client's frame on channel 0, before it is passed on.
    pub fn check(&mut self, frame: Frame<'_>, vhost: &str) -> Result<(), Closing> {
        match method(frame)? {
            Some(AMQPMethod::StartOk(start)) => return self.log_in(&start),
            Some(AMQPMethod::TuneOk(tune)) => {
                self.heartbeat = Duration::from_secs(tune.heartbeat.into());
            }
            Some(AMQPMethod::Open(open)) => {
                self.has_lanes = open.virtual_host.as_str() == vhost;
                if !self.has_lanes && !self.port.is_normal() {
                    let wanted = excerpt(open.virtual_host.as_str());
                    let cause = format!("only virtual host {vhost} has lanes here, not {wanted}");
                    let refusal = Refusal::new(cause, "run another gateway with --vhost");
                    return Err(Closing { code: AMQPHardError::NOTALLOWED.get_id(), refusal });
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn log_in(&mut self, start: &StartOk) -> Result<(), Closing> {
        let refuse = |cause: String, advice| {
            let refusal = Refusal::new(cause, advice);
            Err(Closing { code: AMQPSoftError::ACCESSREFUSED.get_id(), refusal })
        };
        if let Some(mechanism) = refused_mechanism(start.mechanism.as_str().as_bytes()) {
            let cause = format!("a login by {mechanism} cannot pass through a gateway");
            return refuse(cause, "log in with a user name and a password");
        }
        if self.hides_remote_client && may_be_guest(start) {
            let cause = "guest may log in only from RabbitMQ's own machine".to_owned();
            return refuse(cause, "log in as another user");
        }
        let property = |name: &str| {
            let text =
                start.client_properties.inner().get(name).and_then(AMQPValue::as_long_string);
            let text = String::from_utf8_lossy(text?.as_bytes());
            Some(String::from_iter(text.chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARS)))
        };
        self.name = property("connection_name");
        self.language = property("platform").unwrap_or_default();
        Ok(())
    }

    pub fn subscriber(&self, channel: u16, consume_type: ConsumeType) -> Subscriber {
        let name = self.name.as_ref().map(|name| format!("{name} ")).unwrap_or_default();
        let client = format!("{name}{}#{channel}", self.address);
        Subscriber {
            client: client.parse().expect("it is short and printable"),
            address: self.address,
            language: self.language.clone(),
            protocol: Protocol::Amqp,
            consume_type,
            port: self.port.clone(),
        }
    }
}

/// Passes on RabbitMQ's frame on channel 0, without the offers that the gateway cannot keep.
pub(super) fn pass_to_client(frame: Frame<'_>, out: &mut BytesMut) -> Result<(), Malformed> {
    match method(frame)? {
        Some(AMQPMethod::Start(mut start)) => {
            let offered = start.mechanisms.as_bytes().split(|&byte| byte == b' ');
            let kept = Vec::from_iter(offered.filter(|name| refused_mechanism(name).is_none()));
            start.mechanisms = kept.join(&b' ').into();
            put_method(out, 0, start);
        }
        Some(AMQPMethod::Tune(mut tune)) => {
            tune.frame_max = limit_frame_size(tune.frame_max);
            put_method(out, 0, tune);
        }
        _ => out.extend_from_slice(frame.bytes),
    }
    Ok(())
}

/// An offer of 0 means any size.
pub(super) fn limit_frame_size(offered: u32) -> u32 {
    let most = MAX_CLIENT_FRAME as u32;
    if offered == 0 { most } else { offered.clamp(MIN_FRAME, most) }
}

fn method(frame: Frame<'_>) -> Result<Option<AMQPMethod>, Malformed> {
    // The text of a close may have been cut in the middle of a character.
    if !matches!(frame.kind, Kind::Method(id) if id != super::frame::id::CONNECTION_CLOSE) {
        return Ok(None);
    }
    Ok(match frame.decode()? {
        AMQPClass::Connection(method) => Some(method),
        _ => None,
    })
}

fn refused_mechanism(name: &[u8]) -> Option<&'static str> {
    REFUSED_MECHANISMS.into_iter().find(|refused| name.eq_ignore_ascii_case(refused.as_bytes()))
}

/// Whether the login is that of `guest`, or does not show whose it is.
fn may_be_guest(StartOk { mechanism, response, .. }: &StartOk) -> bool {
    let user = match mechanism.as_str() {
        "PLAIN" => response.as_bytes().split(|&byte| byte == 0).nth(1),
        "AMQPLAIN" => Headers(response.as_bytes()).get("LOGIN").and_then(|login| login.bytes()),
        _ => None,
    };
    user.is_none_or(|user| user == b"guest")
}

#[cfg(test)]
mod tests {
    use amq_protocol::protocol::connection::Start;

    use super::*;

    /// The cause for which a login is refused, if it is. RabbitMQ is on the gateway's machine.
    fn refusal(client: &str, mechanism: &str, response: &str) -> Option<String> {
        let [client, broker] = [client, "127.0.0.1:2"].map(|address| address.parse().unwrap());
        let (mechanism, response) = (mechanism.into(), response.into());
        let start = StartOk { mechanism, response, ..Default::default() };
        let closing = Handshake::new(client, Lane::NORMAL, broker).log_in(&start).err()?;
        Some(closing.refusal.cause)
    }

    #[test]
    fn a_client_gets_neither_the_gateways_identity_nor_its_place() {
        let (local, remote) = ("127.0.0.1:1", "192.0.2.1:1");
        assert_eq!(refusal(local, "PLAIN", "\0guest\0guest"), None);
        assert_eq!(refusal(remote, "PLAIN", "\0ann\0secret"), None);
        assert!(refusal(remote, "PLAIN", "\0guest\0guest").unwrap().starts_with("guest may"));
        assert!(refusal(local, "external", "").unwrap().starts_with("a login by EXTERNAL"));
    }

    #[test]
    fn a_login_by_certificate_is_not_offered() {
        let [mut offer, mut out] = <[BytesMut; 2]>::default();
        let mechanisms = "EXTERNAL PLAIN GSSAPI AMQPLAIN".into();
        put_method(&mut offer, 0, Start { mechanisms, ..Default::default() });
        pass_to_client(Frame::all(&offer).next().unwrap(), &mut out).unwrap();
        let passed: Start = Frame::all(&out).next().unwrap().decode().unwrap();
        assert_eq!(passed.mechanisms.as_bytes(), b"PLAIN AMQPLAIN");
    }
}
