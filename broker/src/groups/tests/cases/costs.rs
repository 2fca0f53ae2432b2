//! A group writes, ticks and scans only as much as it has to.

use std::time::Duration;

use super::*;
use crate::group::{Deadline, FindingKind, StoredChange};

impl World {
    fn deadline(&self) -> Deadline {
        self.brokers[0].inspect(|group, cx| group.next_deadline(cx))
    }

    /// Whether `request` leaves a save to be done, or brings the next tick forward.
    fn makes_work(&mut self, request: impl FnOnce(&mut World)) -> bool {
        self.brokers[0].decide(|_, _| ());
        self.brokers[0].run_round();
        let next_tick = self.brokers[0].next_tick();
        request(self);
        self.brokers[0].has_unsaved_changes() || self.brokers[0].next_tick() != next_tick
    }

    /// How many index entries have been looked at since the last call.
    fn scanned(&self) -> u64 {
        self.brokers[0].log().take_scanned()
    }

    fn lag_of(&self, lane: &Lane) -> u64 {
        let lags = self.brokers[0].inspect(|group, cx| group.clone().lags(cx));
        lags.iter().filter(|lag| lag.lane == *lane).map(|lag| lag.lag).sum()
    }
}

#[test]
fn a_repeated_heartbeat_or_pull_makes_no_work() {
    let by_heartbeat = Profile { gray_flag: Some(gray()), ..Profile::new("flagged") };
    let profiles = [Profile::new("old"), Profile::canary("new"), by_heartbeat];
    let mut world = world_of(profiles.clone());
    world.send(2, &NORMAL);
    world.send(2, &gray());
    world.run(40);
    for profile in &profiles {
        assert!(
            !world.makes_work(|world| world.brokers[0].heartbeat(profile)),
            "the heartbeat of {}",
            profile.id
        );
    }
    for profile in &profiles[..2] {
        assert!(matches!(world.pull_once(profile, 0), Some(Answer::Found { .. })));
        assert!(
            !world.makes_work(|world| _ = world.pull_once(profile, 0)),
            "the pull of {}",
            profile.id
        );
    }
}

#[test]
fn a_pop_reports_the_end_of_its_lease_and_an_empty_one_makes_no_work() {
    let popper = Profile { pops: true, ..Profile::new("popper") };
    let mut world = world_of([popper.clone()]);
    world.send(1, &NORMAL);
    assert_eq!(world.brokers[0].pop(&popper).unwrap().len(), 1);
    let lease_ends = world.brokers[0].inspect(|_, cx| cx.now.movable + INVISIBLE);
    assert_eq!(world.brokers[0].next_tick().movable, Some(lease_ends));

    assert!(!world.makes_work(|world| world.brokers[0].heartbeat(&popper)));
    assert!(!world.makes_work(|world| assert!(world.brokers[0].pop(&popper).unwrap().is_empty())));
}

#[test]
fn a_commit_changes_one_row_and_asks_for_no_tick() {
    let mut world = World::new(1, 8);
    world.join(Profile::new("old"));
    world.join(Profile::canary("new"));
    world.run(14);
    let queue = place(ORDERS, 5).queue;
    let next_tick = world.brokers[0].next_tick();
    world.brokers[0].commit(&Profile::new("old"), &queue, QueueOffset(1), &NORMAL);
    assert_eq!(world.brokers[0].next_tick(), next_tick);
    let changes = world.brokers[0].inspect(|group, _| group.clone().take_changes());
    assert!(matches!(&changes[..], [StoredChange::Queue(changed, Some(_))] if *changed == queue));
}

#[test]
fn a_restart_changes_no_row() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new").in_order()]);
    world.send(2, &gray());
    world.run(14);
    world.restart();
    assert_eq!(world.brokers[0].inspect(|group, _| group.clone().take_changes()), []);
}

#[test]
fn a_group_without_members_has_no_deadline_even_if_it_is_strict() {
    let mut world = world_of([Profile::new("old").in_order()]);
    world.operate(Operation::Strict(gray(), true));
    world.run(1);
    assert!(world.deadline().steady.is_some());
    world.leave("old");
    // For this long, the group still counts as orderly.
    world.run(60);
    assert!(world.has_claim(ORDERS));
    assert_eq!(world.deadline(), Deadline::default());
}

#[test]
fn a_lane_without_members_is_not_scanned_twice() {
    let mut world = world_of([Profile { batch: 5000, ..Profile::new("old") }]);
    world.operate(Operation::Strict(gray(), true));
    world.send(5000, &NORMAL);
    world.run(GRACE + 1);
    let report = |world: &World| {
        world.brokers[0].inspect(|group, cx| {
            group.clone().offset_for_tools(&orders().queue, cx);
            group.clone().diagnose(cx)
        })
    };
    assert_eq!(report(&world), []);
    world.scanned();
    assert_eq!(report(&world), []);
    assert_eq!(world.scanned(), 0);

    world.send(1, &gray());
    assert_eq!(report(&world)[0].kind, FindingKind::StrandedBacklog);
    assert!(world.scanned() < 10);
}

#[test]
fn an_empty_scan_does_not_count_after_the_filter_or_the_offset_has_changed() {
    let mut world = world_of([Profile::canary("new").reading(ORDERS, "b")]);
    world.crash("new");
    world.send(100, &gray());
    assert_eq!(world.lag_of(&gray()), 0);
    world.brokers[0].heartbeat(&Profile::canary("newer").reading(ORDERS, "a"));
    assert_eq!(world.lag_of(&gray()), 100);

    world.send(100, &NORMAL);
    world.reset(&orders(), QueueOffset(100));
    assert_eq!(world.lag_of(&gray()), 0);
    world.reset(&orders(), QueueOffset(90));
    assert_eq!(world.lag_of(&gray()), 10);
}

#[test]
fn an_orderly_lane_searches_normals_lag_in_steps_and_only_once() {
    const UNMARKED: u64 = 50_000;
    let old = Profile::new("old");
    let new = Profile::canary("new");
    let mut world = world_of([]);
    world.brokers[0].heartbeat(&old);
    world.send(UNMARKED as usize, &NORMAL);
    world.send(1, &gray());
    world.pull_once(&old, UNMARKED);
    world.brokers[0].heartbeat(&new);
    assert!(world.brokers[0].lock(&new, &orders().queue));
    world.send(1, &gray());
    world.scanned();

    let start = QueueOffset(UNMARKED + 1);
    let mut scans = Vec::new();
    while let Some(answer) = world.pull_once(&new, start.0) {
        assert_eq!(answer, Answer::Empty { next: start });
        scans.push(world.scanned());
        assert!(scans.len() < 10, "the search makes no progress");
    }
    scans.push(world.scanned());
    assert!(scans.iter().all(|&scan| scan < UNMARKED / 2), "{scans:?}");
    assert_eq!(scans.iter().sum::<u64>(), UNMARKED + 1);

    world.brokers[0].commit(&old, &orders().queue, QueueOffset(10), &NORMAL);
    assert_eq!(world.answer_for(&new), None);
    assert_eq!(world.scanned(), 1);
    world.brokers[0].commit(&old, &orders().queue, start, &NORMAL);
    assert!(matches!(world.answer_for(&new), Some(Answer::Found { .. })));
}

#[test]
fn a_shortened_lease_is_retried_at_its_new_time() {
    let popper = Profile { pops: true, ..Profile::new("popper") };
    let mut world = world_of([]);
    let sent = world.send(1, &NORMAL);
    let receipts = world.brokers[0].pop(&popper).unwrap();
    world.run(1);
    let lease = receipts[0].lease;
    world.brokers[0].decide(|group, cx| {
        let invisible = Duration::from_secs(2);
        let renewal = crate::group::Renewal { since: lease.since, invisible, put_back: false };
        group.renew(&orders().queue, lease, renewal, cx);
    });
    world.run(1);
    assert!(world.brokers[0].pop(&popper).unwrap().is_empty());
    world.run(1);
    assert_eq!(world.brokers[0].pop(&popper).unwrap()[0].id, sent[0]);
}
