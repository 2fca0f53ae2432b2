//! Checking and repairing a folder that no store has open. Both read every record and every index.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::disk::System;
use crate::folder::Folder;
use crate::manifest::{Copies, Manifest, ManifestFiles};

use crate::maintenance;
use crate::recovery::{self, Depth, Progress, Recovery, RecoveryScan};

use crate::error::Error;
use crate::model::LogPosition;
use crate::options::Options;
use crate::store::Store;

/// What a [`check`] or a [`repair`] found.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// From the oldest record that is kept to the end of the last.
    pub log: Range<LogPosition>,
    /// How many intact records there are.
    pub records: u64,
    /// What is wrong, or was until the repair.
    pub findings: Recovery,
    /// Damage that earlier repairs have noted. It is no finding any more.
    pub lost: Vec<Range<LogPosition>>,
}

impl Report {
    fn new(scan: RecoveryScan<'_>, manifest_repaired: bool) -> Self {
        let Manifest { start, synced_end, lost, .. } = scan.state();
        Self {
            log: LogPosition::range(&(start..synced_end)),
            records: scan.records,
            findings: Recovery { manifest_repaired, ..scan.findings },
            lost: lost.iter().map(LogPosition::range).collect(),
        }
    }
}

/// Finds all that [`repair`] would do to the store in `folder`, and changes nothing.
///
/// It is refused while the store is open, and keeps the store from being opened meanwhile.
pub fn check(folder: &Path, mut progress: impl FnMut(Progress)) -> Result<Report, Error> {
    let folder = find_store(folder)?;
    let bases = folder.segment_bases()?;
    let copies = Copies::read(&folder, !bases.is_empty())?;
    let mut scan =
        RecoveryScan::new(&folder, &copies.manifest, &bases, Depth::Whole, &mut progress)?;
    for &base in scan.bases() {
        let (file, mapping) = folder.read_segment(base)?;
        scan.segment(base, &file, mapping.published())?;
    }
    Ok(Report::new(scan, copies.damaged))
}

/// Repairs the store in `folder`, so that a [`check`] finds nothing. No intact record of a whole
/// append is given up, and a repair that is interrupted can be run again.
///
/// Unfinished appends are copied to `.cut` files and erased. Indexes and a copy of the manifest are
/// rebuilt. Damaged records cannot be brought back: they stay where they are, and are noted as lost.
pub fn repair(folder: &Path, mut progress: impl FnMut(Progress)) -> Result<Report, Error> {
    // Locking for writing would make a store out of a mistyped path.
    drop(find_store(folder)?);

    let folder = Folder::lock(folder, Arc::new(System))?;
    let bases = folder.segment_bases()?;
    let copies = Copies::read(&folder, !bases.is_empty())?;
    let manifest_repaired = copies.damaged;
    let mut files = ManifestFiles::open(&folder, copies)?;
    let mut scan = RecoveryScan::new(&folder, files.saved(), &bases, Depth::Whole, &mut progress)?;
    let mut recovered = recovery::recover(&folder, &mut scan)?;
    let report = Report::new(scan, manifest_repaired);

    let damage = report.findings.skipped.iter();
    recovered.state.note_lost(damage.map(|range| range.start.0..range.end.0));
    files.save(recovered.state.clone())?;
    // Recovery ignores a failure to write an index. This writes them again, and reports one.
    let store = Store::assemble(Options::default(), recovered, Some(folder), Some(files));
    maintenance::shorten_tail(&store.shared)?;
    Ok(report)
}

fn find_store(parent: &Path) -> Result<Folder, Error> {
    let folder = Folder::lock_for_reading(parent)?;
    if Copies::exist(&folder) || (folder.path().is_dir() && !folder.segment_bases()?.is_empty()) {
        Ok(folder)
    } else {
        Err(Error::NoStore { folder: parent.to_owned() })
    }
}
