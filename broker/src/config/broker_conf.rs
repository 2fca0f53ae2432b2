//! Reads `broker.conf`: Java properties, as people write them.
//!
//! A strict properties reader would turn `D:\rocketmq\temp` into control characters, fail on
//! `C:\users`, and keep a trailing comment as part of the value. This one reads what was meant.

use super::assignment::Assignment;

/// Every line is a comment or an assignment, so reading cannot fail.
pub(super) fn parse(text: &str) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    let mut lines = text.lines().map(str::trim).zip(1..);
    while let Some((first, line)) = lines.next() {
        if first.is_empty() || first.starts_with(['#', '!']) {
            continue;
        }
        let (key, rest) = split(first);
        let mut part = without_comment(rest);
        let mut value = String::new();
        while let Some(head) = continued(part) {
            value.push_str(head);
            part = lines.next().map_or("", |(next, _)| without_comment(next));
        }
        value.push_str(part);
        let value = without_quotes(value.trim());
        let value = unescape(value).unwrap_or_else(|| value.to_owned());
        assignments.push(Assignment { line, key: without_quotes(key).to_owned(), value });
    }
    assignments
}

/// Splits `key=value`, `key: value` or `key value`. A Chinese input method types full-width signs.
fn split(line: &str) -> (&str, &str) {
    const SIGNS: [char; 4] = ['=', ':', '＝', '：'];
    let end = line.find(|c: char| c.is_whitespace() || SIGNS.contains(&c)).unwrap_or(line.len());
    let (key, rest) = line.split_at(end);
    (key, rest.trim_start().strip_prefix(SIGNS).unwrap_or(rest))
}

/// Removes a trailing comment, which starts at a `#` after a space. A `#` in quotes is kept, because
/// it may be part of a password.
fn without_comment(text: &str) -> &str {
    let mut open_quote = None;
    let mut previous = '=';
    for (at, character) in text.char_indices() {
        match (character, open_quote) {
            ('#', None) if previous.is_whitespace() => return text[..at].trim(),
            // An apostrophe within a word opens nothing.
            ('"' | '\'', None) if !previous.is_alphanumeric() => open_quote = Some(character),
            (_, Some(quote)) if character == quote && previous != '\\' => open_quote = None,
            _ => {}
        }
        previous = character;
    }
    text.trim()
}

/// If a final backslash continues the value on the next line, returns the text before it. The last
/// backslash of a Windows path such as `D:\store\` continues nothing.
fn continued(part: &str) -> Option<&str> {
    let head = part.strip_suffix('\\')?;
    let on_a_drive = matches!(part.as_bytes(), [b'A'..=b'Z' | b'a'..=b'z', b':', b'\\', ..]);
    (!on_a_drive && unescape(head).is_some()).then_some(head)
}

fn without_quotes(text: &str) -> &str {
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}

/// Undoes the escapes that Java writes for printable text. Any other backslash shows that the
/// value was not escaped at all, and gives `None`.
fn unescape(text: &str) -> Option<String> {
    // `\uXXXX` stands for a UTF-16 unit, which may be half of a character.
    let mut units = Vec::new();
    let mut rest = text;
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let (unit, length) = match *escape.as_bytes().first()? {
            byte @ (b'\\' | b':' | b'=' | b'#' | b'!' | b' ') => (byte.into(), 1),
            b'u' => (u16::from_str_radix(escape.get(1..5)?, 16).ok()?, 5),
            _ => return None,
        };
        units.push(unit);
        rest = &escape[length..];
    }
    units.extend(rest.encode_utf16());
    String::from_utf16(&units).ok()
}
