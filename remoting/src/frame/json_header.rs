//! The JSON header, read in one pass. Unknown keys are skipped, and a null stands for an absent value.

use super::command::{Command, Encoding, Envelope, Kind};
use super::error::FrameError;
use super::fields::{Span, Spans};
use super::writer::{FieldWriter, ToFields};
use crate::Language;
use crate::json::{Scanner, SyntaxError, Text, is_other_spelling, write_escaped};

pub(super) fn decode<'a>(header: &'a [u8], command: &mut Command<'a>) -> Result<(), FrameError> {
    // Java replaces what is not UTF-8, and C++ programs do put such bytes in keys and tags.
    // `String::from_utf8_lossy` gives the same text, but has no fast path for ASCII.
    let (source, _) = encoding_rs::UTF_8.decode_without_bom_handling(header);
    let mut reader = Reader { scanner: Scanner::new(&source), unescaped: String::new() };
    reader.read_header(command)?;
    command.fields.copied = reader.unescaped;
    command.fields.source = source;
    Ok(())
}

/// The key of the header that `key` stands for, or else empty text.
#[inline(always)]
fn usual_spelling(key: &str) -> &'static str {
    const KEYS: [&str; 8] = [
        "code",
        "flag",
        "opaque",
        "version",
        "language",
        "remark",
        "extFields",
        "serializeTypeCurrentRPC",
    ];
    let exact = KEYS.into_iter().find(|&name| name == key);
    exact.or_else(|| KEYS.into_iter().find(|name| is_other_spelling(key, name))).unwrap_or_default()
}

struct Reader<'t> {
    scanner: Scanner<'t>,
    unescaped: String,
}

impl Reader<'_> {
    fn read_header(&mut self, command: &mut Command<'_>) -> Result<(), FrameError> {
        self.scanner.expect(b'{', "an object")?;
        let mut first = true;
        while let Some(key) = self.next_key(&mut first)? {
            match usual_spelling(self.resolve(key)) {
                "code" => command.code = self.integer()?,
                "flag" => command.envelope.kind = Kind::from_flag(self.integer()?),
                "opaque" => command.envelope.opaque = self.integer()?,
                "version" => command.envelope.version = self.integer()?,
                "language" => command.envelope.language = Language::from_wire(self.text()?),
                "remark" => command.remark = self.text()?.to_owned().into(),
                "extFields" => self.read_fields(&mut command.fields.spans)?,
                _ => _ = self.scanner.skip_value(1)?,
            }
        }
        Ok(self.scanner.expect_end()?)
    }

    fn read_fields(&mut self, spans: &mut Spans) -> Result<(), FrameError> {
        self.scanner.expect(b'{', "an object of fields")?;
        let mut first = true;
        while let Some(name) = self.next_key(&mut first)? {
            let value = self.scanner.value(&mut self.unescaped)?;
            spans.push(self.span(name), self.span(value))?;
            while let Some([name, value]) = self.scanner.plain_pair() {
                spans.push(name.into(), value.into())?;
            }
        }
        Ok(())
    }

    /// Moves to the next value of an open object that is not null, and returns its key.
    #[inline(always)]
    fn next_key(&mut self, first: &mut bool) -> Result<Option<Text>, SyntaxError> {
        if !*first && let Some(key) = self.scanner.plain_key() {
            return Ok(Some(Text::Source(key)));
        }
        while self.scanner.next_item(first, b'}')? {
            let key = self.scanner.string(&mut self.unescaped)?;
            self.scanner.expect(b':', "a colon")?;
            if !self.scanner.eat_null() {
                return Ok(Some(key));
            }
        }
        Ok(None)
    }

    fn text(&mut self) -> Result<&str, SyntaxError> {
        let value = self.scanner.value(&mut self.unescaped)?;
        Ok(self.resolve(value))
    }

    fn integer(&mut self) -> Result<i32, SyntaxError> {
        if let Some(number) = self.scanner.plain_integer() {
            return Ok(number);
        }
        self.text()?.parse().map_err(|_| self.scanner.expected("a 32-bit integer to end"))
    }

    #[inline]
    fn resolve(&self, text: Text) -> &str {
        match text {
            Text::Source(range) => &self.scanner.text()[range],
            Text::Unescaped(range) => &self.unescaped[range],
        }
    }

    #[inline]
    fn span(&self, text: Text) -> Span {
        let source_bytes = self.scanner.text().len();
        match text {
            Text::Source(range) => range.into(),
            Text::Unescaped(range) => (source_bytes + range.start..source_bytes + range.end).into(),
        }
    }
}

pub(super) fn encode(
    out: &mut Vec<u8>,
    envelope: &Envelope,
    code: i32,
    remark: &str,
    fields: &impl ToFields,
) {
    write_number(out, r#"{"code":"#, code);
    write_number(out, r#","flag":"#, envelope.kind as i32);
    write_number(out, r#","opaque":"#, envelope.opaque);
    write_number(out, r#","version":"#, envelope.version);
    out.extend_from_slice(br#","language":""#);
    out.extend_from_slice(envelope.language.name().as_bytes());
    if !remark.is_empty() {
        out.extend_from_slice(br#"","remark":""#);
        write_escaped(out, remark);
    }
    out.push(b'"');

    let without_fields = out.len();
    out.extend_from_slice(br#","extFields":{"#);
    fields.write_fields(&mut FieldWriter::new(out, Encoding::Json));
    match out.last_mut() {
        Some(last @ b',') => *last = b'}',
        _ => out.truncate(without_fields),
    }
    out.extend_from_slice(br#","serializeTypeCurrentRPC":"JSON"}"#);
}

#[inline(always)]
fn write_number(out: &mut Vec<u8>, key: &str, number: i32) {
    out.extend_from_slice(key.as_bytes());
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}
