//! Telling a script which ports a server got.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::Context;
use clap::Args;
use serde::Serialize;

use super::path_argument::path;

#[derive(Args)]
pub(super) struct PortsFile {
    /// Write the addresses to this file as JSON, once they work
    #[arg(long, value_name = "FILE", help_heading = "Network", value_parser = path())]
    ports_file: Option<PathBuf>,
}

impl PortsFile {
    /// Does nothing if no file was asked for.
    pub fn write(&self, addresses: &impl Serialize) -> anyhow::Result<()> {
        let Some(file) = &self.ports_file else { return Ok(()) };
        write_whole(file, addresses).with_context(|| format!("cannot write {}", file.display()))
    }
}

/// The file appears whole, so whoever waits for it can read it at once.
fn write_whole(file: &Path, addresses: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_string_pretty(addresses)? + "\n";
    // A link, a pipe or a device, such as /dev/stdout, must be written to and not replaced.
    if fs::symlink_metadata(file).is_ok_and(|existing| !existing.is_file()) {
        return fs::write(file, json);
    }
    let draft = file.with_added_extension("part");
    fs::write(&draft, json)?;
    fs::rename(draft, file)
}
