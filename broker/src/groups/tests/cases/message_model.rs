//! Members that disagree on whether the group broadcasts.

use super::*;
use crate::group::FindingKind;

fn broadcaster() -> Profile {
    Profile { broadcasting: true, ..Profile::new("odd") }
}

impl World {
    fn is_broadcasting(&self) -> bool {
        self.brokers[0].inspect(|group, _| group.is_broadcasting())
    }
}

#[test]
fn one_broadcasting_member_ends_no_claim_and_is_named() {
    let mut world = release();
    assert!(!world.brokers[0].inspect(|group, cx| group.has_problem_to_watch(cx)));
    world.join(broadcaster());
    for _ in 0..2 * GRACE {
        world.run(1);
        assert!(world.has_claim(ORDERS) && !world.is_broadcasting());
    }
    assert!(world.brokers[0].inspect(|group, cx| group.has_problem_to_watch(cx)));
    let [finding] = world.brokers[0].inspect(|group, cx| group.diagnose(cx)).try_into().unwrap();
    assert_eq!(finding.kind, FindingKind::InconsistentSubscription);
    assert_eq!(finding.clients, [broadcaster().id]);
}

#[test]
fn a_broadcasting_member_does_not_win_by_being_first_after_a_restart() {
    let mut world = release();
    world.run(2 * GRACE);
    world.restart();
    world.brokers[0].heartbeat(&broadcaster());
    assert!(world.has_claim(ORDERS) && !world.is_broadcasting());
}

#[test]
fn the_model_changes_when_the_members_with_the_old_one_have_gone() {
    let mut world = world_of([Profile::new("old"), broadcaster()]);
    world.leave("old");
    world.run(30);
    assert!(world.is_broadcasting());

    world.join(Profile::canary("new"));
    world.join(Profile::new("successor"));
    assert!(world.is_broadcasting() && !world.has_claim(ORDERS));
    world.leave("odd");
    world.brokers[0].heartbeat(&Profile::new("successor"));
    assert!(!world.is_broadcasting() && world.has_claim(ORDERS));
}

#[test]
fn a_group_with_claims_changes_its_model_after_the_grace_period() {
    let mut world = release();
    world.leave("old");
    world.leave("new");
    world.run(GRACE);
    world.join(broadcaster());
    assert!(world.is_broadcasting() && !world.has_claim(ORDERS));
}
