//! A lane ends, and normal takes over what it has left.

use super::*;
use crate::groups::tests::broker::Mishap;

/// A release whose canary has died, and `count` messages that it never saw.
fn abandoned(count: usize) -> (World, Vec<MessageId>) {
    let mut world = release();
    world.crash("new");
    let backlog = world.send(count, &gray());
    (world, backlog)
}

#[test]
fn normal_never_replays_what_a_canary_consumed() {
    let mut world =
        world_of([Profile::new("old"), Profile { batch: 500, ..Profile::canary("new") }]);
    let marked = world.send(10_000, &gray());
    world.run(30);
    world.leave("new");
    world.run(GRACE + 5);
    assert_eq!(world.consumed_by("new"), marked);
    assert!(!world.has_claim(ORDERS));

    world.crash("old");
    world.brokers[0].commit(&Profile::new("stale"), &orders().queue, QueueOffset(0), &NORMAL);
    world.run(10);
    world.restart();
    world.join(Profile::new("successor"));
    world.run(10);
    assert_eq!(world.consumed_by("old"), NOTHING);
    assert_eq!(world.consumed_by("successor"), NOTHING);

    let seeker = Profile::new("seeker");
    world.pull_once(&seeker, 5000);
    world.run(1);
    assert_eq!(world.answer_for(&seeker), Some(Answer::Empty { next: QueueOffset(10_000) }));
}

#[test]
fn a_dead_canarys_backlog_reaches_normal_in_order_and_other_groups_once() {
    let mut world = world_of([Profile::new("old").in_order(), Profile::canary("new").in_order()]);
    world.send(5, &gray());
    world.run(10);
    world.crash("new");
    let backlog = world.send(50, &gray());
    world.run(GRACE + 4);
    assert_eq!(world.consumed_by("old"), NOTHING, "the dead canary's lock has yet to expire");

    world.run(20);
    assert_eq!(world.consumed_in_turn_by("old"), backlog);
    world.check();
}

#[test]
fn a_kill_at_any_step_of_a_merge_loses_nothing_and_copies_nothing_twice() {
    for (failed_rounds, after) in (0..3).flat_map(|rounds| (0..5).map(move |after| (rounds, after)))
    {
        for canary_returns in [false, true] {
            let (mut world, _) = abandoned(4);
            world.roll_back().unwrap();
            for _ in 0..failed_rounds {
                world.brokers[0].mishap = Some(Mishap::FullDisk { after: 1 });
                world.run(1);
                world.send(2, &gray());
            }
            world.brokers[0].mishap = Some(Mishap::Kill { after });
            world.run(1);
            assert!(!world.brokers[0].is_up());
            world.brokers[0].start();
            world.send(2, &gray());
            if canary_returns {
                world.join(Profile::canary("newer"));
            }
            world.run(10);
            world.check();
            assert!(world.copied().is_sorted_by(|a, b| a < b), "{:?}", world.copied());
        }
    }
}

#[test]
fn a_power_cut_cannot_take_copies_that_the_lanes_offset_has_passed() {
    let (mut world, backlog) = abandoned(4);
    world.stall("old", true);
    world.roll_back().unwrap();
    world.run(1);
    world.cut_power(0, 0);
    world.brokers[0].start();
    world.join(Profile::new("successor"));
    world.run(5);
    assert_eq!(world.consumed_by("successor"), backlog);
}

#[test]
fn a_backlog_too_large_for_one_step_is_copied_once() {
    let (mut world, backlog) = abandoned(2500);
    world.roll_back().unwrap();
    world.run(90);
    assert_eq!(world.consumed_by("old"), backlog);
}

#[test]
fn marks_that_arrive_as_the_range_closes_reach_normal_once() {
    for backlog in 0..2 {
        let (mut world, _) = abandoned(backlog);
        world.roll_back().unwrap();
        world.brokers[0].mishap = Some(Mishap::Arrival);
        world.run(1);
        let last = world.send(1, &gray())[0];
        world.run(5);
        assert_eq!(world.consumed_by("old"), (1..=last).collect::<Vec<_>>());
        assert_eq!(world.consumed_by("old").len(), backlog + 2);
    }
}

#[test]
fn a_reset_keeps_unread_copies_and_replays_closed_ranges() {
    let mut world = release();
    let consumed = world.send(2, &gray());
    world.run(10);
    world.crash("new");
    world.crash("old");
    let backlog = world.send(3, &gray());
    world.roll_back().unwrap();
    world.run(3);

    world.reset(&orders(), QueueOffset(5));
    world.join(Profile::new("successor"));
    world.run(5);
    assert_eq!(world.consumed_by("successor"), backlog);

    world.reset(&orders(), QueueOffset(0));
    world.run(5);
    let thrice = backlog.iter().flat_map(|&id| [id; 3]);
    assert_eq!(
        world.consumed_by("successor"),
        consumed.into_iter().chain(thrice).collect::<Vec<_>>()
    );
}
