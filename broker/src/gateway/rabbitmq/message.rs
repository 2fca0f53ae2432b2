//! A message that RabbitMQ has sent out, by `basic.deliver` or `basic.get-ok`.

use bytes::{BufMut, Bytes, BytesMut};

use super::frame::{Frame, Kind, Malformed, id, put_frame, put_short_string};
use super::properties::Properties;

/// The fields of the method that comes before a message.
#[derive(Clone, Copy, Debug)]
pub(super) struct Envelope<'a> {
    pub reader: ReadBy<'a>,
    pub tag: u64,
    pub redelivered: bool,
    pub exchange: &'a [u8],
    pub routing_key: &'a [u8],
}

#[derive(Clone, Copy, Debug)]
pub(super) enum ReadBy<'a> {
    Consumer { tag: &'a [u8] },
    Get { messages_left: u32 },
}

impl<'a> Envelope<'a> {
    pub fn read(frame: Frame<'a>) -> Result<Envelope<'a>, Malformed> {
        let mut fields = frame.fields();
        let is_delivery = frame.kind == Kind::Method(id::DELIVER);
        let consumer = is_delivery.then(|| fields.short_string()).transpose()?;
        let (tag, redelivered) = (fields.u64()?, fields.u8()? & 1 != 0);
        let (exchange, routing_key) = (fields.short_string()?, fields.short_string()?);
        let reader = match consumer {
            Some(tag) => ReadBy::Consumer { tag },
            None => ReadBy::Get { messages_left: fields.u32()? },
        };
        Ok(Envelope { reader, tag, redelivered, exchange, routing_key })
    }

    pub fn write(&self, out: &mut BytesMut, channel: u16) {
        let method = match self.reader {
            ReadBy::Consumer { .. } => id::DELIVER,
            ReadBy::Get { .. } => id::GET_OK,
        };
        put_frame(out, Kind::Method(method), channel, |out| {
            if let ReadBy::Consumer { tag } = self.reader {
                put_short_string(out, tag);
            }
            out.put_u64(self.tag);
            out.put_u8(self.redelivered.into());
            put_short_string(out, self.exchange);
            put_short_string(out, self.routing_key);
            if let ReadBy::Get { messages_left } = self.reader {
                out.put_u32(messages_left);
            }
        });
    }
}

/// All of a message but its body.
#[derive(Clone, Copy, Debug)]
pub(super) struct Head<'a> {
    pub envelope: Envelope<'a>,
    pub properties: Properties<'a>,
}

impl<'a> Head<'a> {
    /// Reads the first two frames of a message.
    pub fn read(frames: &'a [u8]) -> Result<Head<'a>, Malformed> {
        let mut frames = Frame::all(frames);
        let (method, header) = frames.next().zip(frames.next()).ok_or(Malformed::Content)?;
        Ok(Head { envelope: Envelope::read(method)?, properties: Properties::read(header)? })
    }

    pub fn write(&self, out: &mut BytesMut, channel: u16) {
        self.envelope.write(out, channel);
        self.properties.write(out, channel);
    }
}

/// All the frames of a message.
#[derive(Clone, Debug)]
pub(super) struct Message(pub Bytes);

impl Message {
    pub fn head(&self) -> Result<Head<'_>, Malformed> {
        Head::read(&self.0)
    }

    pub fn body_frames(&self) -> &[u8] {
        &self.0[Frame::all(&self.0).take(2).map(|frame| frame.bytes.len()).sum()..]
    }

    /// The parts of its body.
    pub fn body(&self) -> impl Iterator<Item = &[u8]> {
        Frame::all(self.body_frames()).map(|frame| frame.payload())
    }
}

/// Which frame of a message comes next on a channel, in one direction.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Expected {
    #[default]
    Method,
    Header,
    Body {
        bytes: u64,
    },
}

impl Expected {
    /// Goes past one frame, which must be in its place.
    pub fn advance(&mut self, frame: Frame<'_>) -> Result<(), Malformed> {
        let bytes = match (*self, frame.kind) {
            (Expected::Method, Kind::Method(method)) => {
                if matches!(method, id::PUBLISH | id::DELIVER | id::GET_OK | id::RETURN) {
                    *self = Expected::Header;
                }
                return Ok(());
            }
            (Expected::Header, Kind::Header) => {
                // The class and the weight come first, where a method has its id.
                frame.fields().u64()?
            }
            (Expected::Body { bytes }, Kind::Body) => {
                bytes.checked_sub(frame.payload().len() as u64).ok_or(Malformed::Content)?
            }
            _ => return Err(Malformed::Content),
        };
        *self = if bytes == 0 { Expected::Method } else { Expected::Body { bytes } };
        Ok(())
    }
}
