//! The turns of the threads for ticks and saves, and what the journal is told of their work.
//!
//! The ticks get one round a second, so that anything can happen between two rounds.

use super::Broker;
use crate::group::{Deadline, Group, Merge, Save, StoredGroup};
use crate::groups::due_work::run_due;
use crate::groups::tests::journal::{Fact, Second};
use crate::groups::tests::log::Appended;
use crate::groups::tests::world::{COMMON_TAG, ORDERS};
use crate::model::Lane;

/// Far longer than the real thread waits, so that a kill usually has something to lose.
const SAVE_EVERY: Second = 7;

#[derive(Clone, Debug)]
pub enum Mishap {
    /// The broker dies when it has appended this many of a round's copies, or all of them.
    Kill { after: usize },
    /// An append fails after this many copies.
    FullDisk { after: usize },
    /// A message with the lane's mark arrives while a step is being decided.
    Arrival,
}

// Saves.
impl Broker {
    pub fn can_save(&self) -> bool {
        !self.process().groups.saver.is_failing()
    }

    pub fn has_unsaved_changes(&self) -> bool {
        self.process().groups.saver.has_work()
    }

    pub fn fill_disk(&mut self) {
        self.journal.note(format_args!("b{}'s disk is full", self.index));
        self.disk.set_full(true);
        self.disk_has_been_full = true;
    }

    pub fn free_disk(&mut self) {
        self.journal.note(format_args!("b{}'s disk has room", self.index));
        self.disk.set_full(false);
        self.save();
    }

    /// Keeps the thread for saves from running. Operators' commands still save.
    pub fn delay_saves(&mut self, seconds: Second) {
        self.journal.note(format_args!("b{} saves nothing for {seconds} s", self.index));
        self.saves_resume = self.journal.now() + seconds;
    }

    /// Saves the changes that replies wait for.
    pub(super) fn save_if_urgent(&mut self) {
        if self.process().groups.has_replies_waiting() {
            assert!(self.can_save(), "{}\nreplies wait for a full disk", self.journal.trace());
            self.save();
        }
    }

    fn save(&mut self) {
        if self.journal.now() < self.saves_resume || !self.has_unsaved_changes() {
            return;
        }
        match self.process().groups.save() {
            Ok(()) => {
                assert_eq!(self.saved_rows(), self.rows(), "the saved rows are not the group's");
            }
            Err(_) => self.journal.note(format_args!("b{} fails to save", self.index)),
        }
        self.send_confirmed_answers();
    }
}

// Ticks.
impl Broker {
    /// When the thread for ticks means to visit the group.
    pub fn next_tick(&self) -> Deadline {
        self.process().groups.deadlines.next()
    }

    /// The background work of one second.
    pub fn pass_second(&mut self) {
        if !self.is_up() {
            return;
        }
        let now = self.journal.now();
        if now.is_multiple_of(SAVE_EVERY) {
            self.save();
        }
        self.save_if_urgent();
        if self.upstream.is_some() {
            self.do_upkeep();
        }
        if !self.run_round() {
            self.check_that_nothing_is_due();
        }
        if let Some(process) = &self.process {
            process.handle.peek(|group| {
                self.attended.extend(group.members().map(|(_, member)| (member.lane.clone(), now)));
            });
        }
    }

    /// Runs one round of ticks, and tells whether it found work.
    pub fn run_round(&mut self) -> bool {
        let mishap = self.prepare_mishap();
        let before = self.rows();
        let outcome = run_due(&self.process().groups);
        self.log.recover();
        self.record_closed_ranges(&before);
        match outcome {
            Ok(false) if mishap.is_none() => return false,
            Ok(_) => {}
            Err(error) => assert!(mishap.is_some(), "{}\n{error}", self.journal.trace()),
        }
        self.record_lapses(&before);
        self.record_appends(&before);
        if self.rows().has_ended_pauses() && !before.has_ended_pauses() {
            self.journal.record(Fact::PausesEnded);
        }
        match mishap {
            Some(Mishap::Kill { .. }) => self.kill(),
            _ => self.save_if_urgent(),
        }
        true
    }

    /// Sets the mishap up, if a merge can go on.
    fn prepare_mishap(&mut self) -> Option<Mishap> {
        self.mishap.as_ref().filter(|_| self.upstream.is_none())?;
        let Merge { queue, lane } = self.inspect(Group::merges).into_iter().next()?;
        let mishap = self.mishap.take()?;
        match mishap {
            Mishap::Kill { after } | Mishap::FullDisk { after } => self.log.limit_room(after),
            Mishap::Arrival => {
                self.accept(&queue, &lane, COMMON_TAG);
                self.log.race(&queue);
            }
        }
        Some(mishap)
    }

    /// Notes the claims on orders that time alone has ended, and who was there when it did.
    fn record_lapses(&self, before: &StoredGroup) {
        self.inspect(|group, cx| {
            for (lane, filter) in before.claims_on(ORDERS) {
                if group.claims(lane, ORDERS) || !cx.policy.is_switched_on() {
                    continue;
                }
                let attended = self.attended.get(lane).copied().unwrap_or_default();
                let normal = group.members().filter(|(_, member)| member.lane.is_normal());
                let subscriptions =
                    normal.filter_map(|(_, member)| member.consumer.subscriptions.get(ORDERS));
                self.journal.record(Fact::Lapsed {
                    broker: self.index,
                    lane: lane.clone(),
                    unattended: self.journal.now() - attended.max(self.started),
                    filter: filter.cloned(),
                    normal_filters: subscriptions.map(|wanted| wanted.filter.clone()).collect(),
                });
            }
        });
    }

    fn record_appends(&mut self, before: &StoredGroup) {
        for Appended { queue, entry, original } in self.log.take_appended() {
            let message = self.log.read(&entry);
            if message.is_copy {
                // A release also copies messages that have no mark.
                let lane = if message.mark.is_normal() { &Lane::gray() } else { &message.mark };
                let committed = before.committed(lane, &queue);
                self.journal.record(Fact::Copied {
                    place: self.place(&queue),
                    id: message.id,
                    offset: original.offset,
                    committed: committed.expect("an open range has an offset"),
                });
            } else {
                self.journal.note(format_args!("m{} is retried in {}", message.id, message.mark));
            }
            self.wake_pulls_for(&queue, &entry);
        }
    }

    /// Before the group's deadline, a tick would do nothing.
    fn check_that_nothing_is_due(&self) {
        self.inspect(|group, cx| {
            let mut group = group.clone();
            group.tick(cx);
            let effects = group.take_effects();
            let is_idle = effects.save == Save::No
                && effects.notify.is_empty()
                && !effects.members_changed
                && group.merges(cx).is_empty()
                && group.expired_leases(cx).is_empty();
            assert!(is_idle, "{}\na deadline was missed: {effects:?}", self.journal.trace());
        });
    }
}
