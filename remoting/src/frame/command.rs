//! A decoded frame, and the part of a header that belongs to the connection rather than to the message.

use std::borrow::Cow;

use serde::Deserialize;

use super::error::FieldError;
use super::fields::{Fields, FromFields};
use crate::{Language, RequestCode, ResponseCode, fastjson};

/// How a header is written.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Encoding {
    /// JSON, which every client reads.
    #[default]
    Json = 0,
    /// Apache's `ROCKETMQ` encoding, which C++ clients cannot read.
    Binary = 1,
}

/// Whether a frame is a request or a reply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Kind {
    /// A request that wants a reply. Go and C++ send their one-way requests like this too, and discard the reply.
    #[default]
    Request = 0,
    /// A reply.
    Reply = 1,
    /// A request that must not be answered.
    Oneway = 2,
}

impl Kind {
    pub(super) fn from_flag(flag: i32) -> Self {
        if flag & Self::Reply as i32 != 0 {
            Self::Reply
        } else if flag & Self::Oneway as i32 != 0 {
            Self::Oneway
        } else {
            Self::Request
        }
    }
}

/// Who sent a frame, in which form, and which exchange it belongs to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Envelope {
    /// Request or reply.
    pub kind: Kind,
    /// The number that ties a reply to its request. Each side counts its own.
    pub opaque: i32,
    /// The header's encoding.
    pub encoding: Encoding,
    /// The sender's language.
    pub language: Language,
    /// The sender's release, as an ordinal of Apache's `MQVersion`: 409 is 4.9.8 and 513 is 5.5.0.
    pub version: i32,
}

/// A request or reply as it arrived, borrowing from the frame until [`into_owned`](Self::into_owned).
#[derive(Debug, Clone)]
pub struct Command<'a> {
    pub(super) code: i32,
    /// The sender, the encoding and the exchange.
    pub envelope: Envelope,
    /// Free text, usually the reason for a refusal; empty if there is none.
    pub remark: Cow<'a, str>,
    /// Every header field, known or not.
    pub fields: Fields<'a>,
    /// The body, which may be empty.
    pub body: Cow<'a, [u8]>,
}

impl<'a> Command<'a> {
    pub(super) fn blank(body: &'a [u8]) -> Self {
        Self {
            code: 0,
            envelope: Envelope::default(),
            remark: "".into(),
            fields: Fields::default(),
            body: body.into(),
        }
    }

    /// The code, read as a request's.
    pub fn code(&self) -> RequestCode {
        RequestCode(self.code)
    }

    /// The code, read as a reply's.
    pub fn status(&self) -> ResponseCode {
        ResponseCode(self.code)
    }

    /// Reads the fields as a typed header.
    #[inline]
    pub fn header<'s, H: FromFields<'s>>(&'s self) -> Result<H, FieldError> {
        H::from_fields(&self.fields)
    }

    /// Reads the body as JSON in fastjson's dialect.
    pub fn json<'s, T: Deserialize<'s>>(&'s self) -> Result<T, fastjson::Error> {
        fastjson::from_slice(&self.body)
    }

    /// Copies what is borrowed, so that the command can outlive its frame.
    pub fn into_owned(self) -> Command<'static> {
        Command {
            code: self.code,
            envelope: self.envelope,
            remark: self.remark.into_owned().into(),
            fields: self.fields.into_owned(),
            body: self.body.into_owned().into(),
        }
    }
}
