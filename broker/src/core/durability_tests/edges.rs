//! What the simulation does not come upon by chance.

use graymq_commitlog::Error as LogError;

use super::machine::{GROUP, Kind, Machine, Moment, SEGMENT_BYTES, TOPIC};
use crate::config::FlushDiskType;
use crate::core::Decision;
use crate::error::Error;
use crate::model::Lane;

fn sorted(mut ids: Vec<usize>) -> Vec<usize> {
    ids.sort_unstable();
    ids
}

#[test]
fn with_synchronous_flushing_a_consumer_gets_only_what_is_durable() {
    let machine = Machine::new(FlushDiskType::Sync);
    let consumer = machine.join(GROUP, Lane::NORMAL);
    let placed = machine.send(0, Kind::Plain, Lane::NORMAL).unwrap();
    assert!(machine.broker.log.durable_end() < placed.end);
    assert_eq!(consumer.drain(), [0]);
    assert!(machine.broker.log.durable_end() >= placed.end);
}

#[test]
fn metadata_that_is_newer_than_a_restored_log_hides_nothing_sent_later() {
    let machine = Machine::new(FlushDiskType::Async);
    let backup = machine.now().log;
    for id in 0..10 {
        machine.send(id, [Kind::Plain, Kind::Timed][id / 5], Lane::NORMAL).unwrap();
    }
    machine.join(GROUP, Lane::NORMAL).drain();
    machine.broker.log.flush().unwrap();
    machine.broker.save_groups().unwrap();
    machine.broker.checkpoint_parked().unwrap();

    let restored = machine.after_kill(&Moment { log: backup, ..machine.now() });
    for id in 10..30 {
        restored.send(id, [Kind::Timed, Kind::Plain][id / 20], Lane::NORMAL).unwrap();
    }
    let again = restored.after_kill(&restored.now());
    again.advance(100);
    assert_eq!(sorted(again.join(GROUP, Lane::NORMAL).drain()), Vec::from_iter(10..30));
}

#[test]
fn on_a_full_disk_sends_and_timers_wait_for_room_while_consumers_go_on() {
    let machine = Machine::new(FlushDiskType::Sync);
    let consumer = machine.join(GROUP, Lane::NORMAL);
    machine.send(0, Kind::Timed, Lane::NORMAL).unwrap();
    machine.disk.leave_room(0).unwrap();
    let refusal_of = |id| Some((id, machine.send(id, Kind::Plain, Lane::NORMAL).err()?));
    let (refused, refusal) = (1..1000).find_map(refusal_of).unwrap();
    assert!(matches!(refusal, Error::Log(LogError::Full { .. })), "{refusal}");
    let overdue = machine.broker.advance_clock(std::time::Duration::from_secs(100));
    assert!(matches!(overdue, Err(Error::Log(LogError::Full { .. }))));
    assert_eq!(sorted(consumer.drain()), Vec::from_iter(1..refused));

    machine.disk.leave_room(SEGMENT_BYTES).unwrap();
    machine.send(refused, Kind::Plain, Lane::NORMAL).unwrap();
    machine.broker.do_what_is_due().unwrap();
    assert_eq!(sorted(consumer.drain()), [0, refused]);
}

#[test]
fn after_a_failed_sync_sends_are_refused_and_consumers_go_on() {
    let machine = Machine::new(FlushDiskType::Sync);
    let consumer = machine.join(GROUP, Lane::NORMAL);
    machine.send(0, Kind::Plain, Lane::NORMAL).unwrap();
    machine.disk.fail_syncs(true);
    assert_eq!(consumer.drain(), [0]);
    machine.disk.fail_syncs(false);
    let refusal = machine.send(1, Kind::Plain, Lane::NORMAL).unwrap_err();
    assert!(matches!(refusal, Error::Log(LogError::SyncFailed { .. })), "{refusal}");
}

#[test]
fn retention_keeps_a_pending_message_until_it_is_settled() {
    for kind in [Kind::Delayed, Kind::Timed, Kind::Half] {
        let machine = Machine::new(FlushDiskType::Async);
        let fill = |machine: &Machine, segments| {
            let end = machine.broker.log.end().0 + segments * SEGMENT_BYTES;
            while machine.send(1, Kind::Plain, Lane::NORMAL).unwrap().end.0 < end {}
            machine.broker.tidy().unwrap();
        };
        fill(&machine, 1);
        let pending = machine.send(0, kind, Lane::NORMAL).unwrap();
        fill(&machine, 4);
        let start = machine.broker.log.start();
        assert!(0 < start.0 && start <= pending.entry.position, "{kind:?}");

        let machine = machine.after_kill(&machine.now());
        machine.broker.tidy().unwrap();
        match kind {
            Kind::Half => machine.decide(&pending, Decision::Commit).unwrap(),
            _ => machine.advance(100),
        }
        machine.broker.tidy().unwrap();
        assert!(machine.broker.log.start() > pending.entry.position, "{kind:?}");
        assert_eq!(machine.broker.bounds(TOPIC, 0).end.0, 1, "{kind:?}");
        assert!(machine.join(GROUP, Lane::NORMAL).drain().contains(&0), "{kind:?}");
    }
}
