//! The fields of a received header, and how their text becomes typed values.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use smallvec::SmallVec;

use super::error::{FieldError, FrameError};
use super::limits::MAX_FIELDS;

/// Room for a signed send from the newest Java client, so that no ordinary header puts its list on the heap.
const INLINE_FIELDS: usize = 20;

/// A range of a header's text. Positions past the end of the source continue into the copied text.
#[derive(Clone, Copy)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

impl From<Range<usize>> for Span {
    /// A frame is at most 16 MiB and replacing invalid UTF-8 at most triples that, so 32 bits hold every position.
    #[inline]
    fn from(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }
}

#[derive(Clone, Default)]
pub(super) struct Spans(SmallVec<[[Span; 2]; INLINE_FIELDS]>);

impl Spans {
    #[inline]
    pub fn push(&mut self, name: Span, value: Span) -> Result<(), FrameError> {
        if self.0.len() == MAX_FIELDS {
            return Err(FrameError::TooManyFields);
        }
        self.0.push([name, value]);
        Ok(())
    }
}

/// The `extFields` of a header as text, in the order they came. Numbers and booleans read as they were written and
/// nulls are left out. Of two fields with one name the later counts, here and in every typed header.
#[derive(Clone, Default)]
pub struct Fields<'a> {
    pub(super) source: Cow<'a, str>,
    /// Strings that could not be borrowed from `source`, back to back.
    pub(super) copied: String,
    pub(super) spans: Spans,
}

impl Fields<'_> {
    /// Every name and value.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> + ExactSizeIterator {
        self.spans.0.iter().map(|&[name, value]| (self.text(name), self.text(value)))
    }

    /// The text of one field.
    #[inline]
    pub fn get(&self, name: &str) -> Option<&str> {
        let named =
            |span: Span| (span.end - span.start) as usize == name.len() && self.text(span) == name;
        self.spans.0.iter().rfind(|[span, _]| named(*span)).map(|&[_, value]| self.text(value))
    }

    /// One field as a typed value. Ask for an `Option` if it may be absent.
    pub fn parse<'s, T: FromField<'s>>(&'s self, name: &'static str) -> Result<T, FieldError> {
        parse_required(name, self.get(name))
    }

    #[inline(always)]
    fn text(&self, span: Span) -> &str {
        let start = span.start as usize;
        let end = span.end as usize;
        match start.checked_sub(self.source.len()) {
            None => &self.source[start..end],
            Some(start) => &self.copied[start..end - self.source.len()],
        }
    }

    pub(super) fn into_owned(self) -> Fields<'static> {
        Fields { source: self.source.into_owned().into(), copied: self.copied, spans: self.spans }
    }
}

impl fmt::Debug for Fields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}

/// A typed header that can be read from fields, borrowing their text.
pub trait FromFields<'a>: Sized {
    /// Reads the header, ignoring fields that it does not know.
    fn from_fields(fields: &'a Fields<'_>) -> Result<Self, FieldError>;
}

/// A value that one field can hold.
pub trait FromField<'a>: Sized {
    /// What the text must be, for errors: "a 32-bit integer".
    const EXPECTED: &'static str;
    /// What an absent field means, if it may be absent.
    const ABSENT: Option<Self> = None;

    /// Parses the text of a field.
    fn from_field(text: &'a str) -> Option<Self>;
}

impl<'a> FromField<'a> for &'a str {
    const EXPECTED: &'static str = "text";

    #[inline]
    fn from_field(text: &'a str) -> Option<Self> {
        Some(text)
    }
}

impl FromField<'_> for bool {
    const EXPECTED: &'static str = "true or false";

    #[inline]
    fn from_field(text: &str) -> Option<Self> {
        crate::json::parse_bool(text)
    }
}

macro_rules! integer_fields {
    ($($type:ty: $expected:literal),*) => {$(
        impl FromField<'_> for $type {
            const EXPECTED: &'static str = $expected;

            #[inline]
            fn from_field(text: &str) -> Option<Self> {
                text.parse().ok()
            }
        }
    )*};
}

integer_fields!(i32: "a 32-bit integer", i64: "a 64-bit integer", u32: "an integer from 0 to 2^32 - 1", u64: "an integer from 0 to 2^64 - 1");

impl<'a, T: FromField<'a>> FromField<'a> for Option<T> {
    const EXPECTED: &'static str = T::EXPECTED;
    const ABSENT: Option<Self> = Some(None);

    /// Go and C++ send what is unset as empty text.
    #[inline]
    fn from_field(text: &'a str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::from_field(text).map(Some) }
    }
}

#[inline]
pub(crate) fn parse_required<'a, T: FromField<'a>>(
    field: &'static str,
    text: Option<&'a str>,
) -> Result<T, FieldError> {
    match text {
        Some(text) => T::from_field(text).ok_or_else(|| invalid(field, T::EXPECTED, text)),
        None => T::ABSENT.ok_or(FieldError::Missing { field }),
    }
}

#[inline]
pub(crate) fn parse_optional<'a, T: FromField<'a>>(
    field: &'static str,
    text: Option<&'a str>,
    default: T,
) -> Result<T, FieldError> {
    parse_required::<Option<T>>(field, text).map(|value| value.unwrap_or(default))
}

#[cold]
fn invalid(field: &'static str, expected: &'static str, text: &str) -> FieldError {
    FieldError::Invalid { field, expected, value: crate::json::excerpt(text).to_owned() }
}
