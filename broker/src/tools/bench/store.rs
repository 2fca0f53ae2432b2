//! Measures the commit log on a disk, and plain writes of the same bytes for comparison.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use graymq_commitlog::{BareFile, Draft, FlushMode, Label, Options, Queue, Store};

use super::message::{random_bytes, usual_properties, write_digits};
use super::monitor::Monitor;
use super::report::{Measurement, Report};
use crate::model::Timestamp;

const TOPIC: &str = "graymq-bench";
const QUEUES: u32 = 8;
/// About what a record holds besides its body.
pub(crate) const RECORD_OVERHEAD_BYTES: usize = 220;
/// The progress bar is updated after this many messages.
const PROGRESS_STEP: u64 = 256;

pub(crate) struct StoreLoad {
    /// The benchmark makes a folder of its own in here.
    pub parent: PathBuf,
    pub body_bytes: usize,
    pub messages: u64,
    pub writers: u64,
    /// Whether each writer waits until its message is on the disk.
    pub sync: bool,
}

pub(crate) fn run(load: &StoreLoad, monitor: &Monitor) -> Result<Report> {
    let bench = Bench { load, monitor };
    if !load.sync {
        // A virtual machine may have to get memory from its host first. Warming up keeps that cost
        // out of the first measurement.
        let record_bytes = load.body_bytes + RECORD_OVERHEAD_BYTES;
        bench.in_new_folder("warming up", |folder| bench.copy_bare(folder, record_bytes))?;
    }
    let (append, read, log_bytes) = bench.in_new_folder("appending", |folder| {
        let mut options = Options::default();
        if load.sync {
            options.flush = FlushMode::Sync;
        }
        let (store, _) = Store::open(folder, options)?;
        let queues: Vec<Queue> =
            (0..QUEUES).map(|id| store.queue(TOPIC, id)).collect::<Result<_, _>>()?;
        Ok((bench.append(&store, &queues)?, bench.read(&store, &queues)?, store.end().0))
    })?;
    let record_bytes = (log_bytes / load.messages) as usize;
    let baseline = bench.in_new_folder("writing bare files", |folder| {
        let measure = if load.sync { Bench::sync_bare } else { Bench::copy_bare };
        measure(&bench, folder, record_bytes)
    })?;
    let measurements = vec![append, baseline, read];
    Ok(Report { body_bytes: load.body_bytes, measurements, failures: Vec::new() })
}

struct Bench<'a> {
    load: &'a StoreLoad,
    monitor: &'a Monitor,
}

impl Bench<'_> {
    fn in_new_folder<T>(
        &self,
        phase: &'static str,
        measure: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        let parent = &self.load.parent;
        let folder = tempfile::Builder::new()
            .prefix("graymq-bench-")
            .tempdir_in(parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        self.monitor.begin(phase, self.load.messages);
        let measured = measure(folder.path())?;
        folder.close().context("cannot remove the benchmark's folder")?;
        Ok(measured)
    }

    fn advance(&self, messages: u64) -> Result<()> {
        self.monitor.progress.inc(messages);
        ensure!(!self.monitor.interrupt.is_cancelled(), "interrupted");
        Ok(())
    }

    fn append(&self, store: &Store, queues: &[Queue]) -> Result<Measurement> {
        let StoreLoad { messages, writers, .. } = *self.load;
        let body = random_bytes(self.load.body_bytes);
        let began = Instant::now();
        thread::scope(|scope| {
            let start = |writer| {
                let share = messages * writer / writers..messages * (writer + 1) / writers;
                scope.spawn(|| self.write(store, queues, &body, share))
            };
            let threads: Vec<_> = (0..writers).map(start).collect();
            threads.into_iter().try_for_each(|thread| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
        })?;
        Ok(Measurement::new("append", messages, began.elapsed()))
    }

    fn write(&self, store: &Store, queues: &[Queue], body: &[u8], share: Range<u64>) -> Result<()> {
        const KEY_DIGITS: usize = 32;
        let host = SocketAddr::from((Ipv4Addr::LOCALHOST, 10911));
        let mut properties = usual_properties(&"0".repeat(KEY_DIGITS)).into_bytes();
        let key_end = "UNIQ_KEY\u{1}".len() + KEY_DIGITS;
        for number in share {
            write_digits::<16>(&mut properties[key_end - 16..key_end], number);
            let now = Timestamp::by_system_clock().0;
            let draft = Draft {
                queue: &queues[number as usize % queues.len()],
                flag: 0,
                sys_flag: 0,
                born_time: now,
                born_host: host,
                store_host: host,
                reconsume_times: 0,
                prepared_position: 0,
                body,
                properties: str::from_utf8(&properties)?,
                label: Label::default(),
                settles: None,
                keyed: true,
            };
            store.append(now, &[draft])?;
            if self.load.sync {
                store.flush()?;
            }
            if (number + 1) % PROGRESS_STEP == 0 {
                self.advance(PROGRESS_STEP)?;
            }
        }
        Ok(())
    }

    /// Reads each queue as a consumer does. The log verifies every record that it serves.
    fn read(&self, store: &Store, queues: &[Queue]) -> Result<Measurement> {
        self.monitor.begin("reading", self.load.messages);
        let began = Instant::now();
        let mut messages = 0;
        for queue in queues {
            for entry in queue.entries(queue.bounds()) {
                std::hint::black_box(store.read(&entry?)?);
                messages += 1;
                if messages % PROGRESS_STEP == 0 {
                    self.advance(PROGRESS_STEP)?;
                }
            }
        }
        let appended = self.load.messages;
        ensure!(messages == appended, "{appended} messages were appended and {messages} read back");
        Ok(Measurement::new("read", messages, began.elapsed()))
    }

    /// One thread copies records into mapped files of the size of a segment.
    fn copy_bare(&self, folder: &Path, record_bytes: usize) -> Result<Measurement> {
        let record = random_bytes(record_bytes);
        let began = Instant::now();
        let _files = self.fill_bare(folder, record_bytes, 1, |file, _| {
            file.copy(&record);
            Ok(())
        })?;
        Ok(Measurement::new("bare copy", self.load.messages, began.elapsed()))
    }

    /// One write and one sync for each group of records, which has one from every writer.
    fn sync_bare(&self, folder: &Path, record_bytes: usize) -> Result<Measurement> {
        let most = Options::default().segment_bytes / record_bytes as u64;
        let group = self.load.writers.min(most);
        let records = random_bytes(record_bytes * group as usize);
        let began = Instant::now();
        let _files = self.fill_bare(folder, record_bytes, group, |file, bytes| {
            file.write_and_sync(&records[..bytes])
        })?;
        Ok(Measurement::new("bare write and sync", self.load.messages, began.elapsed()))
    }

    /// Calls `put` with a file that has room for the next `group` records. The files are returned
    /// so that closing them is not timed.
    fn fill_bare(
        &self,
        folder: &Path,
        record_bytes: usize,
        group: u64,
        mut put: impl FnMut(&mut BareFile, usize) -> std::io::Result<()>,
    ) -> Result<Vec<BareFile>> {
        let mut files: Vec<BareFile> = Vec::new();
        for first in (0..self.load.messages).step_by(group as usize) {
            let bytes = group.min(self.load.messages - first) as usize * record_bytes;
            let file = match files.last_mut() {
                Some(file) if file.room() >= bytes => file,
                _ => {
                    let path = folder.join(files.len().to_string());
                    let file = BareFile::create(&path, Options::default().segment_bytes)
                        .with_context(|| format!("cannot allocate {}", path.display()))?;
                    files.push_mut(file)
                }
            };
            put(file, bytes).context("cannot write a bare file")?;
            if first % PROGRESS_STEP < group {
                self.advance(PROGRESS_STEP.max(group))?;
            }
        }
        Ok(files)
    }
}
