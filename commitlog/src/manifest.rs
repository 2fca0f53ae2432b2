//! The manifest: the few facts that the log cannot tell, such as which queues still exist.
//!
//! It is kept twice. The copies are overwritten one after the other, so a crash tears at most one,
//! and in place, so that retention can still record its work on a full disk.

use std::fs;
use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use bytes::{Buf, BufMut};

use crate::error::Error;
use crate::folder::{Folder, OpenFile, if_found};
use crate::record::Salt;

/// The version of everything in the folder.
const FORMAT_VERSION: u32 = 1;
const MAGIC: &[u8; 8] = b"GRAYMQLG";
const COPY_NAMES: [&str; 2] = ["manifest-a", "manifest-b"];
/// Room held in each copy for queues that are made after the disk has filled.
const RESERVE_BYTES: u64 = 128 << 10;

/// The state of the store when its log ended at `synced_end`.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Manifest {
    pub salt: Salt,
    pub start: u64,
    /// Everything before this position was on disk when the manifest was written.
    pub synced_end: u64,
    pub last_store_time: i64,
    /// A lower serial that is not in `queues` is that of a deleted queue.
    pub next_serial: u64,
    /// The damage that a repair has noted, in order and with none touching the next.
    pub lost: Vec<Range<u64>>,
    pub queues: Vec<SavedQueue>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct SavedQueue {
    pub serial: u64,
    pub topic: String,
    pub id: u32,
    pub bounds: Range<u64>,
}

impl Manifest {
    pub fn of_new_store() -> Self {
        Self {
            salt: Salt(RandomState::new().hash_one(MAGIC) as u32),
            start: 0,
            synced_end: 0,
            last_store_time: i64::MIN,
            next_serial: 0,
            lost: Vec::new(),
            queues: Vec::new(),
        }
    }

    /// Whether all of `positions`, of which there may be none, are noted as lost.
    pub fn has_lost(&self, positions: Range<u64>) -> bool {
        let around = self.lost.get(self.lost.partition_point(|lost| lost.end < positions.end));
        positions.is_empty() || around.is_some_and(|lost| lost.start <= positions.start)
    }

    pub fn note_lost(&mut self, ranges: impl Iterator<Item = Range<u64>>) {
        self.lost.extend(ranges);
        self.lost.sort_unstable_by_key(|lost| lost.start);
        self.lost.dedup_by(|later, earlier| {
            let touches = later.start <= earlier.end;
            if touches {
                earlier.end = earlier.end.max(later.end);
            }
            touches
        });
    }

    fn encode(&self, generation: u64) -> Vec<u8> {
        let mut body = Vec::new();
        body.put_u64(generation);
        body.put_u32(self.salt.0);
        body.put_u64(self.start);
        body.put_u64(self.synced_end);
        body.put_i64(self.last_store_time);
        body.put_u64(self.next_serial);
        body.put_u64(self.lost.len() as u64);
        for lost in &self.lost {
            body.put_u64(lost.start);
            body.put_u64(lost.end);
        }
        for queue in &self.queues {
            body.put_u64(queue.serial);
            body.put_u32(queue.id);
            body.put_u64(queue.bounds.start);
            body.put_u64(queue.bounds.end);
            body.put_u8(queue.topic.len() as u8);
            body.put_slice(queue.topic.as_bytes());
        }
        let mut bytes = MAGIC.to_vec();
        bytes.put_u32(FORMAT_VERSION);
        bytes.put_u64(body.len() as u64);
        bytes.put_slice(&body);
        bytes.put_u32(crc32fast::hash(&bytes));
        bytes
    }

    /// The generation and the manifest, if the copy is whole and of this format.
    fn decode(bytes: &[u8]) -> Option<(u64, Self)> {
        let (FORMAT_VERSION, Some(mut body)) = open_envelope(bytes)? else { return None };
        let generation = body.try_get_u64().ok()?;
        let mut manifest = Self {
            salt: Salt(body.try_get_u32().ok()?),
            start: body.try_get_u64().ok()?,
            synced_end: body.try_get_u64().ok()?,
            last_store_time: body.try_get_i64().ok()?,
            next_serial: body.try_get_u64().ok()?,
            lost: Vec::new(),
            queues: Vec::new(),
        };
        for _ in 0..body.try_get_u64().ok()? {
            manifest.lost.push(body.try_get_u64().ok()?..body.try_get_u64().ok()?);
        }
        while !body.is_empty() {
            let serial = body.try_get_u64().ok()?;
            let id = body.try_get_u32().ok()?;
            let bounds = body.try_get_u64().ok()?..body.try_get_u64().ok()?;
            let topic_len = usize::from(body.try_get_u8().ok()?);
            let topic = str::from_utf8(body.split_off(..topic_len)?).ok()?.to_owned();
            manifest.queues.push(SavedQueue { serial, topic, id, bounds });
        }
        Some((generation, manifest))
    }
}

/// The version that a copy claims, and its body if its CRC holds. Every format keeps this envelope.
fn open_envelope(bytes: &[u8]) -> Option<(u32, Option<&[u8]>)> {
    let mut rest = bytes.strip_prefix(MAGIC)?;
    let version = rest.try_get_u32().ok()?;
    let mut checked_body = || {
        let len = usize::try_from(rest.try_get_u64().ok()?).ok()?;
        let body = rest.split_off(..len)?;
        let crc = crc32fast::hash(&bytes[..bytes.len() - rest.len()]);
        (rest.try_get_u32().ok()? == crc).then_some(body)
    };
    Some((version, checked_body()))
}

/// What the two copies say.
pub(crate) struct Copies {
    /// That of the newer good copy, or a new store's.
    pub manifest: Manifest,
    /// Whether a copy is lost or damaged.
    pub damaged: bool,
    generations: [Option<u64>; 2],
}

impl Copies {
    pub fn exist(folder: &Folder) -> bool {
        COPY_NAMES.iter().any(|name| folder.path().join(name).exists())
    }

    /// Only a folder with no segments may be without a manifest.
    pub fn read(folder: &Folder, has_segments: bool) -> Result<Self, Error> {
        let [a, b] = COPY_NAMES.map(|name| {
            let path = folder.path().join(name);
            let bytes = if_found(fs::read(&path)).map_err(Error::file("read", &path))?;
            Ok(bytes.unwrap_or_default())
        });
        let contents = [a?, b?];
        let decoded = contents.each_ref().map(|bytes| Manifest::decode(bytes));
        let generations =
            decoded.each_ref().map(|copy| copy.as_ref().map(|(generation, _)| *generation));
        let newest = decoded.into_iter().flatten().max_by_key(|(generation, _)| *generation);

        for (found, body) in contents.iter().filter_map(|bytes| open_envelope(bytes)) {
            // Beside a good copy, a high version with a bad CRC is only damage.
            if found > FORMAT_VERSION && (body.is_some() || newest.is_none()) {
                return Err(Error::NewerFormat {
                    folder: folder.path().to_owned(),
                    found,
                    supported: FORMAT_VERSION,
                });
            }
        }
        if newest.is_none() && has_segments {
            return Err(Error::ManifestLost { folder: folder.path().to_owned() });
        }

        Ok(Self {
            manifest: newest.map_or_else(Manifest::of_new_store, |(_, manifest)| manifest),
            damaged: generations.contains(&None) && contents.iter().any(|bytes| !bytes.is_empty()),
            generations,
        })
    }
}

/// The two copies, kept open so that saving needs no new file descriptor.
pub(crate) struct ManifestFiles {
    /// The copy to write next comes first: it is never the only good one.
    copies: [OpenFile; 2],
    generation: u64,
    saved: Manifest,
}

impl ManifestFiles {
    /// Opens the copies, and leaves both good, alike and synced.
    pub fn open(folder: &Folder, found: Copies) -> Result<Self, Error> {
        let Copies { manifest, generations: [of_a, of_b], .. } = found;
        let [a, b] = COPY_NAMES.map(|name| folder.open(folder.path().join(name)));
        let copies = if of_b < of_a { [b?, a?] } else { [a?, b?] };
        // After a kill a copy may be good in the cache alone, and so no safeguard for the other.
        for copy in &copies {
            copy.sync().map_err(Error::file("sync", &copy.path))?;
        }
        let mut files = Self { copies, generation: of_a.max(of_b).unwrap_or(0), saved: manifest };
        if of_a.is_none() || of_a != of_b {
            files.write(&files.saved.clone())?;
        }
        Ok(files)
    }

    pub fn saved(&self) -> &Manifest {
        &self.saved
    }

    /// Makes `manifest` durable in both copies.
    pub fn save(&mut self, manifest: Manifest) -> Result<(), Error> {
        if manifest != self.saved {
            self.write(&manifest)?;
            self.saved = manifest;
        }
        Ok(())
    }

    fn write(&mut self, manifest: &Manifest) -> Result<(), Error> {
        self.generation += 1;
        let bytes = manifest.encode(self.generation);
        for _ in 0..self.copies.len() {
            let copy = &self.copies[0];
            // The reserve is a precaution; the write says whether there is enough.
            let _ = copy.allocate(bytes.len() as u64 + RESERVE_BYTES);
            copy.write_at(&bytes, 0)
                .and_then(|()| copy.sync())
                .map_err(Error::file("write", &copy.path))?;
            self.copies.swap(0, 1);
        }
        Ok(())
    }
}
