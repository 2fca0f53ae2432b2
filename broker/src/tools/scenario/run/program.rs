//! A user's own program, which never outlives its scenario.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::NamedTempFile;

use crate::sys::Job;

/// How much of a program's output a failure shows.
const TAIL_BYTES: u64 = 8 * 1024;
const TAIL_LINES: usize = 20;

/// Dropping it kills the program and whatever that has started.
pub(super) struct Program {
    pub job: Job,
    output: NamedTempFile,
}

impl Program {
    pub fn start(
        words: &[String],
        folder: &Path,
        env: impl Iterator<Item = (String, String)>,
    ) -> io::Result<Program> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        // Systems differ on which folder a relative path to the program starts from.
        let has_folder = Path::new(program).components().count() > 1;
        let mut command =
            Command::new(if has_folder { folder.join(program) } else { program.into() });
        let output = NamedTempFile::new()?;
        command.args(arguments).current_dir(folder).envs(env).stdin(Stdio::null());
        command.stdout(output.as_file().try_clone()?).stderr(output.as_file().try_clone()?);
        Ok(Program { job: Job::spawn(&mut command)?, output })
    }

    /// The end of what it has printed.
    pub fn last_lines(&self) -> Vec<String> {
        let read = || {
            let mut file = File::open(self.output.path())?;
            let mut tail = Vec::new();
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.take(TAIL_BYTES).read_to_end(&mut tail).map(|_| tail)
        };
        let tail = read().unwrap_or_else(|error: io::Error| error.to_string().into());
        let mut lines: Vec<_> = String::from_utf8_lossy(&tail)
            .lines()
            .rev()
            .take(TAIL_LINES)
            .map(|line| line.replace('\t', "    "))
            .collect();
        lines.reverse();
        lines
    }
}
