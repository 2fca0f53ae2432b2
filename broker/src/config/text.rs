//! Turns a user's file into text, whichever editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, GB18030, UTF_8, UTF_16BE, UTF_16LE};

/// The cause with which every reader refuses a value that [`is_undecodable`].
pub(crate) const UNDECODABLE: &str = "the text is not valid UTF-8; save the file as UTF-8";

/// Whether [`decode`] met bytes in this part of a file that it could not decode.
pub(crate) fn is_undecodable(text: &str) -> bool {
    text.contains(char::REPLACEMENT_CHARACTER)
}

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
        let cause = "it is not text in UTF-8, UTF-16 or GBK; save it as UTF-8";
        return Err(io::Error::new(io::ErrorKind::InvalidData, cause));
    }
    Ok(text)
}

/// Decodes UTF-8, UTF-16 or GBK, drops byte order marks and ends every line with `\n`.
///
/// What fits none of them becomes U+FFFD, which does no harm in a comment; a reader should refuse
/// it in a value.
pub(crate) fn decode(bytes: &[u8]) -> String {
    let text = match utf16(bytes) {
        Some(encoding) => encoding.decode_without_bom_handling(bytes).0.into_owned(),
        // Line by line, since a UTF-8 file often gains a comment from an editor set to GBK.
        None => bytes
            .split_inclusive(|byte| matches!(byte, b'\n' | b'\r'))
            .map(|line| line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line))
            .map(|line| {
                let encoding = if str::from_utf8(line).is_ok() { UTF_8 } else { GB18030 };
                encoding.decode_without_bom_handling(line).0
            })
            .collect(),
    };
    // Windows' `copy` ends a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches('\u{1a}');
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// Makes plain the no-break and wide spaces around keys, which come with text that is copied from a
/// web page and which YAML and TOML take for letters. Those within values are kept.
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

/// Knows UTF-16 by its mark or, without one, by the side on which ASCII has its zero bytes.
fn utf16(bytes: &[u8]) -> Option<&'static Encoding> {
    if let Some((encoding, _)) = Encoding::for_bom(bytes) {
        return (encoding != UTF_8).then_some(encoding);
    }
    let zeros = |side| bytes.iter().skip(side).step_by(2).filter(|&&byte| byte == 0).count();
    let (first, second, units) = (zeros(0), zeros(1), bytes.len() / 2);
    // A UTF-8 file with a run of zeros, as a crash leaves, has as many on each side.
    (first.abs_diff(second) > 1 + units / 8).then_some(if first > second {
        UTF_16BE
    } else {
        UTF_16LE
    })
}
