//! `graymq completions`: a script that teaches a shell the commands and flags.

use std::io::{self, Write};

use clap::{Args, CommandFactory};
use clap_complete::Shell;

#[derive(Args)]
pub(super) struct Completions {
    /// The shell that is to load the script
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> anyhow::Result<()> {
        // The generator panics if it cannot write, as when the reader has gone.
        let mut script = Vec::new();
        clap_complete::generate(
            self.shell,
            &mut super::Arguments::command(),
            "graymq",
            &mut script,
        );
        _ = io::stdout().write_all(&script);
        Ok(())
    }
}
