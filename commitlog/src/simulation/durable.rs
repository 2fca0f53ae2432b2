//! Which of a store's files are durable, and what a power cut leaves of the rest.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use fastrand::Rng;

/// What a disk writes whole or not at all.
const SECTOR_BYTES: usize = 512;

pub(super) type Files = BTreeMap<OsString, Bytes>;

/// What syncs have made certain.
#[derive(Clone, Default)]
pub(super) struct Durable {
    /// The contents of each file when it was last synced.
    pub contents: Files,
    /// The files that were there when the folder was last synced, and still are.
    pub names: Vec<OsString>,
    /// The files that were there then and have been removed since, which a power cut may undo.
    pub removed: Files,
}

impl Durable {
    /// Notes that the name `path` is about to go, and returns what had been synced under it.
    pub fn remove_name(&mut self, path: &Path) -> io::Result<Option<Bytes>> {
        let name = name_of(path);
        let cached = fs::read(path)?;
        if self.names.contains(&name) {
            self.names.retain(|listed| *listed != name);
            self.removed.insert(name.clone(), cached.into());
        }
        Ok(self.contents.remove(&name))
    }

    /// The files after a power cut, given what was `cached`. `seed` chooses what reached the disk.
    pub fn after_power_cut(&self, cached: &Files, seed: u64) -> Files {
        let mut write_back = WriteBack::new(seed);
        let mut files = self.removed.clone();
        files.retain(|_, _| !write_back.reaches_disk());
        for (name, cached) in cached {
            if self.names.contains(name) || write_back.reaches_disk() {
                let synced = self.contents.get(name).map_or(&[][..], |synced| synced);
                files.insert(name.clone(), write_back.mix(synced, cached).into());
            }
        }
        files
    }
}

pub(super) fn name_of(path: &Path) -> OsString {
    path.file_name().unwrap_or_default().to_owned()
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
