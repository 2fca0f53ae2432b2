//! Opening a folder after a clean stop, a kill or a power cut: acting on what a [`RecoveryScan`] finds.
//!
//! Only what was never known to be synced is ever cut, and a copy of it is set aside first. All that
//! is kept is synced before the store opens, because after a kill it may be in the cache alone.

mod report;
mod scan;

use std::ops::Range;
use std::sync::Arc;

pub use self::report::{Progress, Recovery};
use self::scan::SegmentState;
pub(crate) use self::scan::{Depth, RecoveryScan};
use crate::error::Error;
use crate::flush::OpenSegment;
use crate::folder::{Folder, OpenFile};
use crate::manifest::Manifest;
use crate::segment::Segment;
use crate::shared::Active;

/// A store's state, with its log synced to the end.
pub(crate) struct Recovered {
    pub state: Manifest,
    pub segments: Vec<Arc<Segment>>,
    pub active: Option<Active>,
    /// The range of the last segment that its index file covers.
    pub indexed: Range<u64>,
}

impl Recovered {
    pub fn empty(state: Manifest) -> Self {
        Self { state, segments: Vec::new(), active: None, indexed: 0..0 }
    }
}

/// Recovers the segments that `scan` lists, and removes every other.
pub(crate) fn recover(folder: &Folder, scan: &mut RecoveryScan<'_>) -> Result<Recovered, Error> {
    let manifest = scan.manifest();
    let bases = scan.bases();
    let is_unlisted = |base: &u64| bases.binary_search(base).is_err();
    for base in folder.segment_bases()?.into_iter().filter(is_unlisted) {
        folder.remove_segment(base)?;
    }
    // An index that has outlived its segment would pass for that of the next one to start there.
    for base in folder.index_bases()?.into_iter().filter(is_unlisted) {
        folder.remove_index(base)?;
    }

    let mut segments = Vec::new();
    let mut active = None;
    let mut indexed = 0..0;
    for &base in bases {
        let (file, mut appender) = folder.open_segment(base)?;
        let capacity = appender.free_len() as u64;
        let SegmentState { index, end, indexed_end, cuts } =
            scan.segment(base, &file.file, appender.unpublished())?;
        if indexed_end == base {
            // An index from before a power cut may list records that did not survive it.
            folder.remove_index(base)?;
        }
        for cut in &cuts {
            let within = (cut.start - base) as usize..(cut.end - base) as usize;
            match folder.set_aside(cut.start, &appender.unpublished()[within.clone()]) {
                Err(error) if scan.depth() == Depth::Whole => return Err(error),
                // A full disk must not keep a broker from starting.
                Err(error) => tracing::warn!(%error, "cannot keep a copy of an unfinished append"),
                Ok(()) => {}
            }
            erase(&file, within)?;
        }
        if end > manifest.synced_end || !cuts.is_empty() {
            file.sync().map_err(Error::file("sync", &file.path))?;
        }
        if end == base {
            drop((file, appender));
            folder.remove_segment(base)?;
            continue;
        }

        appender.publish(capacity.min(end - base) as usize);
        appender.mapping().release_pages();
        let segment = Segment::new(base, manifest.salt, appender.mapping(), index);
        segments.push(Arc::clone(&segment));
        // A copied folder may have sparse files, which are not safe to write through a mapping.
        if bases.last() == Some(&base) && appender.free_len() > 0 && file.allocate(capacity).is_ok()
        {
            let open = Arc::new(OpenSegment { file, mapping: Arc::clone(appender.mapping()) });
            active = Some(Active { segment, appender, open: Some(open), spare_requested: false });
            indexed = base..indexed_end;
        } else {
            segment.seal(end);
            // Packing as we go bounds the memory of a full rebuild. The packer retries a failure.
            let _ = segment.pack(Some(folder));
        }
    }
    folder.sync().map_err(Error::file("sync", folder.path()))?;
    Ok(Recovered { state: scan.state(), segments, active, indexed })
}

fn erase(file: &OpenFile, bytes: Range<usize>) -> Result<(), Error> {
    file.write_at(&vec![0; bytes.len()], bytes.start as u64)
        .map_err(Error::file("write", &file.path))
}
