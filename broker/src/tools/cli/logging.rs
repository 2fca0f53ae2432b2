//! The server's log, which goes to standard error.

use std::io::{self, IsTerminal, Write};

use clap::{Args, ValueEnum};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::field::MakeExt;
use tracing_subscriber::fmt::format::debug_fn;

use super::output::{printable, printable_json};

#[derive(Args)]
#[command(next_help_heading = "Log")]
pub(super) struct Logging {
    /// The least severe lines to log: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "GRAYMQ_LOG", default_value = "info")]
    log_level: LevelFilter,
    /// How lines are written
    #[arg(long, value_name = "FORMAT", env = "GRAYMQ_LOG_FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        let coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let log = tracing_subscriber::fmt()
            .with_writer(io::stderr)
            .with_target(false)
            .log_internal_errors(false)
            .with_max_level(self.log_level);
        // Every field is escaped here, so code that logs a client's text need not do it.
        let escaped = debug_fn(|out, field, value| match printable(format_args!("{value:?}")) {
            text if field.name() == "message" => out.write_str(&text),
            text => write!(out, "{field}={text}"),
        });
        // A program that embeds this command may have set up a log of its own.
        _ = match self.log_format {
            Format::Text => log.with_ansi(coloured).fmt_fields(escaped.delimited(" ")).try_init(),
            Format::Json => log.with_writer(|| JsonLines).json().flatten_event(true).try_init(),
        };
    }
}

/// Standard error, for a log that writes each line in one call.
struct JsonLines;

impl Write for JsonLines {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        io::stderr().write_all(printable_json(&String::from_utf8_lossy(line)).as_bytes())?;
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
