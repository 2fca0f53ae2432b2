//! The commit log on a disk, beside the same bytes written with no log around them.

use std::net::{Ipv4Addr, SocketAddr};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use graymq_commitlog::{BareFile, Draft, FlushMode, Label, Options, Queue, Store};

use super::{Measurement, Onlooker, Report, epoch_millis, noise, usual_properties, write_digits};

const TOPIC: &str = "graymq-bench";
const QUEUES: u32 = 8;
/// About what a record holds besides its body.
pub(crate) const RECORD_OVERHEAD_BYTES: usize = 220;
/// How many messages pass between two looks at the onlooker.
const STRIDE: u64 = 256;

pub(crate) struct Work {
    /// The benchmark makes a folder of its own in here.
    pub parent: PathBuf,
    pub body_bytes: usize,
    pub messages: u64,
    pub writers: u64,
    /// Whether each writer waits until its message is on the disk.
    pub sync: bool,
}

pub(crate) fn run(work: &Work, onlooker: &Onlooker) -> Result<Report> {
    let bench = Bench { work, onlooker };
    if !work.sync {
        // A virtual machine may have to fetch memory from its host, which only the first to run would pay for.
        let record_bytes = work.body_bytes + RECORD_OVERHEAD_BYTES;
        bench.in_new_folder("warming up", |folder| bench.copy_bare(folder, record_bytes))?;
    }
    let (append, read, log_bytes) = bench.in_new_folder("appending", |folder| {
        let mut options = Options::default();
        if work.sync {
            options.flush = FlushMode::Sync;
        }
        let (store, _) = Store::open(folder, options)?;
        let queues: Vec<Queue> =
            (0..QUEUES).map(|id| store.queue(TOPIC, id)).collect::<Result<_, _>>()?;
        Ok((bench.append(&store, &queues)?, bench.read(&store, &queues)?, store.end().0))
    })?;
    let record_bytes = (log_bytes / work.messages) as usize;
    let ceiling = bench.in_new_folder("finding the ceiling", |folder| {
        let measure = if work.sync { Bench::sync_bare } else { Bench::copy_bare };
        measure(&bench, folder, record_bytes)
    })?;
    let measurements = vec![append, ceiling, read];
    Ok(Report { body_bytes: work.body_bytes, measurements, failures: Vec::new() })
}

struct Bench<'a> {
    work: &'a Work,
    onlooker: &'a Onlooker,
}

impl Bench<'_> {
    fn in_new_folder<T>(
        &self,
        stage: &'static str,
        measure: impl FnOnce(&Path) -> Result<T>,
    ) -> Result<T> {
        let parent = &self.work.parent;
        let folder = tempfile::Builder::new()
            .prefix("graymq-bench-")
            .tempdir_in(parent)
            .with_context(|| format!("cannot make a folder in {}", parent.display()))?;
        self.onlooker.begin(stage, self.work.messages);
        let measured = measure(folder.path())?;
        folder.close().context("cannot remove the benchmark's folder")?;
        Ok(measured)
    }

    fn advance(&self, messages: u64) -> Result<()> {
        self.onlooker.progress.inc(messages);
        ensure!(!self.onlooker.interrupt.is_cancelled(), "interrupted");
        Ok(())
    }

    fn append(&self, store: &Store, queues: &[Queue]) -> Result<Measurement> {
        let Work { messages, writers, .. } = *self.work;
        let body = noise(self.work.body_bytes);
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
            let now = epoch_millis().cast_signed();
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
            if self.work.sync {
                store.flush()?;
            }
            if (number + 1) % STRIDE == 0 {
                self.advance(STRIDE)?;
            }
        }
        Ok(())
    }

    /// Reads each queue as a consumer does. The log verifies every record that it serves.
    fn read(&self, store: &Store, queues: &[Queue]) -> Result<Measurement> {
        self.onlooker.begin("reading", self.work.messages);
        let (began, mut messages) = (Instant::now(), 0);
        for queue in queues {
            for entry in queue.entries(queue.bounds()) {
                std::hint::black_box(store.read(&entry?)?);
                messages += 1;
                if messages % STRIDE == 0 {
                    self.advance(STRIDE)?;
                }
            }
        }
        let appended = self.work.messages;
        ensure!(messages == appended, "{appended} messages were appended and {messages} read back");
        Ok(Measurement::new("read", messages, began.elapsed()))
    }

    /// One thread copies records into mapped files of the size of a segment.
    fn copy_bare(&self, folder: &Path, record_bytes: usize) -> Result<Measurement> {
        let record = noise(record_bytes);
        let began = Instant::now();
        let _files = self.fill_bare(folder, record_bytes, 1, |file, _| {
            file.copy(&record);
            Ok(())
        })?;
        Ok(Measurement::new("bare copy", self.work.messages, began.elapsed()))
    }

    /// One write and one sync for each group of records, which has one from every writer.
    fn sync_bare(&self, folder: &Path, record_bytes: usize) -> Result<Measurement> {
        let most = Options::default().segment_bytes / record_bytes as u64;
        let group = self.work.writers.min(most);
        let records = noise(record_bytes * group as usize);
        let began = Instant::now();
        let _files = self.fill_bare(folder, record_bytes, group, |file, bytes| {
            file.write_and_sync(&records[..bytes])
        })?;
        Ok(Measurement::new("bare write and sync", self.work.messages, began.elapsed()))
    }

    /// Calls `put` with a file that has room for the bytes of the next `group` records. The files
    /// are returned, as closing them is no part of the work.
    fn fill_bare(
        &self,
        folder: &Path,
        record_bytes: usize,
        group: u64,
        mut put: impl FnMut(&mut BareFile, usize) -> std::io::Result<()>,
    ) -> Result<Vec<BareFile>> {
        let mut files: Vec<BareFile> = Vec::new();
        for first in (0..self.work.messages).step_by(group as usize) {
            let bytes = group.min(self.work.messages - first) as usize * record_bytes;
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
            if first % STRIDE < group {
                self.advance(STRIDE.max(group))?;
            }
        }
        Ok(files)
    }
}
