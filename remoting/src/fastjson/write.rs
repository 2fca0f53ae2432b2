//! Writes the dialect by giving serde_json a formatter that leaves integer keys bare.

use std::io::{self, Write};

use serde::ser::{Error as _, Serialize, Serializer};
use serde_json::ser::{CharEscape, CompactFormatter, Formatter};

use super::error::Error;

/// Writes `value` as fastjson would: compact, with integer keys unquoted.
pub fn to_vec<T: Serialize + ?Sized>(value: &T) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    append(&mut out, value)?;
    Ok(out)
}

/// A body in fastjson's dialect.
#[derive(Debug, Clone)]
pub struct Json<T>(pub T);

/// A body in compact, standard JSON, with integer keys quoted.
#[derive(Debug, Clone)]
pub struct StandardJson<T>(pub T);

/// For `#[serde(serialize_with)]`: writes a map whose keys are objects. Reading one needs no attribute.
///
/// serde_json refuses such keys, so the map travels as ready-made bytes. Only this module's writer understands them.
pub fn object_keys<'m, M, K, V, S>(map: &'m M, serializer: S) -> Result<S::Ok, S::Error>
where
    &'m M: IntoIterator<Item = (K, V)>,
    K: Serialize,
    V: Serialize,
    S: Serializer,
{
    let mut text = vec![b'{'];
    for (key, value) in map {
        if text.len() > 1 {
            text.push(b',');
        }
        write(&mut text, &key).map_err(S::Error::custom)?;
        text.push(b':');
        write(&mut text, &value).map_err(S::Error::custom)?;
    }
    text.push(b'}');
    serializer.serialize_bytes(&text)
}

/// Appends `value` in fastjson's dialect.
pub(crate) fn append<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> Result<(), Error> {
    write(out, value).map_err(shape_error)
}

/// Appends `value` as standard JSON.
pub(crate) fn append_standard<T: Serialize>(out: &mut Vec<u8>, value: &T) -> Result<(), Error> {
    serde_json::to_writer(out, value).map_err(shape_error)
}

fn write<T: Serialize + ?Sized>(out: &mut Vec<u8>, value: &T) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, Dialect::default()))
}

fn shape_error(error: serde_json::Error) -> Error {
    Error::Shape(error.to_string())
}

/// serde_json begins a string before it is known whether a key is an integer. So the opening quote
/// of a key is written only when its content comes.
#[derive(Default, PartialEq)]
enum Dialect {
    #[default]
    Plain,
    KeyAhead,
    QuotePending,
    BareKey,
}

impl Dialect {
    fn write_pending_quote<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        if std::mem::take(self) == Self::QuotePending { out.write_all(b"\"") } else { Ok(()) }
    }
}

/// Content that leaves a key bare.
macro_rules! bare {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<W: Write + ?Sized>(&mut self, out: &mut W, value: $type) -> io::Result<()> {
            if *self == Self::QuotePending {
                *self = Self::BareKey;
            }
            CompactFormatter.$method(out, value)
        }
    )*};
}

/// Content that makes a key a string.
macro_rules! quoted {
    ($($method:ident($type:ty)),*) => {$(
        fn $method<W: Write + ?Sized>(&mut self, out: &mut W, value: $type) -> io::Result<()> {
            self.write_pending_quote(out)?;
            CompactFormatter.$method(out, value)
        }
    )*};
}

impl Formatter for Dialect {
    bare!(write_i8(i8), write_i16(i16), write_i32(i32), write_i64(i64), write_i128(i128));
    bare!(write_u8(u8), write_u16(u16), write_u32(u32), write_u64(u64), write_u128(u128));
    quoted!(write_string_fragment(&str), write_char_escape(CharEscape));
    quoted!(write_bool(bool), write_f32(f32), write_f64(f64));

    fn begin_object_key<W: Write + ?Sized>(&mut self, out: &mut W, first: bool) -> io::Result<()> {
        *self = Self::KeyAhead;
        CompactFormatter.begin_object_key(out, first)
    }

    fn begin_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        if *self == Self::KeyAhead {
            *self = Self::QuotePending;
            return Ok(());
        }
        out.write_all(b"\"")
    }

    fn end_string<W: Write + ?Sized>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(match std::mem::take(self) {
            Self::BareKey => b"",
            Self::QuotePending => b"\"\"",
            Self::Plain | Self::KeyAhead => b"\"",
        })
    }

    fn write_byte_array<W: Write + ?Sized>(&mut self, out: &mut W, text: &[u8]) -> io::Result<()> {
        out.write_all(text)
    }
}
