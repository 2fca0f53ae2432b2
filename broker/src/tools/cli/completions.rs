//! `graymq completions`: prints a script for completion in a shell.

use std::io::{self, Write};

use clap::Args;
use clap_complete::Shell;

#[derive(Args)]
pub(super) struct Completions {
    /// The shell that is to load the script
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut command: clap::Command) -> anyhow::Result<()> {
        // The generator panics if it cannot write, as when the reader has gone.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut command, "graymq", &mut script);
        _ = io::stdout().write_all(&script);
        Ok(())
    }
}
