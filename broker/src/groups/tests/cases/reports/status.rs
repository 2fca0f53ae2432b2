//! Members, backlogs, differences and waits.

use super::*;
use crate::gray::Difference;
use crate::group::{LaneStatus, Wait};

impl World {
    fn status_of(&self, lane: &Lane) -> LaneStatus {
        let status = self.brokers[0].inspect(|group, cx| group.status(cx));
        status.lanes.into_iter().find(|status| status.lane == *lane).expect("the lane is listed")
    }

    fn wait_of(&self, lane: &Lane) -> Option<Wait> {
        self.status_of(lane).topics[0].waits_for.clone()
    }
}

#[test]
fn a_lanes_lag_is_what_has_its_mark_and_passes_its_filter() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new").reading(ORDERS, "a")]);
    world.send(3, &NORMAL);
    world.send(2, &gray());
    world.send_to(&orders(), &gray(), "b");
    world.send(1, &"absent".parse().unwrap());

    let normal = world.status_of(&NORMAL);
    let canary = world.status_of(&gray());
    assert_eq!((normal.lag, canary.lag), (4, 2));
    assert_eq!(canary.members.len(), 1);
    assert_eq!(canary.members[0].client_id.as_str(), "new");
    assert_eq!((canary.topics[0].claimed, &canary.topics[0].waits_for), (true, &None));
    world.run(6);
    assert_eq!((world.status_of(&NORMAL).lag, world.status_of(&gray()).lag), (0, 0));
}

#[test]
fn marks_on_an_added_queue_are_their_lanes_lag_before_anyone_pulls() {
    let mut world = release();
    world.crash("old");
    world.crash("new");
    world.add_queue(ORDERS);
    world.send_to(&place(ORDERS, 1), &gray(), COMMON_TAG);
    world.run(1);
    assert_eq!((world.status_of(&NORMAL).lag, world.status_of(&gray()).lag), (0, 1));
}

#[test]
fn differences_show_even_after_the_old_build_has_stopped() {
    let old = Profile::new("old").reading("Refunds", "*");
    let new = Profile::canary("new").reading(ORDERS, "a").reading("Returns", "b");
    let mut world = world_of([old, new.reading("%RETRY%Billing", "*")]);
    world.leave("old");
    let expected = [
        Difference::Changed { topic: topic(ORDERS), from: "*".into(), to: "a".into() },
        Difference::Dropped { topic: topic("Refunds"), filter: "*".into() },
        Difference::Added { topic: topic("Returns"), filter: "b".into() },
    ];
    assert_eq!(world.status_of(&gray()).differences, expected);
}

#[test]
fn a_lane_without_members_says_what_it_waits_for() {
    let mut world = world_of([Profile::canary("new").reading(ORDERS, "a")]);
    world.crash("new");
    world.send(1, &NORMAL);
    world.run(5);
    assert_eq!(world.wait_of(&NORMAL), Some(Wait::Subscriber));
    assert_eq!(world.wait_of(&gray()), Some(Wait::GracePeriod { seconds_left: 40 }));
    world.run(40);
    assert_eq!(world.wait_of(&gray()), Some(Wait::NormalMember));
    world.join(Profile::new("old"));
    assert_eq!(world.wait_of(&gray()), Some(Wait::MatchingSubscription));
    world.operate(Operation::Strict(gray(), true));
    assert_eq!(world.wait_of(&gray()), Some(Wait::StrictMember));
    world.operate(Operation::Strict(gray(), false));
    world.roll_back().unwrap();
    assert_eq!(world.wait_of(&gray()), Some(Wait::Merge));
}

#[test]
fn an_orderly_lane_says_whom_it_waits_for() {
    let mut world = world_of([Profile::new("old").in_order()]);
    world.stall("old", true);
    world.send(1, &gray());
    world.run(1);
    world.join(Profile::canary("new").in_order());
    assert_eq!(world.wait_of(&gray()), Some(Wait::NormalToFinish { queues: vec![0] }));
    world.crash("new");
    world.roll_back().unwrap();
    assert_eq!(world.wait_of(&gray()), Some(Wait::Unlock { holder: "new".parse().unwrap() }));
}

#[test]
fn a_member_shows_as_changing_lanes_until_it_has_let_go() {
    let mut world = world_of([Profile::new("mover")]);
    world.flag("mover", &gray());
    assert!(world.status_of(&gray()).members[0].changing_lane);
    world.run(6);
    assert!(!world.status_of(&gray()).members[0].changing_lane);
}
