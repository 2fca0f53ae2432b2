//! How long a lane's messages wait for it.

use super::*;
use crate::group::Skipped;

const RETRIES: &str = "%RETRY%Billing";

#[test]
fn a_claim_outlasts_its_member_by_the_grace_period_which_a_restart_renews() {
    let mut world = release();
    world.run(10);
    world.crash("new");
    world.run(GRACE - 1);
    world.restart();
    world.run(GRACE - 1);
    assert!(world.has_claim(ORDERS));
    world.run(1);
    assert!(!world.has_claim(ORDERS));
}

#[test]
fn a_claim_waits_for_normal_to_have_a_member() {
    let mut world = world_of([Profile::canary("new")]);
    world.crash("new");
    world.run(3 * GRACE);
    assert!(world.has_claim(ORDERS));
    world.join(Profile::new("old"));
    world.run(1);
    assert!(!world.has_claim(ORDERS));
}

#[test]
fn a_strict_lanes_messages_wait_for_its_first_member() {
    let mut world = world_of([Profile::new("old")]);
    world.operate(Operation::Strict(gray(), true));
    let marked = world.send(2, &gray());
    world.run(3 * GRACE);
    world.join(Profile::canary("new"));
    world.run(2);
    assert_eq!(world.consumed_by("new"), marked);
    world.check();
}

#[test]
fn a_consumer_without_a_heartbeat_claims_by_pulling_and_has_no_lag_when_idle() {
    let mut world = world_of([Profile::new("old")]);
    let lite = Profile::canary("lite");
    assert_eq!(world.pull_once(&lite, 0), None);
    let marked = world.send(1, &gray())[0];
    let found = Answer::Found { messages: vec![(QueueOffset(0), marked)], next: QueueOffset(1) };
    assert_eq!(world.answer_for(&lite), Some(found));

    // It commits only what it polls, so its offset stays behind the unmarked messages.
    world.brokers[0].commit(&lite, &orders().queue, QueueOffset(1), &gray());
    world.send(10, &NORMAL);
    assert_eq!(world.pull_once(&lite, 11), None);
    world.run(GRACE + 5);
    assert!(world.has_claim(ORDERS), "the grace period starts when the held pull ends");
    let promotion = world.plan_promotion(&gray(), None, false).unwrap();
    assert_eq!(world.brokers[0].inspect(|group, cx| group.left_to_drain(&promotion, cx)), 0);
}

#[test]
fn a_tag_that_only_the_canary_reads_waits_for_the_next_canary_or_a_rollback() {
    let canary = |id| Profile::canary(id).reading(ORDERS, "a || b");
    let mut world = world_of([Profile::new("old").reading(ORDERS, "a"), canary("new")]);
    world.crash("new");
    let waiting = [(); 2].map(|()| world.send_to(&orders(), &gray(), "b"));
    world.run(3 * GRACE);
    world.join(canary("newer"));
    world.run(2);
    assert_eq!(world.consumed_by("newer"), waiting);

    world.leave("newer");
    world.send_to(&orders(), &gray(), "b");
    let common = world.send(2, &gray());
    let skipped = Skipped { topic: topic(ORDERS), messages: 1, normal_filter: Some("a".into()) };
    assert_eq!(
        world.roll_back().unwrap(),
        RollbackReport { handed_over: 3, skipped: vec![skipped] }
    );
    world.run(3);
    assert_eq!(world.consumed_by("old"), common);
}

#[test]
fn retries_stay_in_their_lane_until_its_other_claims_have_ended() {
    let mut world = world_of([]);
    world.add_queue(RETRIES);
    world.add_queue("Refunds");
    world.join(Profile::new("old").reading("Refunds", "*").reading(RETRIES, "*"));
    world.join(Profile::canary("new").reading(ORDERS, "a").reading(RETRIES, "*"));
    // The broker keeps a retry's mark only if the lane claims the message's first topic.
    assert!(world.has_claim(ORDERS) && !world.has_claim("Refunds"));

    let retry = world.send_to(&place(RETRIES, 0), &gray(), COMMON_TAG);
    let dropped_topic = world.send_to(&place("Refunds", 0), &gray(), COMMON_TAG);
    world.run(2);
    assert_eq!(world.consumed_by("new"), [retry]);
    assert_eq!(world.consumed_by("old"), [dropped_topic]);

    world.crash("new");
    world.run(3 * GRACE);
    assert!(world.has_claim(RETRIES));
}

#[test]
fn a_claim_lapses_a_grace_period_after_its_held_pull_has_ended() {
    let mut world = world_of([Profile::new("old")]);
    let lite = Profile::canary("lite");
    assert_eq!(world.pull_once(&lite, 0), None);
    world.run(5);
    world.brokers[0].disconnect(&lite);
    world.run(GRACE - 1);
    assert!(world.has_claim(ORDERS));
    world.run(1);
    assert!(!world.has_claim(ORDERS));
}
