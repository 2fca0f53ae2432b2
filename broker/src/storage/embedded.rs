//! Metadata in one redb file.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use redb::backends::InMemoryBackend;
use redb::{Builder, Database, ReadableDatabase, ReadableTable, StorageBackend, TableDefinition};

use super::memory::Memory;
use crate::storage::{Change, Metadata, MetadataError, Table};

/// The version of the tables and of the JSON in them.
const FORMAT: u64 = 2;
const FORMAT_TABLE: TableDefinition<&str, u64> = TableDefinition::new("format");
/// Everything is read once, at the start, so a cache has little to gain.
const CACHE_BYTES: usize = 4 * 1024 * 1024;

fn definition(table: Table) -> TableDefinition<'static, &'static str, &'static [u8]> {
    TableDefinition::new(table.name())
}

pub(super) struct Embedded {
    path: PathBuf,
    /// redb refuses all work after a failed write, as on a full disk, until it is opened again.
    /// So a failure closes it, and the next use opens it.
    database: Mutex<Option<Database>>,
}

impl Embedded {
    pub fn open(path: &Path) -> Result<Embedded, MetadataError> {
        let database = match fs::metadata(path) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                Some(create(path).map_err(|cause| failure(path, cause))?)
            }
            Ok(file) if file.len() == 0 => {
                let cause = format!(
                    "{path:?} is empty; restore it from a copy, or delete it to start without topics, offsets and lanes"
                );
                return Err(MetadataError::Store(cause.into()));
            }
            _ => None,
        };
        let embedded = Embedded { path: path.to_owned(), database: Mutex::new(database) };
        check_format(embedded.with(prepare)?)?;
        Ok(embedded)
    }

    fn with<T>(
        &self,
        work: impl FnOnce(&Database) -> Result<T, redb::Error>,
    ) -> Result<T, MetadataError> {
        let mut slot = self.database.lock();
        let attempt = || {
            let database = match slot.take() {
                Some(database) => database,
                None => builder().open(&self.path)?,
            };
            let outcome = work(&database)?;
            *slot = Some(database);
            Ok(outcome)
        };
        attempt().map_err(|cause: redb::Error| failure(&self.path, cause))
    }
}

/// All that the file holds. It is opened as a copy, since redb writes to a file to recover it.
pub(super) fn copy(path: &Path) -> Result<Memory, MetadataError> {
    let open = || {
        let (bytes, backend) = (fs::read(path)?, InMemoryBackend::new());
        if bytes.is_empty() {
            return Err(redb::Error::Corrupted("the file is empty".to_owned()));
        }
        backend.set_len(bytes.len() as u64)?;
        backend.write(0, &bytes)?;
        let database = builder().create_with_backend(backend)?;
        Ok((prepare(&database)?, database))
    };
    let (format, database) = open().map_err(|cause| failure(path, cause))?;
    check_format(format)?;
    let copy = Memory::default();
    for table in Table::ALL {
        for (key, value) in rows(&database, table).map_err(|cause| failure(path, cause))? {
            copy.write(&[Change { table, key, value: Some(value) }])?;
        }
    }
    Ok(copy)
}

fn builder() -> Builder {
    let mut builder = Database::builder();
    // Unchecked, redb trusts a file that was closed cleanly, and may panic if it has been damaged.
    builder.set_cache_size(CACHE_BYTES).set_check_integrity_on_open(true);
    builder
}

fn failure(path: &Path, cause: redb::Error) -> MetadataError {
    MetadataError::Store(format!("{path:?}: {cause}").into())
}

fn check_format(found: u64) -> Result<(), MetadataError> {
    if found > FORMAT {
        Err(MetadataError::NewerFormat { found, supported: FORMAT })
    } else {
        Ok(())
    }
}

fn rows(database: &Database, table: Table) -> Result<Vec<(String, Vec<u8>)>, redb::Error> {
    let table = database.begin_read()?.open_table(definition(table))?;
    let rows = table
        .iter()?
        .map(|row| row.map(|(key, value)| (key.value().to_owned(), value.value().to_vec())));
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Returns the file's format. A new or older file is first given today's format and tables.
fn prepare(database: &Database) -> Result<u64, redb::Error> {
    let transaction = database.begin_write()?;
    let found = transaction.open_table(FORMAT_TABLE)?.get("version")?.map(|format| format.value());
    if let Some(found) = found.filter(|&found| found >= FORMAT) {
        return Ok(found);
    }
    transaction.open_table(FORMAT_TABLE)?.insert("version", FORMAT)?;
    for table in Table::ALL {
        transaction.open_table(definition(table))?;
    }
    transaction.commit()?;
    Ok(FORMAT)
}

/// Makes a new file under another name first, so that a kill cannot leave half of one at `path`.
fn create(path: &Path) -> Result<Database, redb::Error> {
    let unfinished = path.with_extension("new");
    if unfinished.exists() {
        fs::remove_file(&unfinished)?;
    }
    let database = builder().create(&unfinished)?;
    prepare(&database)?;
    fs::rename(&unfinished, path)?;
    // redb syncs its file, but not the file's name. Not every system can sync a folder.
    _ = path.parent().map(|folder| File::open(folder)?.sync_all());
    Ok(database)
}

impl Metadata for Embedded {
    fn read(&self, table: Table) -> Result<Vec<(String, Vec<u8>)>, MetadataError> {
        self.with(|database| rows(database, table))
    }

    fn write(&self, changes: &[Change]) -> Result<(), MetadataError> {
        self.with(|database| {
            let transaction = database.begin_write()?;
            for run in changes.chunk_by(|a, b| a.table == b.table) {
                let mut table = transaction.open_table(definition(run[0].table))?;
                for Change { key, value, .. } in run {
                    match value {
                        Some(value) => table.insert(key.as_str(), value.as_slice())?,
                        None => table.remove(key.as_str())?,
                    };
                }
            }
            Ok(transaction.commit()?)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_by_its_number() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("meta.redb");
        let raise = |database: &Database| {
            let transaction = database.begin_write()?;
            transaction.open_table(FORMAT_TABLE)?.insert("version", 7)?;
            Ok(transaction.commit()?)
        };
        Embedded::open(&path).unwrap().with(raise).unwrap();
        let refusal = Embedded::open(&path).err().unwrap().to_string();
        assert!(refusal.starts_with("the metadata has format 7"), "{refusal}");
        assert!(matches!(copy(&path), Err(MetadataError::NewerFormat { found: 7, .. })));
    }

    #[test]
    fn an_empty_file_is_refused_and_an_unfinished_one_is_made_again() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("meta.redb");
        fs::write(path.with_extension("new"), [0; 4096]).unwrap();
        drop(Embedded::open(&path).unwrap());
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);

        for (damaged, cause) in [(&[][..], "is empty"), (&[0; 4096], "meta.redb")] {
            fs::write(&path, damaged).unwrap();
            let refusal = Embedded::open(&path).err().unwrap().to_string();
            assert!(refusal.contains(cause), "{refusal}");
            assert_eq!(fs::read(&path).unwrap(), damaged);
        }
    }
}
