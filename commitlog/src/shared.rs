//! The state that a store shares with its background threads.
//!
//! Locks are taken in this order: maintenance, writer, registry, then one of a segment's index, the
//! spare and the flusher's state. Reading a queue takes only an index's lock.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::thread::Thread;

use parking_lot::{Mutex, RwLock};

use crate::error::Error;
use crate::flush::{Flusher, OpenSegment};
use crate::folder::Folder;
use crate::log::Log;
use crate::manifest::ManifestFiles;
use crate::mapping::Appender;
use crate::options::Options;
use crate::pager::Pager;
use crate::record::Salt;
use crate::registry::Registry;
use crate::segment::Segment;
use crate::spare::Spare;

pub(crate) struct Shared {
    pub options: Options,
    pub salt: Salt,
    pub log: Arc<Log>,
    pub maintenance: Mutex<Maintenance>,
    pub writer: Mutex<Writer>,
    pub registry: RwLock<Registry>,
    pub flusher: Flusher,
    pub spare: Spare,
    pub stopping: AtomicBool,
    pub threads: Threads,
    /// `None` in memory.
    pub folder: Option<Folder>,
}

/// The background threads, for waking them. A store does not start those that it has no use for.
#[derive(Default)]
pub(crate) struct Threads {
    pub flusher: OnceLock<Thread>,
    pub packer: OnceLock<Thread>,
    pub allocator: OnceLock<Thread>,
}

pub(crate) fn wake(thread: &OnceLock<Thread>) {
    if let Some(thread) = thread.get() {
        thread.unpark();
    }
}

/// What only the holder of the writer's lock may touch.
pub(crate) struct Writer {
    /// `None` until the first append, so that an empty store takes no room.
    pub active: Option<Active>,
    /// That of the newest record, which is not the largest if the clock has gone back.
    pub last_store_time: i64,
    /// The sum of the segments' `appended_bytes`, which the memory limit applies to.
    pub held_bytes: u64,
    /// Where a batch is put together for a write call.
    pub buffer: Vec<u8>,
    /// `None` where appends are write calls, which need no pages.
    pub pager: Option<Pager>,
}

/// The segment that is being written.
pub(crate) struct Active {
    pub segment: Arc<Segment>,
    pub appender: Appender,
    pub open: Option<Arc<OpenSegment>>,
    /// Whether the file of the next segment has been asked for.
    pub spare_requested: bool,
}

/// The state of the manifest. Its lock lets one change of the manifest run at a time.
pub(crate) struct Maintenance {
    pub manifest: Option<ManifestFiles>,
    /// The bases of segments that have left the log and whose files remain.
    pub dropped: Vec<u64>,
    /// The range of a segment that the parts in its index file cover.
    pub indexed: Range<u64>,
}

impl Shared {
    pub fn sync_to(&self, end: u64) -> Result<(), Error> {
        self.folder.as_ref().map_or(Ok(()), |folder| self.flusher.sync_to(end, &self.log, folder))
    }

    /// Allocates the file of the next segment, if the writer has asked for it.
    pub fn allocate_spare(&self) {
        if let Some(folder) = &self.folder {
            self.spare.allocate_if_requested(folder, self.options.segment_bytes);
        }
    }
}
