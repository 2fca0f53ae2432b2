//! Splits JSON text into tokens.

use std::ops::Range;

use super::search;

/// How deep arrays and objects may nest. Real headers reach 2 and real bodies 6.
pub(crate) const MAX_DEPTH: usize = 64;

/// Text that is not JSON.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SyntaxError {
    /// The grammar needs `what` here, and the text has something else.
    #[error("expected {what} at byte {at}")]
    Expected {
        /// What was needed.
        what: &'static str,
        /// Where, counted from the start of the text.
        at: usize,
    },
    /// Arrays and objects nest too deeply.
    #[error("arrays and objects nest more than {MAX_DEPTH} deep")]
    TooDeep,
}

/// Where the content of a scanned string is.
pub(crate) enum Text {
    /// In the scanned text.
    Source(Range<usize>),
    /// In the buffer that the caller gave for unescaped strings.
    Unescaped(Range<usize>),
}

#[derive(Clone)]
pub(crate) struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    pub fn text(&self) -> &'a str {
        self.text
    }

    #[cold]
    pub fn expected(&self, what: &'static str) -> SyntaxError {
        SyntaxError::Expected { what, at: self.at }
    }

    /// Moves to the next byte that is not white space and returns it.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.text.as_bytes().get(self.at)?;
            if byte > b' ' || !byte.is_ascii_whitespace() {
                return Some(byte);
            }
            self.at += 1;
        }
    }

    #[inline]
    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    #[inline]
    pub fn expect(&mut self, byte: u8, what: &'static str) -> Result<(), SyntaxError> {
        if self.eat(byte) { Ok(()) } else { Err(self.expected(what)) }
    }

    pub fn expect_end(&mut self) -> Result<(), SyntaxError> {
        if self.peek().is_none() { Ok(()) } else { Err(self.expected("the end of the text")) }
    }

    #[inline]
    pub fn eat_null(&mut self) -> bool {
        let found =
            self.peek() == Some(b'n') && self.text.as_bytes()[self.at..].starts_with(b"null");
        self.at += if found { "null".len() } else { 0 };
        found
    }

    /// Steps to the next item of an open array or object; false once `close` has been passed.
    #[inline]
    pub fn next_item(&mut self, first: &mut bool, close: u8) -> Result<bool, SyntaxError> {
        if std::mem::take(first) {
            Ok(!self.eat(close))
        } else if self.eat(b',') {
            Ok(true)
        } else {
            self.expect(close, "a comma or a closing bracket").map(|()| false)
        }
    }

    #[inline(always)]
    fn bytes_at<const N: usize>(&self, at: usize) -> Option<[u8; N]> {
        self.text.as_bytes().get(at..)?.first_chunk().copied()
    }

    /// Any value as text: the content of a string, or else the value as it was written.
    #[inline(always)]
    pub fn value(&mut self, unescaped: &mut String) -> Result<Text, SyntaxError> {
        if self.peek() == Some(b'"') {
            self.string(unescaped)
        } else {
            self.skip_value(0).map(Text::Source)
        }
    }

    #[inline(always)]
    pub fn string(&mut self, unescaped: &mut String) -> Result<Text, SyntaxError> {
        self.expect(b'"', "a string")?;
        let start = self.at;
        if self.run_to_quote_or_escape()? == b'"' {
            return Ok(Text::Source(start..self.at - 1));
        }
        self.unescape(start, unescaped).map(Text::Unescaped)
    }

    /// Moves past the next quote or backslash and says which it was.
    #[inline(always)]
    fn run_to_quote_or_escape(&mut self) -> Result<u8, SyntaxError> {
        let bytes = self.text.as_bytes();
        let found = search::quote_or_backslash(bytes, self.at);
        let found = found.ok_or_else(|| self.expected("a string that ends"))?;
        self.at = found + 1;
        Ok(bytes[found])
    }

    /// Copies the string whose content begins at `run` and whose first backslash was just passed.
    fn unescape(&mut self, mut run: usize, out: &mut String) -> Result<Range<usize>, SyntaxError> {
        /// Enough for the properties of an ordinary message, so that they cost one allocation.
        const FIRST_CAPACITY: usize = 1024;
        if out.capacity() == 0 {
            out.reserve(FIRST_CAPACITY.min(self.text.len() - run));
        }
        let start = out.len();
        loop {
            out.push_str(&self.text[run..self.at - 1]);
            // These two separate a message's properties, so nearly every escape is one of them.
            if let Some([b'u', b'0', b'0', b'0', digit @ (b'1' | b'2')]) = self.bytes_at(self.at) {
                out.push(char::from(digit - b'0'));
                self.at += "uXXXX".len();
            } else {
                out.push(self.escape()?);
            }
            run = self.at;
            if self.run_to_quote_or_escape()? == b'"' {
                out.push_str(&self.text[run..self.at - 1]);
                return Ok(start..out.len());
            }
        }
    }

    /// Reads what follows a backslash. Java strings can hold half a surrogate pair, which becomes U+FFFD.
    #[inline]
    fn escape(&mut self) -> Result<char, SyntaxError> {
        let plain = match self.text.as_bytes().get(self.at) {
            Some(b'u') => {
                let mut point =
                    self.code_unit(self.at).ok_or_else(|| self.expected("four hex digits"))?;
                self.at += "uXXXX".len();
                if (0xD800..0xDC00).contains(&point)
                    && self.text.as_bytes().get(self.at) == Some(&b'\\')
                    && let Some(low @ 0xDC00..0xE000) = self.code_unit(self.at + 1)
                {
                    self.at += r"\uXXXX".len();
                    point = 0x1_0000 + ((point - 0xD800) << 10) + (low - 0xDC00);
                }
                return Ok(char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER));
            }
            Some(&byte @ (b'"' | b'\\' | b'/')) => char::from(byte),
            Some(b'b') => '\u{8}',
            Some(b'f') => '\u{c}',
            Some(b'n') => '\n',
            Some(b'r') => '\r',
            Some(b't') => '\t',
            _ => return Err(self.expected("a known escape")),
        };
        self.at += 1;
        Ok(plain)
    }

    #[inline]
    fn code_unit(&self, at: usize) -> Option<u32> {
        let [b'u', digits @ ..] = self.text.as_bytes().get(at..)?.first_chunk::<5>()? else {
            return None;
        };
        digits.iter().try_fold(0, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)?))
    }

    /// Skips one value that is nested `depth` deep, and returns its range. Keys may be any value,
    /// as in fastjson.
    pub fn skip_value(&mut self, depth: usize) -> Result<Range<usize>, SyntaxError> {
        let opening = self.peek();
        let start = self.at;
        match opening {
            Some(b'"') => {
                self.at += 1;
                while self.run_to_quote_or_escape()? != b'"' {
                    self.escape()?;
                }
            }
            Some(b'{' | b'[') if depth >= MAX_DEPTH => return Err(SyntaxError::TooDeep),
            Some(open @ (b'{' | b'[')) => {
                self.at += 1;
                let mut first = true;
                while self.next_item(&mut first, if open == b'{' { b'}' } else { b']' })? {
                    self.skip_value(depth + 1)?;
                    if open == b'{' {
                        self.expect(b':', "a colon")?;
                        self.skip_value(depth + 1)?;
                    }
                }
            }
            Some(b'-' | b'0'..=b'9') => {
                let in_number =
                    |byte: &&u8| matches!(byte, b'0'..=b'9' | b'-' | b'+' | b'.' | b'e' | b'E');
                self.at += self.text.as_bytes()[start..].iter().take_while(in_number).count();
            }
            _ => {
                let word = ["true", "false", "null"]
                    .into_iter()
                    .find(|word| self.text[start..].starts_with(word));
                self.at += word.ok_or_else(|| self.expected("a value"))?.len();
            }
        }
        Ok(start..self.at)
    }
}

/// Fast paths for tokens with no space, no escape and no null, which is how clients write nearly
/// all of a header. They consume nothing unless the whole token is of that kind, so every other
/// spelling and every error is left to the methods above.
impl Scanner<'_> {
    /// Takes `,"key":` if it is next.
    #[inline(always)]
    pub fn plain_key(&mut self) -> Option<Range<usize>> {
        if self.bytes_at(self.at)? != *b",\"" {
            return None;
        }
        let key = self.run_from(self.at + 2)?;
        let [b'"', b':', b'"' | b'0'..=b'9' | b'{'] = self.bytes_at(key.end)? else { return None };
        self.at = key.end + 2;
        Some(key)
    }

    /// Takes `,"name":"value"` if it is next.
    #[inline(always)]
    pub fn plain_pair(&mut self) -> Option<[Range<usize>; 2]> {
        let name = match self.bytes_at(self.at)? {
            // A send's names are single letters, which need no search.
            [b',', b'"', b'a'..=b'z', b'"'] => self.at + 2..self.at + 3,
            [b',', b'"', ..] => self.run_from(self.at + 2)?,
            _ => return None,
        };
        if self.bytes_at(name.end)? != *b"\":\"" {
            return None;
        }
        let value = self.run_from(name.end + 3)?;
        if self.bytes_at(value.end)? != *b"\"" {
            return None;
        }
        self.at = value.end + 1;
        Some([name, value])
    }

    /// Takes digits if they are next, fit the type and end an item.
    #[inline(always)]
    pub fn plain_integer(&mut self) -> Option<i32> {
        let mut number = 0_i32;
        let mut at = self.at;
        loop {
            match self.bytes_at(at)? {
                [digit @ b'0'..=b'9'] => {
                    number = number.checked_mul(10)?.checked_add(i32::from(digit - b'0'))?;
                    at += 1;
                }
                [b',' | b'}'] if at > self.at => {
                    self.at = at;
                    return Some(number);
                }
                _ => return None,
            }
        }
    }

    /// From `start` to the next quote or backslash.
    #[inline(always)]
    fn run_from(&self, start: usize) -> Option<Range<usize>> {
        Some(start..search::quote_or_backslash(self.text.as_bytes(), start)?)
    }
}
