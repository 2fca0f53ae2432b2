//! Saving fails. Lanes then cannot change, but normal must go on.

use super::*;

#[test]
fn a_canary_that_cannot_be_saved_does_not_stop_normal_and_joins_later() {
    let by_heartbeat = Profile { gray_flag: Some(gray()), ..Profile::new("new") };
    for canary in [Profile::canary("new"), by_heartbeat] {
        let mut world = world_of([Profile::new("old")]);
        world.brokers[0].fill_disk();
        world.join(canary);
        let meanwhile = [world.send(2, &NORMAL), world.send(2, &gray())].concat();
        world.run(40);
        assert!(!world.has_claim(ORDERS));
        assert_eq!(world.brokers[0].inspect(|group, _| group.members().count()), 1);
        assert_eq!(world.consumed_by("old"), meanwhile);

        world.brokers[0].free_disk();
        world.run(30);
        let marked = world.send(2, &gray());
        world.run(30);
        assert_eq!(world.consumed_by("new"), marked);
        world.check();
    }
}

#[test]
fn a_lapse_that_cannot_be_saved_waits_for_the_disk() {
    let mut world = release();
    world.crash("new");
    world.brokers[0].fill_disk();
    let marked = world.send(2, &gray());
    world.run(GRACE + 5);
    let unmarked = world.send(2, &NORMAL);
    world.run(5);
    assert!(world.has_claim(ORDERS));
    assert!(matches!(world.roll_back(), Err(Error::Group(GroupError::CannotSave))));
    assert_eq!(world.consumed_by("old"), unmarked);

    world.brokers[0].free_disk();
    world.run(GRACE + 5);
    assert_eq!(world.consumed_by("old"), [marked, unmarked].concat());
}

#[test]
fn a_strict_lane_gets_its_claim_when_saving_works_again() {
    let mut world = world_of([Profile::new("old")]);
    world.brokers[0].fill_disk();
    world.operate(Operation::Strict(gray(), true));
    let unmarked = world.send(2, &NORMAL);
    world.run(5);
    assert_eq!(world.consumed_by("old"), unmarked);
    world.leave("old");
    world.run(5);
    assert!(!world.has_claim(ORDERS));

    world.brokers[0].free_disk();
    world.run(1);
    assert!(world.has_claim(ORDERS));
}

#[test]
fn the_offsets_of_a_deleted_topic_are_never_put_back() {
    let world = release();
    world.brokers[0].inspect(|group, cx| {
        let mut group = group.clone();
        group.forget_topic(&topic(ORDERS));
        group.take_changes();
        assert!(!group.undo_unsaved_claims(cx));
        assert_eq!(group.topics_with_offsets().count(), 0);
        group.saved();
        assert!(group.undo_unsaved_claims(cx));
    });
}

#[test]
fn a_closing_that_cannot_be_saved_repeats_no_copy_of_another_lane() {
    let blue: Lane = "blue".parse().unwrap();
    let mut world = release();
    world.join(Profile { port: blue.clone(), ..Profile::new("other") });
    world.crash("new");
    world.crash("other");
    let backlog = [world.send(2, &blue), world.send(2, &gray())].concat();
    world.roll_back().unwrap();
    world.brokers[0].roll_back(&blue).unwrap();
    world.brokers[0].fill_disk();
    world.run(2);

    world.brokers[0].free_disk();
    world.run(5);
    assert_eq!(world.consumed_by("old"), backlog);
}

#[test]
fn a_reset_that_cannot_be_saved_does_not_make_a_later_split_repeat_messages() {
    let mut world = world_of([Profile::new("old")]);
    world.stall("old", true);
    world.send(3, &gray());
    world.run(2);
    world.brokers[0].fill_disk();
    world.reset(&orders(), QueueOffset(0));

    world.brokers[0].free_disk();
    world.join(Profile::canary("new"));
    assert_eq!(world.offset_of(&gray()), Some(3));
}
