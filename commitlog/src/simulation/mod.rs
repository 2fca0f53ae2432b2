//! A disk for tests, which can fill up, fail, and show what a crash at any sync would leave.
//!
//! The store works on real files, which stand for the system's cache. The simulated disk never syncs
//! them: it keeps a copy of what each sync would have made durable.

mod snapshot;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

pub use self::snapshot::Snapshot;
use crate::disk::Disk;
use crate::error::Error;
use crate::folder::SUBFOLDER;
use crate::maintenance;
use crate::options::Options;
use crate::recovery::Recovery;
use crate::store::Store;

type Watcher = Arc<dyn Fn(Snapshot) + Send + Sync>;
type Files = BTreeMap<OsString, Bytes>;

/// The disk under one store's folder.
pub struct SimulatedDisk {
    folder: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    durable: Durable,
    capacity: Option<u64>,
    failing: bool,
    watcher: Option<Watcher>,
}

/// What syncs have made certain.
#[derive(Clone, Default)]
struct Durable {
    /// The contents of each file when it was last synced.
    contents: Files,
    /// The files that were there when the folder was last synced, and still are.
    names: Vec<OsString>,
    /// The files that were there then and have been removed since, which a power cut may undo.
    removed: Files,
}

impl SimulatedDisk {
    /// The disk under `folder`, on which nothing is durable yet.
    pub fn new(folder: &Path) -> Arc<Self> {
        Arc::new(Self { folder: folder.to_owned(), state: Mutex::default() })
    }

    /// Opens the store. So that a seed replays exactly, the store does nothing by the clock: it
    /// syncs when it is asked to, and does its other background work in [`do_background_work`].
    pub fn open(self: &Arc<Self>, options: Options) -> Result<(Store, Recovery), Error> {
        let (mut store, recovery) = Store::recover(&self.folder, Arc::clone(self) as _, options)?;
        store.start_flusher(Duration::MAX)?;
        Ok((store, recovery))
    }

    /// Calls `watcher` just before every sync, when a power cut would lose the most.
    pub fn watch(&self, watcher: impl Fn(Snapshot) + Send + Sync + 'static) {
        self.state.lock().watcher = Some(Arc::new(watcher));
    }

    /// The state of the files now.
    pub fn snapshot(&self) -> io::Result<Snapshot> {
        let state = self.state.lock();
        Ok(Snapshot { cached: self.files()?, durable: state.durable.clone() })
    }

    /// Leaves room for only `bytes` more than the files take now.
    pub fn leave_room(&self, bytes: u64) -> io::Result<()> {
        self.state.lock().capacity = Some(self.used_bytes()?.saturating_add(bytes));
        Ok(())
    }

    /// Makes every sync fail, or work again.
    pub fn fail_syncs(&self, failing: bool) {
        self.state.lock().failing = failing;
    }

    fn entries(&self) -> io::Result<Vec<fs::DirEntry>> {
        fs::read_dir(self.folder.join(SUBFOLDER))?.collect()
    }

    fn files(&self) -> io::Result<Files> {
        let read = |file: fs::DirEntry| Ok((file.file_name(), fs::read(file.path())?.into()));
        self.entries()?.into_iter().map(read).collect()
    }

    fn used_bytes(&self) -> io::Result<u64> {
        self.entries()?.iter().map(|file| Ok(file.metadata()?.len())).sum()
    }

    fn begin_sync(&self) -> io::Result<()> {
        let watcher = self.state.lock().watcher.clone();
        if let Some(watcher) = watcher {
            watcher(self.snapshot()?);
        }
        if self.state.lock().failing { Err(io::Error::other("simulated failure")) } else { Ok(()) }
    }
}

/// Does one round of what a store's background threads do.
pub fn do_background_work(store: &Store) -> Result<(), Error> {
    store.shared.allocate_spare();
    maintenance::shorten_tail(&store.shared)
}

fn name_of(path: &Path) -> OsString {
    path.file_name().unwrap_or_default().to_owned()
}

impl Disk for SimulatedDisk {
    fn allocate(&self, _: &Path, file: &File, len: u64) -> io::Result<()> {
        let missing = len.saturating_sub(file.metadata()?.len());
        match self.state.lock().capacity {
            _ if missing == 0 => Ok(()),
            Some(capacity) if self.used_bytes()? + missing > capacity => {
                Err(io::ErrorKind::StorageFull.into())
            }
            _ => file.set_len(len),
        }
    }

    fn sync_file(&self, path: &Path, _: &File) -> io::Result<()> {
        self.begin_sync()?;
        // The store may sync a segment that it has just removed.
        if let Some(contents) = crate::folder::if_found(fs::read(path))? {
            self.state.lock().durable.contents.insert(name_of(path), contents.into());
        }
        Ok(())
    }

    fn sync_folder(&self, _: Option<&File>) -> io::Result<()> {
        self.begin_sync()?;
        let durable = &mut self.state.lock().durable;
        durable.names = self.entries()?.iter().map(fs::DirEntry::file_name).collect();
        durable.removed.clear();
        Ok(())
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let durable = &mut self.state.lock().durable;
        durable.remove_name(path)?;
        fs::remove_file(path)
    }

    /// A power cut may keep the old name, the new one, both or neither.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let durable = &mut self.state.lock().durable;
        if let Some(synced) = durable.remove_name(from)? {
            durable.contents.insert(name_of(to), synced);
        }
        fs::rename(from, to)
    }
}

impl Durable {
    /// Notes that the name `path` is about to go, and returns what had been synced under it.
    fn remove_name(&mut self, path: &Path) -> io::Result<Option<Bytes>> {
        let name = name_of(path);
        let cached = fs::read(path)?;
        if self.names.contains(&name) {
            self.names.retain(|listed| *listed != name);
            self.removed.insert(name.clone(), cached.into());
        }
        Ok(self.contents.remove(&name))
    }
}
