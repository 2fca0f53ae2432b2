//! A lane arrives.

use super::*;

#[test]
fn a_canary_repeats_nothing_that_normal_has_in_flight() {
    let mut world = world_of([Profile::new("old")]);
    world.stall("old", true);
    let in_flight = world.send(500, &gray());
    world.run(20);

    world.join(Profile::canary("new"));
    let next = world.send(1, &gray());
    world.stall("old", false);
    world.run(20);

    assert_eq!(world.consumed_by("old"), in_flight);
    assert_eq!(world.consumed_by("new"), next);
    world.check();
}

/// Normal's listener is stuck in a marked message, and a later one waits for the canary.
fn orderly_canary_behind_normal() -> (World, Vec<MessageId>) {
    let mut world = world_of([Profile::new("old").in_order()]);
    world.stall("old", true);
    world.send(3, &gray());
    world.run(2);
    world.join(Profile::canary("new").in_order());
    let later = world.send(3, &gray());
    (world, later)
}

#[test]
fn an_orderly_canary_waits_for_the_marks_that_normal_holds() {
    let (mut world, later) = orderly_canary_behind_normal();
    world.run(90);
    assert_eq!(world.consumed_by("new"), NOTHING);

    world.stall("old", false);
    world.run(7);
    assert_eq!(world.consumed_by("new"), later);
    world.check();
}

#[test]
fn an_orderly_canary_still_waits_when_a_restart_has_forgotten_its_lock() {
    let (mut world, _) = orderly_canary_behind_normal();
    world.run(1);
    world.restart();
    world.run(15);
    assert_eq!(world.consumed_by("new"), NOTHING);
}

#[test]
fn order_holds_while_canaries_come_and_go() {
    let (mut world, _) = orderly_canary_behind_normal();
    world.leave("new");
    world.run(GRACE + 5);
    world.join(Profile::canary("newer").in_order());
    let last = world.send(3, &gray());
    world.run(30);
    assert_eq!(world.consumed_by("newer"), NOTHING);

    world.stall("old", false);
    world.run(10);
    assert_eq!(world.consumed_by("newer"), last);
    world.check();
}

#[test]
fn a_topic_that_the_canary_added_is_read_from_its_pin_after_promotion() {
    let mut world = world_of([]);
    let refunds = place("Refunds", 0);
    world.add_queue("Refunds");
    world.send_to(&refunds, &NORMAL, COMMON_TAG);
    world.send_to(&refunds, &NORMAL, COMMON_TAG);
    world.brokers[0].expire(&refunds.queue, QueueOffset(1));

    world.join(Profile::canary("new").reading("Refunds", "*").using(Library::Lite).starting_last());
    let since_the_pin = world.send_to(&refunds, &NORMAL, COMMON_TAG);
    world.run(5);
    world.force_promotion();
    world.run(10);

    assert_eq!(world.consumed_by("new"), [since_the_pin]);
}

#[test]
fn the_first_mark_on_an_added_queue_goes_to_its_lane() {
    let mut world = release();
    world.cut_off("new", 25);
    world.add_queue(ORDERS);
    let first = world.send_to(&place(ORDERS, 1), &gray(), COMMON_TAG);
    world.run(60);

    assert_eq!(world.consumed_by("new"), [first]);
    assert_eq!(world.consumed_by("old"), NOTHING);
}
