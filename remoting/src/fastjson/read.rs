//! A serde deserializer that lets the wanted type decide: any scalar reads as a string, a quoted number or boolean
//! reads as itself, a key is read like any other value, and a member that is null counts as absent.
//! A key of a struct may have another spelling than its field.

use serde::de::{self, DeserializeSeed, Error as _, IntoDeserializer, Unexpected, Visitor};

use super::error::Error;

use crate::json::{MAX_DEPTH, Scanner, SyntaxError, Text, excerpt, is_other_spelling, parse_bool};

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

    fn scalar_text(&mut self) -> Result<&str, SyntaxError> {
        Ok(match self.scalar()? {
            Text::Source(range) => &self.scanner.text()[range],
            Text::Unescaped(range) => &self.unescaped[range],
        })
    }

    fn parse<T>(
        &mut self,
        expected: &dyn de::Expected,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<T, Error> {
        let text = self.scalar_text()?;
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
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.nested(b'{', |items| {
            let start = items.reader.scanner.clone();
            visitor.visit_map(StructMembers { items, names, start, taken: None })
        })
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

    /// Moves to the key of the next member that is not null.
    fn advance_to_key(&mut self) -> Result<bool, SyntaxError> {
        while self.advance()? {
            let mut ahead = self.reader.scanner.clone();
            ahead.skip_value(self.reader.depth)?;
            ahead.expect(b':', "a colon")?;
            if !ahead.eat_null() {
                return Ok(true);
            }
            self.reader.scanner = ahead;
        }
        Ok(false)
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
        self.advance_to_key()?.then(|| seed.deserialize(&mut *self.reader)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.reader.scanner.expect(b':', "a colon")?;
        seed.deserialize(&mut *self.reader)
    }
}

/// The members of an object that is read as a struct with the fields `names`.
struct StructMembers<'i, 'r, 'a> {
    items: &'i mut Items<'r, 'a>,
    names: &'static [&'static str],
    /// Where the first member is.
    start: Scanner<'a>,
    /// The fields that have a key already. It is worked out only when a key has another spelling.
    taken: Option<Vec<&'static str>>,
}

impl StructMembers<'_, '_, '_> {
    /// The field that the next key fills, if it is not spelled as any field is. Like fastjson, this
    /// reads `isOrder` as the boolean `order`. A field's own spelling wins, wherever it comes.
    #[cold]
    fn field_of_other_spelling(&mut self, key: &str) -> Result<Option<&'static str>, Error> {
        let mut ahead = self.items.reader.scanner.clone();
        ahead.expect(b':', "a colon")?;
        let is_boolean = matches!(ahead.peek(), Some(b't' | b'f'));
        let without_is = key.strip_prefix("is").filter(|_| is_boolean).unwrap_or(key);
        let matches =
            |name: &&str| is_other_spelling(key, name) || is_other_spelling(without_is, name);
        let Some(name) = self.names.iter().copied().find(matches) else { return Ok(None) };

        let taken = match self.taken.take() {
            Some(taken) => taken,
            None => self.fields_with_exact_keys()?,
        };
        let taken = self.taken.insert(taken);
        if taken.contains(&name) {
            return Ok(None);
        }
        taken.push(name);
        Ok(Some(name))
    }

    fn fields_with_exact_keys(&self) -> Result<Vec<&'static str>, SyntaxError> {
        let depth = self.items.reader.depth;
        let mut reader = Reader { scanner: self.start.clone(), unescaped: String::new(), depth };
        let mut items = Items { reader: &mut reader, first: true, close: b'}' };
        let mut found = Vec::new();
        while items.advance_to_key()? {
            let key = items.reader.scalar_text()?;
            if let Some(&name) = self.names.iter().find(|&&name| name == key)
                && !found.contains(&name)
            {
                found.push(name);
            }
            items.reader.scanner.expect(b':', "a colon")?;
            items.reader.scanner.skip_value(depth)?;
        }
        Ok(found)
    }
}

impl<'a> de::MapAccess<'a> for StructMembers<'_, '_, 'a> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'a>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        if !self.items.advance_to_key()? {
            return Ok(None);
        }
        let key = self.items.reader.scalar_text()?;
        if self.names.contains(&key) {
            return seed.deserialize(key.into_deserializer()).map(Some);
        }
        let key = key.to_owned();
        let name = self.field_of_other_spelling(&key)?.unwrap_or(&key);
        seed.deserialize(name.into_deserializer()).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'a>>(&mut self, seed: S) -> Result<S::Value, Error> {
        self.items.next_value_seed(seed)
    }
}
