//! Writes settings in the format of Java's `Properties`, which Apache's admin tools read.
//!
//! The `java-properties` crate is not used, because it writes `\u` escapes that do not have four
//! digits, and Java refuses those.

use std::fmt::Write;

/// One `key=value` line for each entry.
pub(super) fn to_text<'a>(entries: impl IntoIterator<Item = (&'a str, String)>) -> String {
    let mut text = String::new();
    for (key, value) in entries {
        _ = writeln!(text, "{key}={}", escape(&value));
    }
    text
}

/// `Properties.load` reads bytes as Latin-1, so everything but printable ASCII is escaped.
fn escape(value: &str) -> String {
    let escape_unit = |unit| match u8::try_from(unit) {
        Ok(b'\\') => r"\\".to_owned(),
        Ok(byte @ b' '..=b'~') => char::from(byte).to_string(),
        _ => format!(r"\u{unit:04X}"),
    };
    value.encode_utf16().map(escape_unit).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn backslashes_and_other_scripts_are_escaped_as_java_expects() {
        let text = super::to_text([("path", r"D:\users\数据\д😀".to_owned())]);
        assert_eq!(text.trim_end(), r"path=D:\\users\\\u6570\u636E\\\u0434\uD83D\uDE00");
    }
}
