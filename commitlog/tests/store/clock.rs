//! Store times from a clock that jumps ahead or back.

use std::fs;
use std::time::SystemTime;

use fastrand::Rng;
use graymq_commitlog::{Draft, LogPosition, Retention, Store};

use crate::support::*;

const MINUTE: i64 = 60_000;
const DAY: i64 = 24 * 60 * MINUTE;

/// Compares the store's answers with a plain search of `written`: each record's queue and time.
fn assert_searches_match(store: &Store, written: &[(u32, i64)]) {
    let stored = store.records_from(LogPosition(0)).map(Result::unwrap);
    assert!(
        stored.map(|record| (record.queue_id(), record.store_time())).eq(written.iter().copied())
    );
    for time in written.iter().flat_map(|&(_, time)| [time, time + 1]) {
        for id in 0..2 {
            let before =
                written.iter().filter(|record| record.0 == id).take_while(|record| record.1 < time);
            let offset = store.offset_at_time(&store.queue("T", id).unwrap(), time).unwrap();
            assert_eq!(offset.0, before.count() as u64, "queue {id} at {time}");
        }
        let range = time..=time + 5 * MINUTE;
        let expected =
            written.iter().rev().map(|record| record.1).filter(|time| range.contains(time));
        let found = store.find_by_key("T", "k", range.clone(), usize::MAX).unwrap();
        assert!(found.iter().map(|record| record.store_time()).eq(expected), "{range:?}");
    }
}

#[test]
fn records_keep_their_own_times_and_searches_find_them() {
    for seed in seed()..seed() + 8 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        let folder = folder();
        let mut written = Vec::new();
        let mut error = 0;
        for _restart in 0..3 {
            let store = open(&folder);
            assert_searches_match(&store, &written);
            for _ in 0..20 {
                if rng.u8(..5) == 0 {
                    error = rng.choice([-DAY, -3 * MINUTE, 0, 0, DAY]).unwrap();
                }
                let time = 10 * DAY + written.len() as i64 * MINUTE + error;
                let queue = store.queue("T", rng.u32(..2)).unwrap();
                store
                    .append(time, &[Draft { properties: "KEYS\u{1}k", ..draft(&queue, &[0; 400]) }])
                    .unwrap();
                written.push((queue.id(), time));
            }
            assert_searches_match(&store, &written);
        }
        files(&folder, "index").iter().for_each(|index| fs::remove_file(index).unwrap());
        assert_searches_match(&Store::open(folder.path(), small()).unwrap().0, &written);
    }
}

#[test]
fn a_wrong_date_neither_stops_retention_nor_makes_it_drop_recent_records() {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let retention = Retention { stored_before: now - 3 * DAY, max_bytes: None, keep_from: None };
    // Each record's age in days, with two records to a segment, and how many must be dropped.
    for (ages, dropped) in [
        ([5, -3650, 4, 4, 1, 1], 4),
        ([5, -3650, 2, 2, 1, 1], 0),
        ([1, 3650, 1, 1, 1, 1], 0),
        ([1, 1, 3650, 3650, 1, 1], 0),
        ([5, 5, 3650, 1, 1, 1], 2),
    ] {
        in_every_mode(|store| {
            let queue = store.queue("T", 0).unwrap();
            for age in ages {
                put(store, &queue, now - age * DAY, &[0; 1500]);
            }
            store.expire(&retention).unwrap();
            assert_eq!(bounds(&queue), (dropped, 6), "{ages:?}");
        });
    }
}
