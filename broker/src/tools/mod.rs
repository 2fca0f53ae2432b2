//! The `graymq` command, and the programs that its subcommands run.

mod bench;
pub(crate) mod cli;
mod client;
mod offline;
mod scenario;
