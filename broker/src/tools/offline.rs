//! Checking and repairing a data folder that no server is using.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use graymq_commitlog::{LogPosition, Progress, Report};
use serde::Serialize;

use crate::config::Settings;
use crate::core::Broker;
use crate::error::Error;
use crate::model::Lane;
use crate::namesrv::NameServer;
use crate::route::Advertiser;
use crate::storage::{MetadataError, Storage, in_memory, metadata_copy};

/// Programs rely on its JSON form: add fields, and rename or remove none.
#[derive(Debug, Serialize)]
pub(crate) struct Inspection {
    pub log: Range<LogPosition>,
    /// How many intact records the log has.
    pub records: u64,
    pub findings: Vec<StoreProblem>,
    /// Damage that earlier repairs have noted.
    pub lost: Vec<Range<LogPosition>>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum StoreProblem {
    /// A range of the log with no valid record.
    Damage(Range<LogPosition>),
    /// What a crash left of an append.
    UnfinishedAppend(Range<LogPosition>),
    Indexes {
        count: usize,
    },
    Manifest,
    /// The one finding that a repair leaves as it is.
    Metadata {
        problem: String,
    },
}

/// Reads all of `folder`, and changes nothing.
pub(crate) fn check(folder: &Path, progress: impl FnMut(Progress)) -> Result<Inspection, Error> {
    let log = graymq_commitlog::check(folder, progress)?;
    Ok(inspection(log, check_metadata(folder)?))
}

/// Repairs the log, and returns what was wrong.
pub(crate) fn repair(folder: &Path, progress: impl FnMut(Progress)) -> Result<Inspection, Error> {
    // This comes first so that a later release's folder is refused before it is changed.
    let metadata = check_metadata(folder)?;
    Ok(inspection(graymq_commitlog::repair(folder, progress)?, metadata))
}

fn inspection(report: Report, metadata: Option<StoreProblem>) -> Inspection {
    let Report { log, records, findings: found, lost, .. } = report;
    let count = found.rebuilt_indexes;
    let mut findings: Vec<_> = found.skipped.into_iter().map(StoreProblem::Damage).collect();
    findings.extend(found.cut.into_iter().map(StoreProblem::UnfinishedAppend));
    if count > 0 {
        findings.push(StoreProblem::Indexes { count });
    }
    if found.manifest_repaired {
        findings.push(StoreProblem::Manifest);
    }
    if let Some(finding) = metadata {
        findings.push(finding);
    }
    Inspection { log, records, findings, lost }
}

fn check_metadata(folder: &Path) -> Result<Option<StoreProblem>, Error> {
    match load_metadata(folder) {
        Ok(()) => Ok(None),
        Err(newer @ Error::Metadata(MetadataError::NewerFormat { .. })) => Err(newer),
        Err(error) => Ok(Some(StoreProblem::Metadata { problem: error.to_string() })),
    }
}

/// Opens a server on a copy of the metadata, so that the real code parses every value.
fn load_metadata(folder: &Path) -> Result<(), Error> {
    let settings = Settings::default();
    let storage = Storage { metadata: metadata_copy(folder)?, ..in_memory(&settings)? };
    let advertiser = Arc::new(Advertiser::new([(Lane::NORMAL, 0)].into(), [].into(), &settings));
    let name_server = NameServer::open(settings.clone(), Arc::clone(&storage.metadata))?;
    let routes = name_server.routes.attach((&settings).into(), Arc::clone(&advertiser));
    Broker::open(settings, storage, advertiser, routes).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::storage::on_disk;
    use crate::storage::{Change, Table};

    #[test]
    fn a_value_that_a_broker_could_not_read_is_named() {
        for table in [
            Table::Topics,
            Table::GroupsOfFormat1,
            Table::GroupConfigs,
            Table::GroupQueues,
            Table::Pending,
        ] {
            let folder = tempfile::tempdir().unwrap();
            let change = Change { table, key: "17".into(), value: Some(b"7".into()) };
            on_disk(folder.path(), &Settings::default())
                .unwrap()
                .metadata
                .write(&[change])
                .unwrap();
            let findings = check(folder.path(), drop).unwrap().findings;
            let [StoreProblem::Metadata { problem }] = &findings[..] else {
                panic!("{findings:?}")
            };
            assert!(problem.contains("\"17\"") && problem.contains(table.name()), "{problem}");
        }
    }
}
