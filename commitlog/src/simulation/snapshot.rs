//! What a kill or a power cut makes of a store's files.

use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;

use super::{Durable, Files, SimulatedDisk};
use crate::folder::SUBFOLDER;

/// What a disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

/// A store's files at one moment, as they are in the cache and as far as they are durable.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) cached: Files,
    pub(super) durable: Durable,
}

impl Snapshot {
    /// Fills the new `folder` as a kill would leave it: whole, but no more durable than it was.
    pub fn kill(&self, folder: &Path) -> io::Result<Arc<SimulatedDisk>> {
        restore(folder, &self.cached, self.durable.clone())
    }

    /// Fills the new `folder` as a power cut might leave it. Of all that was not synced, `seed`
    /// chooses which sectors, lengths, new names and removals reached the disk, in no order.
    pub fn cut_power(&self, folder: &Path, seed: u64) -> io::Result<Arc<SimulatedDisk>> {
        let mut write_back = WriteBack::new(seed);
        let Durable { contents, names, removed } = &self.durable;
        let mut files = removed.clone();
        files.retain(|_, _| !write_back.reaches_disk());
        for (name, cached) in &self.cached {
            if names.contains(name) || write_back.reaches_disk() {
                let synced = contents.get(name).map_or(&[][..], |synced| synced);
                files.insert(name.clone(), write_back.mix(synced, cached).into());
            }
        }
        let names = files.keys().cloned().collect();
        restore(folder, &files, Durable { contents: files.clone(), names, removed: Files::new() })
    }
}

fn restore(folder: &Path, files: &Files, durable: Durable) -> io::Result<Arc<SimulatedDisk>> {
    let log = folder.join(SUBFOLDER);
    fs::create_dir_all(&log)?;
    files.iter().try_for_each(|(name, contents)| fs::write(log.join(name), contents))?;
    let disk = SimulatedDisk::new(folder);
    disk.state.lock().durable = durable;
    Ok(disk)
}

/// Decides at random which unsynced changes reached the disk.
struct WriteBack {
    rng: Rng,
    percent_kept: u8,
}

impl WriteBack {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { percent_kept: [0, 30, 60, 90][rng.usize(..4)], rng }
    }

    fn reaches_disk(&mut self) -> bool {
        self.rng.u8(..100) < self.percent_kept
    }

    /// A file that was `synced` and has since become `cached`. The store never shortens a file.
    fn mix(&mut self, synced: &[u8], cached: &[u8]) -> Vec<u8> {
        let len = match self.reaches_disk() {
            true => cached.len(),
            false if self.rng.bool() => synced.len(),
            false => self.rng.usize(synced.len()..=cached.len()),
        };
        let mut mixed = vec![0; len];
        mixed[..synced.len()].copy_from_slice(synced);
        for (old, new) in mixed.chunks_mut(SECTOR_BYTES).zip(cached.chunks(SECTOR_BYTES)) {
            if old != new && self.reaches_disk() {
                // A sector may have been written out in the middle of being filled.
                let torn = self.rng.u8(..4) == 0;
                let filled = if torn { self.rng.usize(..=old.len()) } else { old.len() };
                old[..filled].copy_from_slice(&new[..filled]);
            }
        }
        mixed
    }
}
