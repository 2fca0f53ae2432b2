//! How groups are saved: how much is written, who waits for it, and what happens when it fails.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::FutureExt;

use super::machine::{GROUP, Kind, Machine, TOPIC};
use crate::admin::promotion;
use crate::background::Health;
use crate::config::FlushDiskType;
use crate::core::{TopicConfig, Workers};
use crate::error::Error;
use crate::group::{Group, GroupError};
use crate::model::Lane;
use crate::storage::Table;

fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "gave up waiting for {what}");
        std::thread::yield_now();
    }
}

/// The writes of metadata that `work` causes.
fn writes_of(machine: &Machine, work: impl FnOnce()) -> Vec<Vec<(Table, String)>> {
    machine.advance(0);
    machine.metadata().writes.lock().clear();
    work();
    machine.broker.groups.save().unwrap();
    std::mem::take(&mut machine.metadata().writes.lock())
}

fn with_queues(queues: u32) -> Machine {
    let machine = Machine::new(FlushDiskType::Async);
    let resize = |_: &_, _: Option<&_>| Ok(TopicConfig::plain(queues));
    machine.broker.topics.put(&[TOPIC.parse().unwrap()], resize).unwrap();
    machine
}

#[test]
fn while_a_canary_waits_for_the_disk_other_groups_sends_and_timers_go_on() {
    let machine = Machine::new(FlushDiskType::Async);
    let broker = &machine.broker;
    let normal = machine.join(GROUP, Lane::NORMAL);
    let other = machine.join("audit", Lane::NORMAL);
    machine.send(0, Kind::Timed, Lane::NORMAL).unwrap();
    broker.clock.advance(Duration::from_secs(100)).unwrap();

    let stall = machine.metadata().stall.lock();
    let (_canary, joined) = machine.begin_join(GROUP, Lane::gray());
    let mut joined = Box::pin(joined.unwrap().confirmed());
    let workers = Workers::start(broker, &Health::default()).unwrap();
    wait_until("the timer", || broker.topics.bounds(TOPIC, 0).end.0 == 1);
    machine.send(1, Kind::Plain, Lane::gray()).unwrap();
    assert_eq!(other.drain(), [0, 1]);

    // Nobody in the group learns anything that depends on the unsaved claim.
    let listed = broker.membership.member_list(&normal.requester(), GROUP).unwrap();
    assert!(listed.into_ready().is_err());
    assert!(joined.as_mut().now_or_never().is_none());

    drop(stall);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(joined).unwrap();
    workers.stop().unwrap();
}

#[test]
fn a_commit_writes_the_row_of_its_queue_and_no_other() {
    let machine = with_queues(100);
    let normal = machine.join(GROUP, Lane::NORMAL);
    let _canary = machine.join(GROUP, Lane::gray());
    machine.send(1, Kind::Plain, Lane::NORMAL).unwrap();
    let writes = writes_of(&machine, || assert_eq!(normal.consume(1, 32), Some(vec![1])));
    assert_eq!(writes, [[(Table::GroupQueues, format!("{GROUP}/{TOPIC}/1"))]]);
}

#[test]
fn ending_a_lane_takes_no_more_writes_on_many_queues_than_on_few() {
    let [few, many] = [2, 1000].map(|queues| {
        let machine = with_queues(queues);
        let _normal = machine.join(GROUP, Lane::NORMAL);
        drop(machine.join(GROUP, Lane::gray()));
        let writes = writes_of(&machine, || {
            promotion::rollback((&*machine.broker).into(), &GROUP.parse().unwrap(), &Lane::gray())
                .unwrap();
            machine.advance(0);
        });
        let rows = writes.iter().flatten().filter(|(table, _)| *table == Table::GroupQueues);
        assert_eq!(rows.count(), queues as usize);
        writes.len()
    });
    assert_eq!(few, many);
}

#[test]
fn a_canary_that_cannot_be_saved_is_refused_and_normal_goes_on() {
    let machine = Machine::new(FlushDiskType::Async);
    let groups = &machine.broker.groups;
    let normal = machine.join(GROUP, Lane::NORMAL);
    machine.advance(0);

    machine.metadata().is_full.store(true, Ordering::Relaxed);
    let (_refused, joined) = machine.begin_join(GROUP, Lane::gray());
    groups.save().unwrap_err();
    assert!(matches!(joined.unwrap().confirmed_now(), Err(Error::NotSaved(_))));
    let (_refused, again) = machine.begin_join(GROUP, Lane::gray());
    assert!(matches!(again, Err(Error::Group(GroupError::CannotSave))));
    machine.send(0, Kind::Plain, Lane::gray()).unwrap();
    assert_eq!(normal.drain(), [0]);

    machine.metadata().is_full.store(false, Ordering::Relaxed);
    groups.save().unwrap();
    let restarted = machine.after_kill(&machine.now());
    assert!(!restarted.broker.groups.require(GROUP).unwrap().peek(Group::has_claims));
    let canary = machine.join(GROUP, Lane::gray());
    machine.send(1, Kind::Plain, Lane::gray()).unwrap();
    assert_eq!((canary.drain(), normal.drain()), (vec![1], vec![]));
}
