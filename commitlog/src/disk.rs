//! The operations that decide what a full disk refuses and what a power cut keeps.
//!
//! The store does each of them through [`Disk`], so that a simulation can watch or fail every one.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::sys;

/// Each `path` is that of the `file` beside it.
pub(crate) trait Disk: Send + Sync {
    /// Makes the file at least `len` bytes long, with blocks behind what is added.
    fn allocate(&self, path: &Path, file: &File, len: u64) -> io::Result<()>;

    /// Makes the file's length and contents durable, but not its name.
    fn sync_file(&self, path: &Path, file: &File) -> io::Result<()>;

    /// Makes it durable which files the folder has. A platform that needs no such sync has no handle.
    fn sync_folder(&self, handle: Option<&File>) -> io::Result<()>;

    fn remove(&self, path: &Path) -> io::Result<()>;

    /// Renames a file within the folder. The new name is durable after the next folder sync.
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
}

/// The operating system's disk.
pub(crate) struct System;

impl Disk for System {
    fn allocate(&self, _: &Path, file: &File, len: u64) -> io::Result<()> {
        sys::allocate(file, len)
    }

    fn sync_file(&self, _: &Path, file: &File) -> io::Result<()> {
        file.sync_data()
    }

    fn sync_folder(&self, handle: Option<&File>) -> io::Result<()> {
        handle.map_or(Ok(()), File::sync_all)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }
}
