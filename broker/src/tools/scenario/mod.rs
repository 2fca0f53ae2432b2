//! Scenarios: releases that are written down in TOML, and played out against a fresh broker.
//!
//! | module | job |
//! | --- | --- |
//! | `file` | reads a file, and finds its mistakes before anything runs |
//! | `play` | starts the broker and the consumers, and performs the steps |
//! | `journal` | records what became of each message, and checks the promises |
//! | `suite`, `outcome`, `junit` | run many files at once, and report |
//!
//! Nothing sleeps. Each scenario has one thread, which its broker and its built-in consumers share,
//! and after each step the consumers take turns until none has anything left to do.

mod file;
mod journal;
mod junit;
mod outcome;
mod play;
mod suite;

pub(crate) use file::schema;
pub(crate) use junit::junit_report;
pub(crate) use outcome::Outcome;
pub(crate) use suite::{find_files, run_all};
