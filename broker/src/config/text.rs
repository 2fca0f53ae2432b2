//! Reads a user's file as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// The cause with which every reader refuses a value that [`is_undecodable`].
pub(crate) const UNDECODABLE: &str = "the text is not valid UTF-8; save the file as UTF-8";

/// Reads and [`decode`]s a file. It stops at `max_bytes`, so an endless file is refused at once.
pub(crate) fn read(file: &Path, max_bytes: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    File::open(file)?.take(max_bytes + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > max_bytes {
        let cause = format!("it is larger than the limit of {max_bytes} bytes");
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, cause));
    }
    let text = decode(&bytes);
    if text.contains('\0') {
        let cause = "it has zero bytes, so it is not text; save the file as UTF-8";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(text)
}

/// Decodes UTF-8, or UTF-16 if a byte order mark says so, and ends every line with `\n`.
///
/// Bytes that do not decode become U+FFFD. That is harmless in a comment, and each reader refuses
/// it in a value.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let (text, _, _) = encoding_rs::UTF_8.decode(bytes);
    // Joining two files leaves the second one's byte order mark at the start of a line.
    text.replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

/// Whether this part of a file had bytes that [`decode`] could not decode.
pub(crate) fn is_undecodable(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}

/// Replaces no-break and wide spaces around keys with plain ones. Text copied from a web page has
/// them, and YAML and TOML do not treat them as spaces. Spaces inside values are kept.
pub(crate) fn with_plain_spaces(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for line in text.split_inclusive('\n') {
        let in_value =
            |c: char| !(c.is_whitespace() || c.is_ascii_alphanumeric() || "-_.".contains(c));
        let rest = line.find(in_value).map_or("", |at| &line[at..]);
        let value = rest.strip_prefix([':', '=']).map_or(rest, str::trim_start);
        let key = &line[..line.len() - value.len()];
        plain.extend(key.chars().map(|c| if c.is_whitespace() && !c.is_ascii() { ' ' } else { c }));
        plain.push_str(value);
    }
    plain
}
