//! A running client changes lanes, and must leave its offsets behind.

use super::*;

const LIBRARIES: [Library; 4] = [Library::Java5, Library::Java4, Library::Go, Library::Lite];

#[test]
fn promoting_a_canary_that_is_ahead_does_not_move_normals_offset() {
    for library in LIBRARIES {
        let mut world = world_of([Profile::canary("new").using(library)]);
        let unmarked = world.send(5, &NORMAL);
        world.send(1, &gray());
        world.run(10);
        assert_eq!((world.offset_of(&NORMAL), world.offset_of(&gray())), (Some(0), Some(6)));

        world.stall("new", true);
        world.force_promotion();
        world.run(40);
        assert_eq!(world.offset_of(&NORMAL), Some(0), "{library:?}");

        world.stall("new", false);
        world.run(2);
        assert!(world.consumed_by("new").starts_with(&unmarked), "{library:?}");
    }
}

#[test]
fn promoting_a_canary_that_is_behind_does_not_pull_normals_offset_back() {
    for library in LIBRARIES {
        let mut world = world_of([Profile::new("old"), Profile::canary("new").using(library)]);
        world.stall("new", true);
        world.send(1, &gray());
        world.send(20, &NORMAL);
        world.run(10);
        world.leave("old");

        world.force_promotion();
        for _ in 0..30 {
            world.run(1);
            assert_eq!(world.offset_of(&NORMAL), Some(21), "{library:?}");
        }
        world.stall("new", false);
        world.run(2);
        world.check();
    }
}

impl World {
    fn readers_of(&self, place: &Place) -> Vec<&str> {
        let readers = self.clients.iter().filter(|(_, client)| client.places().any(|p| p == place));
        readers.map(|(id, _)| id.as_str()).collect()
    }

    fn send_everywhere(&mut self) {
        for place in self.places() {
            self.send_to(&place, &NORMAL, COMMON_TAG);
            self.send_to(&place, &gray(), COMMON_TAG);
        }
    }
}

#[test]
fn a_lanes_only_member_lets_go_though_its_flag_reaches_the_brokers_apart() {
    for library in LIBRARIES {
        let mut world = World::new(2, 2);
        world.join(Profile::new("old"));
        world.join(Profile::canary("new").using(library));
        world.send_everywhere();
        world.delay = 5;
        world.flag("new", &NORMAL);
        world.run(10);
        world.send_everywhere();
        world.run(GRACE + 30);

        assert!(world.places().iter().all(|place| world.readers_of(place).len() == 1));
        assert_eq!(world.clients["new"].places().count(), 2, "{library:?}");
        world.check();
    }
}

#[test]
fn a_busy_orderly_member_lets_go_though_its_flag_reaches_the_brokers_apart() {
    for library in [Library::Java5, Library::Java4, Library::Go] {
        let mut world = World::new(2, 2);
        world.join(Profile::new("busy").in_order().using(library));
        world.stall("busy", true);
        world.send_everywhere();
        world.run(2);
        world.join(Profile::new("old").in_order());
        world.delay = 5;
        world.flag("busy", &gray());
        world.run(30);
        world.stall("busy", false);
        world.send_everywhere();
        world.run(120);

        for place in world.places() {
            assert_eq!(world.readers_of(&place), ["busy", "old"], "{library:?} on {place}");
        }
        world.check();
    }
}

#[test]
fn a_java_client_stays_suspended_until_it_has_unlocked_in_its_old_lane() {
    let mut world = world_of([Profile::new("late").in_order().using(Library::Java4)]);
    world.send(100, &NORMAL);
    world.run(1);
    world.flag("late", &gray());
    world.run(15);
    assert!(world.readers_of(&orders()).is_empty(), "its late unlock would free its new lock");
    world.run(10);
    assert_eq!(world.readers_of(&orders()), ["late"]);
}

#[test]
fn offsets_do_not_follow_a_flag_that_changed_while_the_broker_was_down() {
    for library in LIBRARIES {
        for (from, to) in [(NORMAL, gray()), (gray(), NORMAL)] {
            let mut world = world_of([Profile::new("mover").using(library)]);
            world.operate(Operation::Strict(gray(), true));
            world.flag("mover", &from);
            let waiting = world.send(3, &to);
            world.send(3, &from);
            world.run(30);

            world.brokers[0].kill();
            world.flag("mover", &to);
            world.brokers[0].start();
            world.run(60);
            assert!(world.consumed_by("mover").starts_with(&waiting), "{library:?} to {to}");
            world.check();
        }
    }
}

#[test]
fn a_promoted_client_that_reconnects_on_the_gray_port_skips_nothing_of_the_canaries() {
    for library in LIBRARIES {
        let mut world =
            world_of([Profile::canary("first").using(library), Profile::canary("rest")]);
        let promotion = world.plan_promotion(&gray(), Some(&"first".parse().unwrap()), false);
        world.operate(Operation::Promote(promotion.unwrap()));
        world.stall("rest", true);
        let marked = world.send(3, &gray());
        world.send(3, &NORMAL);
        world.run(12);

        world.cut_off("first", 0);
        for _ in 0..40 {
            world.run(1);
            assert_eq!(world.offset_of(&gray()), Some(0), "{library:?}");
        }
        world.stall("rest", false);
        world.send(1, &NORMAL);
        world.run(5);
        assert_eq!(world.consumed_by("rest"), marked);
        world.check();
    }
}

#[test]
fn a_canarys_last_commit_after_its_unregister_does_not_reach_normal() {
    let by_heartbeat = Profile { gray_flag: Some(gray()), ..Profile::new("new") };
    type Step = fn(&mut World);
    let setups: [(Profile, Step, Step); 3] = [
        (by_heartbeat, |_| {}, |_| {}),
        (Profile::new("new"), |world| world.flag("new", &gray()), |_| {}),
        (Profile::canary("new"), |_| {}, World::force_promotion),
    ];
    for (profile, at_the_start, at_the_end) in setups {
        let mut world = world_of([profile]);
        at_the_start(&mut world);
        world.run(6);
        world.send(3, &NORMAL);
        world.send(1, &gray());
        world.run(10);
        assert_eq!(world.offset_of(&gray()), Some(4));

        at_the_end(&mut world);
        world.leave("new");
        assert_eq!(world.offset_of(&NORMAL), Some(0));
    }
}

#[test]
fn a_heartbeat_that_changes_the_lane_of_a_connection_in_use_suspends_it() {
    let mut world = release();
    let early = Profile { gray_flag: Some(gray()), ..Profile::new("early") };
    assert_eq!(world.pull_once(&early, 0), None);
    world.brokers[0].heartbeat(&early);
    assert_eq!(world.answer_for(&early), Some(Answer::Refused));
    assert_eq!(world.brokers[0].member_list(&early), Some(crate::group::MemberList::Suspended));
}

#[test]
fn a_restart_does_not_let_a_suspended_client_back_early() {
    let mut world = release();
    world.flag("new", &NORMAL);
    world.restart();
    let new = Profile::canary("new");
    world.brokers[0].heartbeat(&new);
    world.brokers[0].offset(&new, &orders().queue);
    assert_eq!(world.pull_once(&new, 0), Some(Answer::Refused));
}

#[test]
fn a_canarys_last_commit_after_its_unregister_still_counts_in_its_lane() {
    let canary = Profile { gray_flag: Some(gray()), ..Profile::new("new") };
    let mut world = world_of([canary.clone()]);
    world.send(1, &gray());
    world.brokers[0].unregister(&canary);
    world.brokers[0].commit(&canary, &orders().queue, QueueOffset(1), &gray());
    assert_eq!((world.offset_of(&NORMAL), world.offset_of(&gray())), (Some(0), Some(1)));
}
