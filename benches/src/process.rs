//! A child process that ends when it is dropped, and what Linux says that it uses.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::machine::proc_bytes;

/// How long a process may take to print an expected line.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(180);

pub struct Process {
    child: Child,
    lines: Receiver<String>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Result<Process> {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child =
            spawned.with_context(|| format!("cannot start {}", command.get_program().display()))?;
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Ok(Process { child, lines })
    }

    pub fn write_line(&mut self, line: &str) -> Result<()> {
        Ok(writeln!(self.child.stdin.as_mut().expect("it is piped"), "{line}")?)
    }

    /// Waits for the next line of output that `matches` accepts.
    pub fn await_line(&self, matches: impl Fn(&str) -> bool) -> Result<String> {
        let deadline = Instant::now() + OUTPUT_TIMEOUT;
        let mut printed = String::new();
        loop {
            match self.lines.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
                Ok(line) if matches(&line) => return Ok(line),
                Ok(line) => printed += &format!("\n{line}"),
                Err(cause) => bail!("a process did not answer ({cause}); it printed:{printed}"),
            }
        }
    }

    pub fn resident_bytes(&self) -> Result<u64> {
        proc_bytes(&format!("{}/status", self.child.id()), "VmRSS")
    }

    pub fn peak_resident_bytes(&self) -> Result<u64> {
        proc_bytes(&format!("{}/status", self.child.id()), "VmHWM")
    }

    /// The CPU time of each thread. The process's own total is counted in steps of 10 ms, which is
    /// more than an idle one uses in seconds.
    pub fn cpu_clocks(&self) -> Result<CpuClocks> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id()))?;
        let clock = |thread: fs::DirEntry| {
            let statistics = fs::read_to_string(thread.path().join("schedstat")).ok()?;
            Some((thread.file_name(), statistics.split(' ').next()?.parse().ok()?))
        };
        Ok(CpuClocks(threads.flatten().filter_map(clock).collect()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

/// Nanoseconds by thread id.
pub struct CpuClocks(HashMap<OsString, u64>);

impl CpuClocks {
    pub fn since(&self, earlier: &CpuClocks) -> Duration {
        let used = |(thread, nanos): (_, &u64)| {
            nanos.saturating_sub(earlier.0.get(thread).copied().unwrap_or(0))
        };
        Duration::from_nanos(self.0.iter().map(used).sum())
    }
}
