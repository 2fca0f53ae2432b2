//! What lanes are served and told: sparse marks, gray queues, consumer lists and broadcasts.

use super::*;
use crate::gray::{GrayQueues, Marker};
use crate::group::MemberList;
use crate::model::GrayQueueRouting;

#[test]
fn a_pull_moves_on_at_its_scan_limit_and_finds_one_mark_in_100_000() {
    let mut world = world_of([]);
    let canary = Profile::canary("new");
    world.brokers[0].heartbeat(&canary);
    world.send(99_999, &NORMAL);
    let marked = world.send(1, &gray())[0];

    let mut offset = 0;
    let mut pulls = 1;
    let found = loop {
        match world.pull_once(&canary, offset).expect("a pull with more to scan is not held") {
            Answer::Empty { next } if next.0 > offset => (offset, pulls) = (next.0, pulls + 1),
            other => break other,
        }
    };
    let messages = vec![(QueueOffset(99_999), marked)];
    assert_eq!(found, Answer::Found { messages, next: QueueOffset(100_000) });
    assert!((2..20).contains(&pulls), "{pulls} pulls");
}

#[test]
fn another_lanes_message_does_not_wake_a_held_pull() {
    let mut world = world_of([]);
    let canary = Profile::canary("new");
    assert_eq!(world.pull_once(&canary, 0), None);
    world.send(1, &NORMAL);
    assert_eq!(world.answer_for(&canary), None);
    world.send(1, &gray());
    assert!(matches!(world.answer_for(&canary), Some(Answer::Found { .. })));
}

#[test]
fn every_mark_lands_in_a_gray_queue_and_a_rollback_drains_those() {
    let mut world = World::new(1, 4);
    world.join(Profile::new("old"));
    world.join(Profile::canary("new"));
    world.crash("new");
    let gray_queues = GrayQueues::new(4, 2, GrayQueueRouting::Broker).unwrap();
    let marker = Marker { sender: &NORMAL, rules: &[], gray_queues };
    let mut sent = Vec::new();
    for (aim, gray_flag) in (0..4).flat_map(|aim| [(aim, Some("true")), (aim, None)]) {
        let (mark, queue) = marker.place(gray_flag.map(|flag| flag.parse().unwrap()), "", b"", aim);
        assert_eq!([0, 3].contains(&queue), gray_flag.is_some());
        let lane = mark.map_or(NORMAL, |mark| mark.lane);
        sent.push(world.send_to(&place(ORDERS, queue), &lane, COMMON_TAG));
    }
    assert_eq!(world.roll_back().unwrap().handed_over, 4);
    world.run(5);
    assert_eq!(world.consumed_by("old"), sent);
}

#[test]
fn each_lane_has_its_own_list_and_an_outsider_sees_a_group_of_canaries() {
    let list = |id: &str| Some(MemberList::Clients(vec![id.parse().unwrap()]));
    let mut world = release();
    assert_eq!(world.brokers[0].member_list(&Profile::canary("new")), list("new"));
    assert_eq!(world.brokers[0].member_list(&Profile::new("agent")), list("old"));
    world.leave("old");
    assert_eq!(world.brokers[0].member_list(&Profile::new("agent")), list("new"));
}

fn broadcasting(profile: Profile) -> Profile {
    Profile { broadcasting: true, ..profile }
}

#[test]
fn a_broadcast_canarys_marks_do_not_leak_while_it_restarts() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new")].map(broadcasting));
    let before = world.send(1, &gray());
    world.run(2);
    world.crash("new");
    world.send(1, &gray());
    world.run(GRACE - 1);
    assert_eq!(world.consumed_by("new"), before);
    assert_eq!(world.consumed_by("old"), NOTHING);

    world.run(2);
    let after_the_grace_period = world.send(1, &gray());
    world.run(2);
    assert_eq!(world.consumed_by("old"), after_the_grace_period);
}

#[test]
fn a_promoted_broadcast_canary_goes_on_without_a_pause() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new")].map(broadcasting));
    world.force_promotion();
    let sent = [world.send(1, &NORMAL), world.send(1, &gray())].concat();
    world.run(1);
    assert_eq!(world.consumed_by("new"), sent);
    assert_eq!(world.consumed_by("old"), sent);
}
