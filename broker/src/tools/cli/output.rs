//! Writing to the terminal. Much of what is shown comes from clients, so it is escaped here.

use std::fmt::Display;
use std::io::{self, Write};

use comfy_table::{Table, presets};

/// `text` with its control characters escaped, so that it cannot steer a terminal or forge a line.
pub(super) fn printable(text: impl Display) -> String {
    let mut escaped = String::new();
    for c in text.to_string().chars() {
        if c.is_control() { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped
}

/// `word` as the first of a sentence.
pub(super) fn capitalized(word: &str) -> String {
    let mut chars = word.chars();
    chars.next().into_iter().flat_map(char::to_uppercase).chain(chars).collect()
}

/// Prints lines. A reader that has gone, as `head` does, is no error.
pub(super) fn print_lines(text: impl Display) {
    let lines =
        text.to_string().lines().map(|line| printable(line.trim_end()) + "\n").collect::<String>();
    _ = io::stdout().write_all(lines.as_bytes());
}

pub(super) fn json(value: &impl serde::Serialize) -> serde_json::Result<String> {
    Ok(printable_json(&serde_json::to_string_pretty(value)?))
}

/// JSON may hold some control characters as they are. This escapes them in JSON's own way.
pub(super) fn printable_json(json: &str) -> String {
    let mut text = String::new();
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' => text += &format!("\\u{:04x}", u32::from(c)),
            _ => text.push(c),
        }
    }
    text
}

pub(super) fn print_error(error: &anyhow::Error) {
    print_to_stderr(format_args!("{error:#}"));
}

pub(super) fn print_warning(warning: impl Display) {
    print_to_stderr(format_args!("warning: {warning}"));
}

pub(super) fn print_to_stderr(text: impl Display) {
    // In one write, so that the lines of jobs in one terminal do not mix.
    let line = format!("graymq: {}\n", printable(text));
    _ = io::stderr().write_all(line.as_bytes());
}

/// Columns under a heading, with no borders.
pub(super) fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = Table::new();
    table
        .load_style(presets::NOTHING)
        .set_header(heading)
        .add_rows(rows.into_iter().map(|row| row.map(printable)));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    table.trim_fmt()
}

/// A number with its noun: "1 message", "2 messages".
pub(super) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}
