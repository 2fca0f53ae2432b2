//! Mistakes that the doctor finds, and healthy states that it leaves alone.

use super::*;
use crate::group::{Finding, FindingKind};

impl World {
    fn findings(&self) -> Vec<Finding> {
        self.brokers[0].inspect(|group, cx| group.diagnose(cx))
    }

    #[track_caller]
    fn only_finding(&self, kind: FindingKind) -> Finding {
        let [finding] = self.findings().try_into().expect("there is one finding");
        assert_eq!(finding.kind, kind);
        finding
    }
}

#[test]
fn lanes_may_differ_but_members_of_one_lane_may_not() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new").reading(ORDERS, "a")]);
    world.send(1, &gray());
    assert_eq!(world.findings(), []);

    world.join(Profile::canary("odd").reading(ORDERS, "b"));
    let finding = world.only_finding(FindingKind::InconsistentSubscription);
    assert_eq!(finding.lane, gray());
    assert!(finding.problem.ends_with(r#"with new, odd filters topic Orders by "b", not "a""#));
}

#[test]
fn two_connections_with_one_id_are_named_by_address() {
    let mut world = release();
    let twin = Profile::new("twin");
    let caller = world.brokers[0].caller(&twin);
    let id = "old".parse().unwrap();
    world.brokers[0]
        .decide(|group, cx| group.heartbeat(&caller, &id, twin.consumer(), cx))
        .unwrap();
    let finding = world.only_finding(FindingKind::DuplicateClientId);
    assert_eq!(finding.clients, [id]);
    assert!(finding.problem.contains(&twin.address.to_string()));
}

#[test]
fn a_lanes_backlog_is_stranded_only_after_the_grace_period() {
    let mut world = world_of([Profile::new("old"), Profile::canary("new").reading(ORDERS, "a")]);
    world.crash("new");
    world.send(2, &gray());
    assert_eq!(world.findings(), []);

    world.run(GRACE);
    let finding = world.only_finding(FindingKind::StrandedBacklog);
    assert!(finding.problem.starts_with("nobody will consume 2 messages of topic Orders"));
    assert!(finding.advice.contains("graymq gray rollback Billing --lane gray"));
}

#[test]
fn normals_backlog_is_stranded_when_only_canaries_run() {
    let mut world = release();
    world.send(1, &NORMAL);
    world.run(2);
    world.leave("old");
    assert_eq!(world.findings(), []);
    world.send(1, &NORMAL);
    assert!(world.only_finding(FindingKind::StrandedBacklog).problem.contains("only canaries"));
}

#[test]
fn a_dropped_topic_is_stranded_but_an_added_one_waits_for_its_promotion() {
    let mut world = world_of([]);
    world.add_queue("Dropped");
    world.add_queue("Added");
    world.join(Profile::new("older").reading("Dropped", "*"));
    world.leave("older");
    world.join(Profile::new("old"));
    world.join(Profile::canary("new").reading("Added", "*"));
    world.send_to(&place("Dropped", 0), &NORMAL, COMMON_TAG);
    world.send_to(&place("Added", 0), &NORMAL, COMMON_TAG);
    assert_eq!(world.only_finding(FindingKind::StrandedBacklog).topic, Some(topic("Dropped")));
}
