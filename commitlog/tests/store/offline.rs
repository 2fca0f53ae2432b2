//! Checking and repairing. Every kind of harm in `crashes` is also checked and repaired there.

use std::fs;

use graymq_commitlog::{Error, LogPosition, Placed, Progress, Retention, check, repair};
use tempfile::TempDir;

use crate::support::*;

/// A stopped store of six records in three segments.
fn stopped_store() -> (TempDir, Vec<Placed>) {
    let folder = folder();
    let store = open(&folder);
    let queue = store.queue("T", 0).unwrap();
    let placed = (0..6).map(|n| put(&store, &queue, n, &[1; 1500])).collect();
    (folder, placed)
}

#[test]
fn a_sound_store_has_no_findings_and_progress_runs_from_start_to_end() {
    let (folder, placed) = stopped_store();
    let mut steps = Vec::new();
    let note = |Progress { done_bytes, total_bytes, .. }| steps.push((done_bytes, total_bytes));
    let report = check(folder.path(), note).unwrap();
    assert!(report.findings.is_clean(), "{}", report.findings);
    assert_eq!((report.records, report.log), (6, placed[0].entry.position..placed[5].end));
    let end = placed[5].end.0;
    assert_eq!(steps, [(0, end), (placed[1].end.0, end), (placed[3].end.0, end), (end, end)]);

    let before = contents(&folder);
    repair(folder.path(), drop).unwrap();
    assert!(contents(&folder) == before);
}

#[test]
fn both_are_refused_while_the_store_is_open_and_keep_it_from_opening() {
    let (folder, _) = stopped_store();
    let store = open(&folder);
    assert!(matches!(check(folder.path(), drop), Err(Error::Locked { .. })));
    assert!(matches!(repair(folder.path(), drop), Err(Error::Locked { .. })));
    drop(store);
    let try_to_open = |_| {
        let refusal = graymq_commitlog::Store::open(folder.path(), small()).unwrap_err();
        assert!(matches!(refusal, Error::Locked { .. }));
    };
    check(folder.path(), try_to_open).unwrap();
    repair(folder.path(), try_to_open).unwrap();
}

#[test]
fn a_folder_with_no_store_is_refused_and_not_made_one() {
    let folder = folder();
    fs::create_dir(folder.path().join("log")).unwrap();
    for path in [folder.path(), &folder.path().join("typo")] {
        assert!(matches!(check(path, drop), Err(Error::NoStore { .. })));
        assert!(matches!(repair(path, drop), Err(Error::NoStore { .. })));
    }
    assert!(contents(&folder).is_empty() && !folder.path().join("typo").exists());
}

#[test]
fn a_changed_byte_of_any_index_or_manifest_is_found_and_mended() {
    let (folder, _) = stopped_store();
    for index in files(&folder, "index") {
        for at in [3, 70, 100] {
            edit(&index, |bytes| bytes[at] ^= 1);
            assert_eq!(check(folder.path(), drop).unwrap().findings.rebuilt_indexes, 1);
            repair(folder.path(), drop).unwrap();
            assert!(check(folder.path(), drop).unwrap().findings.is_clean());
        }
    }
    edit(&log_file(&folder, "manifest-b"), |bytes| bytes[30] ^= 1);
    assert!(check(folder.path(), drop).unwrap().findings.manifest_repaired);
    repair(folder.path(), drop).unwrap();
    assert!(check(folder.path(), drop).unwrap().findings.is_clean());
}

#[test]
fn every_cut_at_one_position_is_set_aside() {
    let (folder, placed) = stopped_store();
    for torn in [b"first", b"again"] {
        edit_log(&folder, placed[5].end.0, |bytes, at| bytes[at..at + 5].copy_from_slice(torn));
        assert_eq!(repair(folder.path(), drop).unwrap().findings.cut[0].start, placed[5].end);
    }
    let copies: Vec<_> = files(&folder, "cut").iter().map(|cut| fs::read(cut).unwrap()).collect();
    assert_eq!(copies, [b"again", b"first"]);
}

#[test]
fn stray_bytes_before_an_empty_last_segment_are_reported_and_set_aside() {
    let (folder, placed) = stopped_store();
    edit(&files(&folder, "segment")[2], |bytes| bytes[4000] = 1);
    fs::write(log_file(&folder, &format!("{:020}.segment", placed[5].end.0)), [0; 4096]).unwrap();
    let expected = check(folder.path(), drop).unwrap();
    let file_start = placed[4].entry.position.0;
    assert_eq!(expected.findings.cut, [placed[5].end..LogPosition(file_start + 4001)]);
    assert_eq!(repair(folder.path(), drop).unwrap(), expected);
    assert_eq!(files(&folder, "cut").len(), 1);
    let report = check(folder.path(), drop).unwrap();
    assert!(report.findings.is_clean(), "{}", report.findings);
    assert_eq!(report.records, 6);
}

#[test]
fn noted_damage_hides_no_new_damage_and_is_forgotten_when_it_expires() {
    let (folder, placed) = stopped_store();
    let span = |record: usize| placed[record].entry.position..placed[record].end;
    let harm = |record| edit_log(&folder, span(record).start.0, |bytes, at| bytes[at + 200] ^= 1);
    harm(0);
    repair(folder.path(), drop).unwrap();
    harm(3);
    let report = repair(folder.path(), drop).unwrap();
    assert_eq!((report.findings.skipped, report.lost), (vec![span(3)], vec![span(0)]));

    let first_segment = Retention { stored_before: 2, max_bytes: None, keep_from: None };
    open(&folder).expire(&first_segment).unwrap();
    assert_eq!(check(folder.path(), drop).unwrap().lost, [span(3)]);
}
