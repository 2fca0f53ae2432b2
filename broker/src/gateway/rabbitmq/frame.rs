//! The frames of AMQP 0-9-1.
//!
//! A frame is passed on as its own bytes unless it changes. Most methods are decoded by
//! `amq-protocol`. Those that come with every message are read in place with a [`Reader`]: that
//! allocates nothing, and a routing key need not be UTF-8.

use amq_protocol::frame::{AMQPFrame, WriteContext, gen_frame, parse_frame};
use amq_protocol::protocol::{AMQPClass, basic, channel, connection, constants, queue, tx};
use bytes::{BufMut, BytesMut};

pub(super) const PROTOCOL_HEADER: &[u8] = b"AMQP\x00\x00\x09\x01";
/// The largest frame size that a client is offered. RabbitMQ's default is 128 KiB.
pub(super) const MAX_CLIENT_FRAME: usize = 1024 * 1024;
/// RabbitMQ sends a message's properties in one frame, whatever size was agreed.
pub(super) const MAX_BROKER_FRAME: usize = 16 * 1024 * 1024;
/// The type, the channel and the size.
const PREFIX_BYTES: usize = 7;
/// What a frame has besides its payload.
pub(super) const OVERHEAD: usize = PREFIX_BYTES + 1;

/// A class and a method of it.
pub(super) type MethodId = (u16, u16);

macro_rules! method_ids {
    ($($name:ident = $class:ident::$method:ident,)+) => {
        $(pub(in super::super) const $name: MethodId = ($class::CLASS_ID, $class::$method::METHOD_ID);)+
    };
}

/// The methods that the gateway looks at.
pub(super) mod id {
    use super::{MethodId, basic, channel, connection, queue, tx};

    method_ids! {
        CONNECTION_CLOSE = connection::Close,
        CHANNEL_OPEN = channel::Open,
        CHANNEL_CLOSE = channel::Close,
        CHANNEL_CLOSE_OK = channel::CloseOk,
        DECLARE = queue::Declare,
        DECLARE_OK = queue::DeclareOk,
        DELETE = queue::Delete,
        CONSUME = basic::Consume,
        CONSUME_OK = basic::ConsumeOk,
        CANCEL = basic::Cancel,
        CANCEL_OK = basic::CancelOk,
        PUBLISH = basic::Publish,
        RETURN = basic::Return,
        DELIVER = basic::Deliver,
        GET = basic::Get,
        GET_OK = basic::GetOk,
        GET_EMPTY = basic::GetEmpty,
        ACK = basic::Ack,
        REJECT = basic::Reject,
        NACK = basic::Nack,
        RECOVER = basic::Recover,
        RECOVER_ASYNC = basic::RecoverAsync,
        RECOVER_OK = basic::RecoverOk,
        TX_SELECT = tx::Select,
        COMMIT = tx::Commit,
        COMMIT_OK = tx::CommitOk,
        ROLLBACK = tx::Rollback,
    }
}

/// Why bytes are not AMQP.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("a frame has an unknown type")]
    Kind,
    #[error("a frame is over the limit of {0} bytes")]
    TooLarge(usize),
    #[error("a frame does not end where its size says")]
    End,
    #[error("a frame's fields cannot be read")]
    Fields,
    #[error("the frames of a message are out of order, or do not have its size")]
    Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Method(MethodId),
    /// The properties of a message.
    Header,
    Body,
    Heartbeat,
}

/// One whole frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Frame<'a> {
    pub kind: Kind,
    pub channel: u16,
    pub bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first frame of `input`, once all of it is there.
    pub fn first(input: &'a [u8], limit: usize) -> Result<Option<Frame<'a>>, Malformed> {
        let Some(prefix) = input.get(..PREFIX_BYTES) else { return Ok(None) };
        let mut prefix = Reader(prefix);
        let (kind, channel, size) = (prefix.u8()?, prefix.u16()?, prefix.u32()? as usize);
        let kind = match kind {
            constants::FRAME_METHOD => None,
            constants::FRAME_HEADER => Some(Kind::Header),
            constants::FRAME_BODY => Some(Kind::Body),
            constants::FRAME_HEARTBEAT => Some(Kind::Heartbeat),
            _ => return Err(Malformed::Kind),
        };
        if size > limit {
            return Err(Malformed::TooLarge(limit));
        }
        let Some(bytes) = input.get(..size + OVERHEAD) else { return Ok(None) };
        if bytes.last() != Some(&constants::FRAME_END) {
            return Err(Malformed::End);
        }
        let mut payload = Reader(&bytes[PREFIX_BYTES..][..size]);
        let kind = match kind {
            Some(kind) => kind,
            None => Kind::Method((payload.u16()?, payload.u16()?)),
        };
        Ok(Some(Frame { kind, channel, bytes }))
    }

    /// The frames in bytes that the gateway has checked or written itself.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Frame<'a>> {
        std::iter::from_fn(move || {
            let frame = Frame::first(bytes, usize::MAX).ok()??;
            bytes = &bytes[frame.bytes.len()..];
            Some(frame)
        })
    }

    pub fn payload(&self) -> &'a [u8] {
        &self.bytes[PREFIX_BYTES..self.bytes.len() - 1]
    }

    /// The fields of a method.
    pub fn fields(&self) -> Reader<'a> {
        Reader(self.payload().get(size_of::<MethodId>()..).unwrap_or_default())
    }

    /// Decodes a method, which must be a `T`.
    pub fn decode<T: Method>(&self) -> Result<T, Malformed> {
        match parse_frame(self.bytes) {
            Ok((_, AMQPFrame::Method(_, class))) => T::from_class(class).ok_or(Malformed::Fields),
            _ => Err(Malformed::Fields),
        }
    }
}

/// Reads the fields of a frame in order.
#[derive(Clone, Copy)]
pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed::Fields)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed::Fields)
    }

    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_be_bytes)
    }

    pub fn short_string(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u8()?;
        self.take(length.into())
    }

    pub fn long_string(&mut self) -> Result<&'a [u8], Malformed> {
        let length = self.u32()?;
        self.take(length as usize)
    }
}

/// Writes at most the 255 bytes that a short string can have.
pub(super) fn put_short_string(out: &mut impl BufMut, text: &[u8]) {
    let length = u8::try_from(text.len()).unwrap_or(u8::MAX);
    out.put_u8(length);
    out.put_slice(&text[..length.into()]);
}

/// Writes a frame with the payload that `write` adds.
pub(super) fn put_frame(
    out: &mut BytesMut,
    kind: Kind,
    channel: u16,
    write: impl FnOnce(&mut BytesMut),
) {
    out.put_u8(match kind {
        Kind::Method(_) => constants::FRAME_METHOD,
        Kind::Header => constants::FRAME_HEADER,
        Kind::Body => constants::FRAME_BODY,
        Kind::Heartbeat => constants::FRAME_HEARTBEAT,
    });
    out.put_u16(channel);
    out.put_u32(0);
    let start = out.len();
    if let Kind::Method((class, method)) = kind {
        out.put_u16(class);
        out.put_u16(method);
    }
    write(out);
    let size = ((out.len() - start) as u32).to_be_bytes();
    out[start - size.len()..start].copy_from_slice(&size);
    out.put_u8(constants::FRAME_END);
}

pub(super) fn put_heartbeat(out: &mut BytesMut) {
    put_frame(out, Kind::Heartbeat, 0, |_| {});
}

pub(super) fn put_method(out: &mut BytesMut, channel: u16, method: impl Method) {
    let frame = AMQPFrame::Method(channel, method.into_class());
    let written = gen_frame(&frame)(WriteContext::from(Vec::new()))
        .expect("its fields were decoded from a frame, or have been checked");
    out.extend_from_slice(&written.write);
}

/// A method of `amq-protocol`, without the two enums around it.
pub(super) trait Method: Sized {
    fn into_class(self) -> AMQPClass;
    fn from_class(class: AMQPClass) -> Option<Self>;
}

impl Method for AMQPClass {
    fn into_class(self) -> AMQPClass {
        self
    }

    fn from_class(class: AMQPClass) -> Option<AMQPClass> {
        Some(class)
    }
}

macro_rules! methods {
    ($($class:ident, $module:ident: $($method:ident)+;)+) => {$($(
        impl Method for amq_protocol::protocol::$module::$method {
            fn into_class(self) -> AMQPClass {
                AMQPClass::$class(amq_protocol::protocol::$module::AMQPMethod::$method(self))
            }

            fn from_class(class: AMQPClass) -> Option<Self> {
                use amq_protocol::protocol::$module::AMQPMethod;
                match class {
                    AMQPClass::$class(AMQPMethod::$method(method)) => Some(method),
                    _ => None,
                }
            }
        }
    )+)+};
}

methods! {
    Connection, connection: Start StartOk Tune TuneOk Open OpenOk Close CloseOk;
    Channel, channel: Open OpenOk Close CloseOk;
    Exchange, exchange: Declare DeclareOk;
    Queue, queue: Declare DeclareOk Bind BindOk Unbind UnbindOk Delete DeleteOk;
    Basic, basic: Qos QosOk Consume ConsumeOk Cancel CancelOk Get Recover;
    Tx, tx: Select Commit CommitOk Rollback;
    Confirm, confirm: Select SelectOk;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_waits_for_its_last_byte_and_reads_back() {
        let (mut bytes, get) = (BytesMut::new(), basic::Get { queue: "Q".into(), no_ack: true });
        put_method(&mut bytes, 7, get.clone());
        assert!((0..bytes.len()).all(|end| Frame::first(&bytes[..end], 99).unwrap().is_none()));
        let frame = Frame::first(&bytes, 99).unwrap().unwrap();
        assert_eq!((frame.kind, frame.channel), (Kind::Method(id::GET), 7));
        assert_eq!(frame.decode(), Ok(get));
    }

    #[test]
    fn a_bad_frame_is_refused_as_soon_as_it_shows() {
        for (bytes, cause) in [
            (&b"GET / HTTP/1.1"[..], Malformed::Kind),
            (b"\x01\0\0\xff\xff\xff\xff", Malformed::TooLarge(99)),
            (b"\x08\0\0\0\0\0\0\0", Malformed::End),
            (b"\x01\0\0\0\0\0\x01\0\xce", Malformed::Fields),
        ] {
            assert_eq!(Frame::first(bytes, 99).unwrap_err(), cause);
        }
    }
}
