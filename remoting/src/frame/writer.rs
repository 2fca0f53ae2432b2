//! Writes header fields straight into a frame. Every value goes out as a string: Go fails on any other JSON type and
//! C++ skips the field.

use super::command::Encoding;
use super::fields::Fields;
use crate::json::write_escaped;

/// Takes the fields of a header that is being written.
#[derive(Debug)]
pub struct FieldWriter<'a> {
    out: &'a mut Vec<u8>,
    encoding: Encoding,
    pub(super) name_too_long: bool,
}

impl<'a> FieldWriter<'a> {
    pub(super) fn new(out: &'a mut Vec<u8>, encoding: Encoding) -> Self {
        Self { out, encoding, name_too_long: false }
    }

    /// Writes one field, or nothing for a `None`.
    #[inline(always)]
    pub fn field(&mut self, name: &str, value: impl ToField) {
        value.write_field(name, self);
    }

    /// Inlined so that the check for escapes in a constant name is made while compiling.
    #[inline(always)]
    fn text(&mut self, name: &str, value: &str) {
        match self.encoding {
            Encoding::Json => {
                self.out.push(b'"');
                write_escaped(self.out, name);
                self.out.extend_from_slice(b"\":\"");
                write_escaped(self.out, value);
                self.out.extend_from_slice(b"\",");
            }
            Encoding::Binary => self.binary(name, value),
        }
    }

    fn binary(&mut self, name: &str, value: &str) {
        self.name_too_long |= name.len() > i16::MAX as usize;
        self.out.extend_from_slice(&(name.len() as u16).to_be_bytes());
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(&(value.len() as u32).to_be_bytes());
        self.out.extend_from_slice(value.as_bytes());
    }
}

/// A value that can be written as one field.
pub trait ToField {
    /// Writes the value under `name`.
    fn write_field(&self, name: &str, out: &mut FieldWriter<'_>);
}

macro_rules! to_field {
    ($($type:ty),* => |$value:ident| $text:expr) => {$(
        impl ToField for $type {
            #[inline(always)]
            fn write_field(&self, name: &str, out: &mut FieldWriter<'_>) {
                let $value = self;
                out.text(name, $text);
            }
        }
    )*};
}

to_field!(str, String => |text| text);
to_field!(bool => |flag| if *flag { "true" } else { "false" });
to_field!(i32, i64, u32, u64, usize => |number| itoa::Buffer::new().format(*number));

impl<T: ToField + ?Sized> ToField for &T {
    #[inline(always)]
    fn write_field(&self, name: &str, out: &mut FieldWriter<'_>) {
        (**self).write_field(name, out);
    }
}

impl<T: ToField> ToField for Option<T> {
    #[inline(always)]
    fn write_field(&self, name: &str, out: &mut FieldWriter<'_>) {
        if let Some(value) = self {
            value.write_field(name, out);
        }
    }
}

/// A set of fields: a typed header, a list of pairs, received [`Fields`], `()` for none, or a pair of sets.
pub trait ToFields {
    /// Writes each field.
    fn write_fields(&self, out: &mut FieldWriter<'_>);
}

impl ToFields for () {
    fn write_fields(&self, _: &mut FieldWriter<'_>) {}
}

impl<T: ToFields + ?Sized> ToFields for &T {
    #[inline]
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        (**self).write_fields(out);
    }
}

impl<A: ToFields, B: ToFields> ToFields for (A, B) {
    #[inline]
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        self.0.write_fields(out);
        self.1.write_fields(out);
    }
}

impl<N: AsRef<str>, V: ToField> ToFields for [(N, V)] {
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        self.iter().for_each(|(name, value)| out.field(name.as_ref(), value));
    }
}

impl<N: AsRef<str>, V: ToField, const COUNT: usize> ToFields for [(N, V); COUNT] {
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        self.as_slice().write_fields(out);
    }
}

impl ToFields for Fields<'_> {
    fn write_fields(&self, out: &mut FieldWriter<'_>) {
        self.iter().for_each(|(name, value)| out.field(name, value));
    }
}
