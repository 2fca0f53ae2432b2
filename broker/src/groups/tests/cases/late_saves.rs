//! Something happens between a change and its save.

use super::*;

/// A canary has joined, and normal has skipped its messages. None of that is saved yet.
fn unsaved_split() -> (World, Vec<MessageId>) {
    let mut world = world_of([Profile::new("old")]);
    world.run(7);
    world.brokers[0].delay_saves(5);
    world.brokers[0].heartbeat(&Profile::canary("new"));
    let sent = [world.send(2, &gray()), world.send(1, &NORMAL)].concat();
    world.run(3);
    (world, sent)
}

#[test]
fn a_pull_is_answered_when_the_split_has_been_saved() {
    let (mut world, sent) = unsaved_split();
    assert_eq!(world.consumed_by("old"), NOTHING);
    world.run(3);
    assert_eq!(world.consumed_by("old"), sent[2..]);
}

#[test]
fn normal_skips_nothing_for_a_split_that_a_kill_takes_back() {
    let (mut world, sent) = unsaved_split();
    world.restart();
    assert!(!world.has_claim(ORDERS));
    world.run(10);
    assert_eq!(world.consumed_by("old"), sent);
}

#[test]
fn normal_skips_nothing_for_a_split_that_a_full_disk_takes_back() {
    let (mut world, sent) = unsaved_split();
    world.brokers[0].fill_disk();
    world.run(10);
    assert!(!world.has_claim(ORDERS));
    assert_eq!(world.consumed_by("old"), sent);
}

#[test]
fn nothing_is_copied_for_a_lapse_that_a_kill_takes_back() {
    let mut world = release();
    world.crash("new");
    let backlog = world.send(2, &gray());
    world.run(GRACE - 1);
    world.brokers[0].delay_saves(10);
    world.run(5);
    assert!(!world.has_claim(ORDERS));

    world.restart();
    world.join(Profile::canary("newer"));
    world.run(10);
    assert_eq!(world.consumed_by("newer"), backlog);
    assert_eq!(world.consumed_by("old"), NOTHING);
}

#[test]
fn an_offset_past_a_lost_tail_is_moved_back_on_disk_before_new_messages_arrive() {
    let mut world = world_of([Profile::new("old")]);
    world.run(7);
    world.send(3, &NORMAL);
    world.run(14);
    world.cut_power(0, 0);
    world.brokers[0].start();
    assert_eq!(world.offset_of(&NORMAL), Some(0));

    let sent = world.send(3, &NORMAL);
    world.restart();
    world.join(Profile::new("successor"));
    world.run(2);
    assert_eq!(world.consumed_by("successor"), sent);
}
