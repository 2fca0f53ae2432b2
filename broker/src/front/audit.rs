//! The audit log: a line for each operating command that can change something.
//!
//! A front end writes the line where it dispatches its requests, and lists only the requests that
//! get none. So a new command is logged without any further code.

use std::fmt::Display;
use std::net::SocketAddr;

/// The most of a command's arguments that a line shows.
pub(super) const MAX_ARGUMENT_BYTES: usize = 1024;

pub(super) fn log(caller: SocketAddr, command: &str, arguments: &str, outcome: impl Display) {
    let end = arguments.floor_char_boundary(MAX_ARGUMENT_BYTES);
    let (shown, rest) = arguments.split_at(end);
    let space = if shown.is_empty() { "" } else { " " };
    let dots = if rest.is_empty() { "" } else { "..." };
    tracing::info!(%caller, %outcome, "audit: {command}{space}{shown}{dots}");
}
