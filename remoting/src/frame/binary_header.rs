//! The `ROCKETMQ` header: fixed-width numbers, then length-prefixed strings.

use super::command::{Command, Encoding, Envelope, Kind};
use super::error::{EncodeError, FrameError};
use super::fields::{Fields, Span};
use super::writer::{FieldWriter, ToFields};
use crate::cursor::Cursor;
use crate::{Language, RequestCode};

pub(super) fn decode<'a>(header: &'a [u8], command: &mut Command<'a>) -> Result<(), FrameError> {
    let mut header = Cursor(header);
    (command.code, command.envelope) =
        read_numbers(&mut header).ok_or(FrameError::Binary("numbers"))?;
    command.remark =
        String::from_utf8_lossy(header.prefixed(Cursor::i32).ok_or(FrameError::Binary("remark"))?);
    let mut block = Cursor(header.prefixed(Cursor::i32).ok_or(FrameError::Binary("fields"))?);

    // The lengths between the strings are not text, so the strings are gathered into one allocation.
    let fields = &mut command.fields;
    fields.copied.reserve(block.0.len());
    while !block.0.is_empty() {
        let name = block.prefixed(Cursor::i16).ok_or(FrameError::Binary("field names"))?;
        let value = block.prefixed(Cursor::i32).ok_or(FrameError::Binary("field values"))?;
        // Java reads an empty value as absent.
        if !value.is_empty() {
            let name = copy(fields, name);
            let value = copy(fields, value);
            fields.spans.push(name, value)?;
        }
    }
    Ok(())
}

fn read_numbers(header: &mut Cursor<'_>) -> Option<(i32, Envelope)> {
    let code = header.i16()?;
    let envelope = Envelope {
        encoding: Encoding::Binary,
        language: Language::from_ordinal(header.u8()?),
        version: header.i16()?.into(),
        opaque: header.i32()?,
        kind: Kind::from_flag(header.i32()?),
    };
    let code = if envelope.kind == Kind::Reply {
        code.into()
    } else {
        RequestCode::from_truncated(code).0
    };
    Some((code, envelope))
}

fn copy(fields: &mut Fields<'_>, text: &[u8]) -> Span {
    let start = fields.copied.len();
    fields.copied.push_str(&String::from_utf8_lossy(text));
    (start..fields.copied.len()).into()
}

/// The names and values of `fields` as they would be sent. `text` is an empty buffer to hold them.
pub(crate) fn list_fields<'t>(
    fields: &impl ToFields,
    text: &'t mut Vec<u8>,
) -> Result<impl Iterator<Item = (&'t str, &'t str)>, EncodeError> {
    let mut writer = FieldWriter::new(text, Encoding::Binary);
    fields.write_fields(&mut writer);
    if writer.name_too_long {
        return Err(EncodeError::NameTooLong);
    }
    let mut block = Cursor(text);
    Ok(std::iter::from_fn(move || {
        let name = block.prefixed(Cursor::i16)?;
        let value = block.prefixed(Cursor::i32)?;
        str::from_utf8(name).ok().zip(str::from_utf8(value).ok())
    }))
}

/// Lengths that overflow their 32 bits belong to a frame that the caller then refuses as too large.
pub(super) fn encode(
    out: &mut Vec<u8>,
    envelope: &Envelope,
    code: i32,
    remark: &str,
    fields: &impl ToFields,
) -> Result<(), EncodeError> {
    out.extend_from_slice(&(code as i16).to_be_bytes());
    out.push(envelope.language as u8);
    out.extend_from_slice(&(envelope.version as i16).to_be_bytes());
    out.extend_from_slice(&envelope.opaque.to_be_bytes());
    out.extend_from_slice(&(envelope.kind as i32).to_be_bytes());
    out.extend_from_slice(&(remark.len() as u32).to_be_bytes());
    out.extend_from_slice(remark.as_bytes());

    let length = out.len()..out.len() + size_of::<u32>();
    out.resize(length.end, 0);
    let mut writer = FieldWriter::new(out, Encoding::Binary);
    fields.write_fields(&mut writer);
    if writer.name_too_long {
        return Err(EncodeError::NameTooLong);
    }
    let block_bytes = (out.len() - length.end) as u32;
    out[length].copy_from_slice(&block_bytes.to_be_bytes());
    Ok(())
}
