//! A serde deserializer that lets the wanted type decide: any scalar reads as a string, a quoted number or boolean
//! reads as itself, a key is read like any other value, and a member that is null counts as absent.

use serde::de::{self, DeserializeSeed, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::error::Error;

use crate::json::{MAX_DEPTH, Scanner, SyntaxError, Text, excerpt, parse_bool};

/// Reads a body.
pub fn from_slice<'a, T: de::Deserialize<'a>>(body: &'a [u8]) -> Result<T, Error> {
    let mut reader =
        Reader { scanner: Scanner::new(str::from_utf8(body)?), unescaped: String::new(), depth: 0 };
    let value = T::deserialize(&mut reader)?;
    reader.scanner.expect_end()?;
    Ok(value)
}

struct Reader<'a> {
    scanner: Scanner<'a>,
    unescaped: String,
    depth: usize,
}

impl<'a> Reader<'a> {
    fn scalar(&mut self) -> Result<Text, SyntaxError> {
        if matches!(self.scanner.peek(), Some(b'{' | b'[')) {
            return Err(self.scanner.expected("a string, number or boolean"));
        }
        self.unescaped.clear();
        self.scanner.value(&mut self.unescaped)
    }

    fn parse<T>(
        &mut self,
        expected: &dyn de::Expected,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, Error> {
        let text = match self.scalar()? {
            Text::Source(range) => &self.scanner.text()[range],
            Text::Unescaped(range) => &self.unescaped[range],
        };
        parse(text).ok_or_else(|| Error::invalid_value(Unexpected::Str(excerpt(text)), expected))
    }

    /// Runs `visit` over the items between the brackets that come next.
    fn nested<T>(
        &mut self,
        open: u8,
        visit: impl FnOnce(&mut Items<'_, 'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        if self.depth == MAX_DEPTH {
            return Err(SyntaxError::TooDeep.into());
        }
        let (close, what) = if open == b'{' { (b'}', "an object") } else { (b']', "an array") };
        self.scanner.expect(open, what)?;
        self.depth += 1;
        let value = visit(&mut Items { reader: self, first: true, close })?;
        self.depth -= 1;
        self.scanner.expect(close, "a closing bracket")?;
        Ok(value)
    }
}

macro_rules! numbers {
    ($($visit:ident: $($method:ident)*;)*) => {$($(
        fn $method<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
            let number = self.parse(&visitor, |text| text.parse().ok())?;
            visitor.$visit(number)
        }
    )*)*};
}

impl<'a> de::Deserializer<'a> for &mut Reader<'a> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scanner.peek() {
            Some(b'{') => self.deserialize_map(visitor),
            Some(b'[') => self.deserialize_seq(visitor),
            Some(b'"') => self.deserialize_str(visitor),
            Some(b't' | b'f') => self.deserialize_bool(visitor),
            _ if self.scanner.eat_null() => visitor.visit_unit(),
            _ => {
                let number: serde_json::Number =
                    self.parse(&"a number", |text| text.parse().ok())?;
                number.deserialize_any(visitor).map_err(Error::custom)
            }
        }
    }

    numbers! {
        visit_i64: deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64;
        visit_u64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64;
        visit_f64: deserialize_f32 deserialize_f64;
    }

    fn deserialize_bool<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        let flag = self.parse(&visitor, parse_bool)?;
        visitor.visit_bool(flag)
    }

    fn deserialize_str<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.scanner.eat_null() {
            return visitor.visit_borrowed_str("");
        }
        match self.scalar()? {
            Text::Source(range) => visitor.visit_borrowed_str(&self.scanner.text()[range]),
            Text::Unescaped(range) => visitor.visit_str(&self.unescaped[range]),
        }
    }

    fn deserialize_string<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.scanner.eat_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nested(b'[', |items| visitor.visit_seq(items))
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.nested(b'{', |items| visitor.visit_map(items))
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_map(visitor)
    }

    /// Java's enums have no content: one is its name or its ordinal.
    fn deserialize_enum<V: Visitor<'a>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let name: String = de::Deserialize::deserialize(self)?;
        match name.parse::<u32>() {
            Ok(ordinal) => visitor.visit_enum(ordinal.into_deserializer()),
            Err(_) => visitor.visit_enum(name.into_deserializer()),
        }
    }

    fn deserialize_identifier<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_ignored_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Error> {
        self.scanner.skip_value(self.depth)?;
        visitor.visit_unit()
    }

    serde::forward_to_deserialize_any! { <V: Visitor<'a>> char bytes byte_buf unit unit_struct tuple tuple_struct }
}

/// The inside of an array or object. It does not consume the closing bracket, because a visitor may
/// stop before it.
struct Items<'r, 'a> {
    reader: &'r mut Reader<'a>,
    first: bool,
    close: u8,
}

impl Items<'_, '_> {
    fn advance(&mut self) -> Result<bool, SyntaxError> {
        let scanner = &mut self.reader.scanner;
        Ok(scanner.peek() != Some(self.close) && scanner.next_item(&mut self.first, self.close)?)
    }
}

impl<'a> de::SeqAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.advance()?.then(|| seed.deserialize(&mut *self.reader)).transpose()
    }
}

impl<'a> de::MapAccess<'a> for Items<'_, 'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        while self.advance()? {
            let mut ahead = self.reader.scanner.clone();
            ahead.skip_value(self.reader.depth)?;
            ahead.expect(b':', "a colon")?;
            if !ahead.eat_null() {
                return seed.deserialize(&mut *self.reader).map(Some);
            }
            self.reader.scanner = ahead;
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.reader.scanner.expect(b':', "a colon")?;
        seed.deserialize(&mut *self.reader)
    }
}
