//! The file that is allocated ahead for the next segment.

use std::fs;
use std::time::{Duration, Instant};

use graymq_commitlog::Store;
use graymq_commitlog::simulation::{SimulatedDisk, do_background_work};

use crate::support::*;

/// Two of these fill more than half a segment, and a third does not fit.
const BODY: [u8; 1500] = [7; 1500];

#[test]
fn the_background_thread_allocates_a_spare_and_closing_removes_it() {
    for options in [small(), small_sync()] {
        let folder = folder();
        let (store, _) = Store::open(folder.path(), options).unwrap();
        store.append(0, &[draft(&store.queue("T", 0).unwrap(), &BODY); 2]).unwrap();
        let deadline = Instant::now() + Duration::from_secs(30);
        while !log_file(&folder, "spare").exists() {
            assert!(Instant::now() < deadline, "no spare was allocated");
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(store);
        assert!(!log_file(&folder, "spare").exists());
    }
}

#[test]
fn an_append_that_starts_a_segment_allocates_nothing_if_there_is_a_spare() {
    for options in [small(), small_sync()] {
        let folder = folder();
        let disk = SimulatedDisk::new(folder.path());
        let (store, _) = disk.open(options).unwrap();
        let queue = store.queue("T", 0).unwrap();
        store.append(0, &[draft(&queue, &BODY); 2]).unwrap();
        do_background_work(&store).unwrap();
        disk.leave_room(0).unwrap();
        store.append(0, &[draft(&queue, &BODY); 2]).unwrap();
        assert_eq!(files(&folder, "segment").len(), 2);

        // There is no room for the next spare. Whether an index fits does not matter here.
        _ = do_background_work(&store);
        assert!(!log_file(&folder, "spare").exists());
    }
}

/// A power cut can undo the renaming and keep records that were written after it.
#[test]
fn opening_removes_a_spare_that_a_crash_left() {
    let folder = folder();
    drop(open(&folder));
    fs::write(log_file(&folder, "spare"), "records that were never synced").unwrap();
    let _store = open(&folder);
    assert!(!log_file(&folder, "spare").exists());
}
