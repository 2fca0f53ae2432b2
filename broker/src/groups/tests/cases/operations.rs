//! What operators and Apache's tools can do, and what they are refused.

use super::*;
use crate::gray::PolicyError;
use crate::group::{Committer, Group};

impl World {
    fn commit_as_tool(&mut self, offset: u64) {
        let caller = self.brokers[0].caller(&Profile::new("mqadmin"));
        let queue = orders().queue;
        self.brokers[0].decide(|group, cx| {
            group.commit(&caller, Committer::Tool, &queue, QueueOffset(offset), cx);
        });
    }

    fn offset_for_tools(&self) -> Option<QueueOffset> {
        self.brokers[0].inspect(|group, cx| group.offset_for_tools(&orders().queue, cx))
    }
}

#[test]
fn a_promotion_is_refused_while_the_old_build_subscribes_differently() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new").reading(ORDERS, "a")]);
    let refusal = world.plan_promotion(&gray(), None, false).unwrap_err();
    assert!(matches!(refusal, GroupError::SubscriptionsDiffer { .. }), "{refusal}");
    world.leave("old");
    assert_eq!(world.plan_promotion(&gray(), None, false).unwrap().differences.len(), 1);
}

#[test]
fn a_promotion_waits_only_for_the_lag_that_it_found() {
    let mut world = release();
    world.send(2, &gray());
    let promotion = world.plan_promotion(&gray(), None, false).unwrap();
    world.send(5, &gray());
    let left =
        |world: &World| world.brokers[0].inspect(|group, cx| group.left_to_drain(&promotion, cx));
    assert_eq!(left(&world), 2);
    world.run(6);
    assert_eq!(left(&world), 0);
}

#[test]
fn a_rollback_is_refused_for_a_lane_that_is_unknown_attended_or_strict() {
    let mut world = world_of([Profile::new("old")]);
    assert!(matches!(world.roll_back(), Err(Error::Group(GroupError::UnknownLane { .. }))));
    world.join(Profile::canary("new"));
    assert!(matches!(world.roll_back(), Err(Error::Group(GroupError::HasMembers { .. }))));
    world.leave("new");
    world.operate(Operation::Strict(gray(), true));
    assert!(matches!(world.roll_back(), Err(Error::Policy(PolicyError::Strict { .. }))));
    assert!(world.has_claim(ORDERS));
}

#[test]
fn a_rollback_removes_the_pin_of_a_topic_that_only_the_canary_read() {
    let mut world = world_of([Profile::new("old")]);
    let refunds = place("Refunds", 0);
    world.add_queue("Refunds");
    world.join(Profile::canary("new").reading("Refunds", "*"));
    world.leave("new");
    assert_eq!(world.brokers[0].stored_offset(&NORMAL, &refunds.queue), Some(QueueOffset(0)));
    world.roll_back().unwrap();
    assert_eq!(world.brokers[0].stored_offset(&NORMAL, &refunds.queue), None);
}

#[test]
fn the_switch_makes_everyone_normal_and_hands_the_backlog_over() {
    let mut world = world_of([Profile::canary("new")]);
    world.operate(Operation::Strict(gray(), true));
    let sent = [world.send(2, &gray()), world.send(2, &NORMAL)].concat();
    world.operate(Operation::Switch(false));
    assert!(!world.has_claim(ORDERS));
    world.run(10);
    assert_eq!(world.consumed_by("new"), sent);
}

#[test]
fn a_reset_replays_in_every_lane_whatever_clients_commit_meanwhile() {
    for library in [Library::Java5, Library::Java4, Library::Go, Library::Lite] {
        let mut world =
            world_of([Profile::new("old"), Profile::canary("new")].map(|p| p.using(library)));
        let unmarked = world.send(1, &NORMAL);
        let marked = world.send(1, &gray());
        world.run(10);
        world.reset(&orders(), QueueOffset(0));
        world.brokers[0].commit(&Profile::canary("new"), &orders().queue, QueueOffset(2), &gray());
        world.run(35);
        assert_eq!(world.consumed_by("old"), unmarked.repeat(2), "{library:?}");
        assert_eq!(world.consumed_by("new"), marked.repeat(2), "{library:?}");
    }
}

#[test]
fn each_offline_reset_by_a_tool_counts() {
    let mut world = release();
    let marked = world.send(3, &gray());
    world.run(6);
    world.leave("old");
    world.leave("new");
    world.roll_back().unwrap();
    world.run(1);

    world.commit_as_tool(2);
    world.commit_as_tool(1);
    world.join(Profile::new("successor"));
    world.run(5);
    assert_eq!(world.consumed_by("successor"), marked[1..]);
}

#[test]
fn tools_see_the_first_offset_that_any_lane_would_be_served() {
    let mut world = release();
    world.stall("new", true);
    world.send(3, &NORMAL);
    world.send(1, &gray());
    world.send(3, &NORMAL);
    assert_eq!(world.offset_for_tools(), Some(QueueOffset(0)));
    world.run(6);
    assert_eq!(world.offset_for_tools(), Some(QueueOffset(3)));
    world.stall("new", false);
    world.run(6);
    assert_eq!(world.offset_for_tools(), Some(QueueOffset(7)));
}

#[test]
fn a_topic_can_be_abandoned_only_when_no_member_reads_it() {
    let mut world = world_of([Profile::new("old")]);
    let orders_topic = topic(ORDERS);
    let refusal = world.brokers[0].decide(|group, cx| group.abandon(&orders_topic, cx));
    assert!(matches!(refusal, Err(GroupError::StillRead { .. })));
    world.leave("old");
    world.send(3, &NORMAL);
    let lag = world.brokers[0].inspect(|group, cx| group.plan_abandon(&orders_topic, cx));
    assert_eq!(lag.unwrap(), 3);
    world.brokers[0].decide(|group, cx| group.abandon(&orders_topic, cx)).unwrap();
    assert_eq!(world.offset_of(&NORMAL), None);
}

#[test]
fn a_reset_of_the_broker_keeps_only_the_claims_of_connected_clients() {
    let blue: Lane = "blue".parse().unwrap();
    let mut world = release();
    world.join(Profile { port: blue.clone(), ..Profile::new("gone") });
    world.crash("gone");
    world.send(3, &blue);
    world.brokers[0].expire(&orders().queue, QueueOffset(3));
    world.brokers[0].decide(Group::reset_to_start);
    assert_eq!(
        [&NORMAL, &gray(), &blue].map(|lane| world.offset_of(lane)),
        [Some(3), Some(3), None]
    );
    assert!(world.has_claim(ORDERS));
}
