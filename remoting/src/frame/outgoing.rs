//! Requests and replies on their way out. They hold their parts as given, borrowed or owned, and nothing is
//! formatted until the frame is written.

use std::fmt::Display;

use serde::Serialize;

use super::error::EncodeError;
use super::writer::ToFields;
use crate::fastjson::{self, Json, StandardJson};
use crate::{RequestCode, ResponseCode};

/// What a [`Request`] and a [`Reply`] share: a code, a remark, fields and a body.
#[derive(Debug, Clone)]
#[must_use]
pub struct Outgoing<C, F = (), B = ()> {
    pub(crate) code: C,
    pub(crate) remark: String,
    pub(crate) fields: F,
    pub(crate) body: B,
}

/// A request to send.
pub type Request<F = (), B = ()> = Outgoing<RequestCode, F, B>;

/// A reply to send.
pub type Reply<F = (), B = ()> = Outgoing<ResponseCode, F, B>;

/// A header that belongs to one request code.
pub trait RequestHeader: ToFields {
    /// That code.
    const CODE: RequestCode;
}

impl Request {
    /// A request with no fields and no body yet.
    pub fn new(code: RequestCode) -> Self {
        Self { code, remark: String::new(), fields: (), body: () }
    }

    /// The request that `header` belongs to.
    pub fn of<H: RequestHeader>(header: H) -> Request<H> {
        Self::new(H::CODE).fields(header)
    }
}

impl Reply {
    /// A reply with no fields and no body yet.
    pub fn new(code: ResponseCode) -> Self {
        Self { code, remark: String::new(), fields: (), body: () }
    }

    /// A reply with code 0.
    pub fn success() -> Self {
        Self::new(ResponseCode::SUCCESS)
    }

    /// A refusal and its reason.
    pub fn error(code: ResponseCode, reason: impl Display) -> Self {
        Self::new(code).remark(reason)
    }
}

impl<C, F, B> Outgoing<C, F, B> {
    /// Sets the remark.
    pub fn remark(self, remark: impl Display) -> Self {
        Self { remark: remark.to_string(), ..self }
    }

    /// Sets the fields. Give a pair to send more than one set: `(header, [("grayFlag", true)])`.
    pub fn fields<T: ToFields>(self, fields: T) -> Outgoing<C, T, B> {
        Outgoing { code: self.code, remark: self.remark, fields, body: self.body }
    }

    /// Sets the body.
    pub fn body<T: Body>(self, body: T) -> Outgoing<C, F, T> {
        Outgoing { code: self.code, remark: self.remark, fields: self.fields, body }
    }

    /// Sets the body to `value` in fastjson's dialect.
    pub fn json<T: Serialize>(self, value: T) -> Outgoing<C, F, Json<T>> {
        self.body(Json(value))
    }
}

/// Something that can be copied into a frame as its body.
pub trait Body {
    /// Appends the body to `out`, whose earlier content must be left alone.
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError>;
}

/// A body made of several slices, such as stored records. It wraps anything that can be iterated again.
#[derive(Debug, Clone)]
pub struct Slices<I>(pub I);

impl<I: IntoIterator<Item: AsRef<[u8]>> + Clone> Body for Slices<I> {
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.0.clone().into_iter().try_for_each(|slice| slice.as_ref().write_body(out))
    }
}

impl<T: Serialize> Body for Json<T> {
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        Ok(fastjson::append(out, &self.0)?)
    }
}

impl<T: Serialize> Body for StandardJson<T> {
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        Ok(fastjson::append_standard(out, &self.0)?)
    }
}

impl Body for () {
    fn write_body(&self, _: &mut Vec<u8>) -> Result<(), EncodeError> {
        Ok(())
    }
}

impl<T: Body + ?Sized> Body for &T {
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        (**self).write_body(out)
    }
}

impl<const N: usize> Body for [u8; N] {
    fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
        self.as_slice().write_body(out)
    }
}

macro_rules! byte_bodies {
    ($($type:ty),*) => {$(
        impl Body for $type {
            #[inline]
            fn write_body(&self, out: &mut Vec<u8>) -> Result<(), EncodeError> {
                out.extend_from_slice(self.as_ref());
                Ok(())
            }
        }
    )*};
}

byte_bodies!([u8], Vec<u8>, std::borrow::Cow<'_, [u8]>, bytes::Bytes, str, String);
