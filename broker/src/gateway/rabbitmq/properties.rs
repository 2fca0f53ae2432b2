//! A message's properties and headers. They are read in place, and what does not change keeps its
//! bytes and its order.

use std::borrow::Cow;

use amq_protocol::frame::WriteContext;
use amq_protocol::protocol::basic;
use amq_protocol::types::AMQPValue;
use amq_protocol::types::generation::gen_value;
use amq_protocol::types::parsing::parse_value;
use bytes::{BufMut, BytesMut};

use super::frame::{Frame, Kind, Malformed, Reader, put_frame, put_short_string};

/// How a property is encoded.
#[derive(Clone, Copy)]
enum Form {
    ShortString,
    Table,
    Bytes(usize),
}

/// The properties of the class `basic`, in order.
const FORMS: [Form; 14] = {
    use Form::{Bytes, ShortString as Text, Table};
    [
        Text,
        Text,
        Table,
        Bytes(1),
        Bytes(1),
        Text,
        Text,
        Text,
        Text,
        Bytes(8),
        Text,
        Text,
        Text,
        Text,
    ]
};
const HEADERS: usize = 2;
const MESSAGE_ID: usize = 8;
const USER_ID: usize = 11;

/// The content of a header frame.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Properties<'a> {
    pub body_size: u64,
    /// Each without its length.
    values: [Option<&'a [u8]>; FORMS.len()],
}

impl<'a> Properties<'a> {
    pub fn read(frame: Frame<'a>) -> Result<Properties<'a>, Malformed> {
        let mut fields = Reader(frame.payload());
        let (_class_and_weight, body_size, flags) = (fields.u32()?, fields.u64()?, fields.u16()?);
        let mut values = [None; FORMS.len()];
        for (index, form) in FORMS.into_iter().enumerate() {
            if flags & flag(index) != 0 {
                values[index] = Some(match form {
                    Form::ShortString => fields.short_string()?,
                    Form::Table => fields.long_string()?,
                    Form::Bytes(count) => fields.take(count)?,
                });
            }
        }
        Ok(Properties { body_size, values })
    }

    pub fn write(&self, out: &mut BytesMut, channel: u16) {
        put_frame(out, Kind::Header, channel, |out| {
            out.put_u16(basic::CLASS_ID);
            out.put_u16(0);
            out.put_u64(self.body_size);
            let present = (0..FORMS.len()).filter(|&index| self.values[index].is_some());
            out.put_u16(present.map(flag).sum());
            for (form, value) in FORMS.into_iter().zip(self.values) {
                let Some(value) = value else { continue };
                match form {
                    Form::ShortString => put_short_string(out, value),
                    Form::Table => put_long_string(out, value),
                    Form::Bytes(_) => out.put_slice(value),
                }
            }
        });
    }

    pub fn headers(&self) -> Headers<'a> {
        Headers(self.values[HEADERS].unwrap_or_default())
    }

    pub fn with_headers(mut self, headers: &'a NewHeaders) -> Properties<'a> {
        self.values[HEADERS] = Some(&headers.0);
        self
    }

    pub fn message_id(&self) -> Option<&'a [u8]> {
        self.values[MESSAGE_ID]
    }

    pub fn user_id(&self) -> Option<&'a [u8]> {
        self.values[USER_ID]
    }

    pub fn with_user_id(mut self, user_id: Option<&'a [u8]>) -> Properties<'a> {
        self.values[USER_ID] = user_id;
        self
    }
}

fn flag(index: usize) -> u16 {
    0x8000 >> index
}

fn put_long_string(out: &mut impl BufMut, bytes: &[u8]) {
    out.put_u32(bytes.len() as u32);
    out.put_slice(bytes);
}

/// A table's names and values. It ends at an entry that cannot be read, which RabbitMQ refuses.
#[derive(Clone, Copy)]
pub(super) struct Headers<'a>(pub &'a [u8]);

impl<'a> Headers<'a> {
    pub fn get(mut self, name: &str) -> Option<Value<'a>> {
        self.find_map(|(each, value)| (each == name.as_bytes()).then_some(value))
    }
}

impl<'a> Iterator for Headers<'a> {
    type Item = (&'a [u8], Value<'a>);

    fn next(&mut self) -> Option<Self::Item> {
        let mut fields = Reader(self.0);
        let name = fields.short_string().ok()?;
        let start = fields.0;
        let size = match fields.u8().ok()? {
            b'V' => 0,
            b't' | b'b' | b'B' => 1,
            b's' | b'u' | b'U' => 2,
            b'I' | b'i' | b'f' => 4,
            b'D' => 5,
            b'l' | b'L' | b'd' | b'T' => 8,
            b'S' | b'x' | b'A' | b'F' => fields.u32().ok()? as usize,
            _ => return None,
        };
        fields.take(size).ok()?;
        self.0 = fields.0;
        Some((name, Value(&start[..start.len() - self.0.len()])))
    }
}

/// A header's value, with its type.
#[derive(Clone, Copy)]
pub(super) struct Value<'a>(&'a [u8]);

impl<'a> Value<'a> {
    /// The content of a string or a byte array.
    pub fn bytes(self) -> Option<&'a [u8]> {
        match self.0 {
            [b'S' | b'x', _, _, _, _, content @ ..] => Some(content),
            _ => None,
        }
    }

    pub fn decode(self) -> Option<AMQPValue> {
        Some(parse_value(self.0).ok()?.1)
    }

    /// A string, a number or a boolean as a rule sees it.
    pub fn text(self) -> Option<Cow<'a, str>> {
        if let Some(bytes) = self.bytes() {
            return Some(String::from_utf8_lossy(bytes));
        }
        if matches!(self.0, [b'A' | b'F', ..]) {
            return None;
        }
        Some(Cow::Owned(match self.decode()? {
            AMQPValue::Boolean(value) => value.to_string(),
            AMQPValue::ShortShortInt(value) => value.to_string(),
            AMQPValue::ShortShortUInt(value) => value.to_string(),
            AMQPValue::ShortInt(value) => value.to_string(),
            AMQPValue::ShortUInt(value) => value.to_string(),
            AMQPValue::LongInt(value) => value.to_string(),
            AMQPValue::LongUInt(value) => value.to_string(),
            AMQPValue::LongLongInt(value) => value.to_string(),
            AMQPValue::Timestamp(value) => value.to_string(),
            AMQPValue::Float(value) => value.to_string(),
            AMQPValue::Double(value) => value.to_string(),
            AMQPValue::DecimalValue(decimal) => (f64::from(decimal.value.cast_signed())
                / 10f64.powi(decimal.scale.into()))
            .to_string(),
            _ => return None,
        }))
    }
}

/// A table that is being written.
#[derive(Default)]
pub(super) struct NewHeaders(Vec<u8>);

impl NewHeaders {
    /// Begins with the very bytes of `headers`.
    pub fn after(headers: Headers<'_>) -> NewHeaders {
        NewHeaders(headers.0.to_vec())
    }

    pub fn copy(&mut self, name: &[u8], value: Value<'_>) {
        put_short_string(&mut self.0, name);
        self.0.put_slice(value.0);
    }

    pub fn add_string(&mut self, name: impl AsRef<[u8]>, text: impl AsRef<[u8]>) {
        put_short_string(&mut self.0, name.as_ref());
        self.0.put_u8(b'S');
        put_long_string(&mut self.0, text.as_ref());
    }

    pub fn add(&mut self, name: &str, value: &AMQPValue) {
        let written = gen_value(value)(WriteContext::from(Vec::new()))
            .expect("it was decoded from a frame, or is a plain value");
        self.copy(name.as_bytes(), Value(&written.write));
    }
}

#[cfg(test)]
mod tests {
    use amq_protocol::frame::{AMQPContentHeader, AMQPFrame, gen_frame};
    use amq_protocol::types::{DecimalValue, FieldTable};

    use super::*;

    #[test]
    fn all_that_the_library_writes_is_read_and_written_back_unchanged() {
        let values = [
            (AMQPValue::Boolean(true), Some("true")),
            (AMQPValue::ShortShortInt(-1), Some("-1")),
            (AMQPValue::ShortInt(-2), Some("-2")),
            (AMQPValue::ShortUInt(2), Some("2")),
            (AMQPValue::LongInt(-3), Some("-3")),
            (AMQPValue::LongLongInt(1 << 40), Some("1099511627776")),
            (AMQPValue::Float(0.5), Some("0.5")),
            (AMQPValue::Double(1.5), Some("1.5")),
            (AMQPValue::DecimalValue(DecimalValue { scale: 2, value: 125 }), Some("1.25")),
            (AMQPValue::Timestamp(7), Some("7")),
            (AMQPValue::LongString("Oslo".into()), Some("Oslo")),
            (AMQPValue::ByteArray(b"raw"[..].into()), Some("raw")),
            (AMQPValue::FieldArray(vec![AMQPValue::Void].into()), None),
            (AMQPValue::FieldTable(FieldTable::default()), None),
            (AMQPValue::Void, None),
        ];
        let mut table = FieldTable::default();
        for (index, (value, _)) in values.iter().enumerate() {
            table.insert(index.to_string().into(), value.clone());
        }
        let properties = basic::AMQPProperties::default()
            .with_content_encoding("utf-8".into())
            .with_headers(table)
            .with_priority(3)
            .with_message_id("id".into())
            .with_timestamp(1)
            .with_user_id("ann".into())
            .with_cluster_id("c".into());
        let header = AMQPContentHeader { class_id: basic::CLASS_ID, body_size: 9, properties };
        let bytes = gen_frame(&AMQPFrame::Header(3, header))(Vec::new().into()).unwrap().write;

        let read = Properties::read(Frame::all(&bytes).next().unwrap()).unwrap();
        assert_eq!((read.message_id(), read.user_id()), (Some(&b"id"[..]), Some(&b"ann"[..])));
        for (index, (_, text)) in values.iter().enumerate() {
            assert_eq!(read.headers().get(&index.to_string()).unwrap().text().as_deref(), *text);
        }
        let mut again = BytesMut::new();
        read.write(&mut again, 3);
        assert_eq!(again, bytes);
    }
}
