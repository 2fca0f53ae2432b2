//! What one lane has popped from one queue and not yet acknowledged.
//!
//! Acknowledgements come in any order, so one offset cannot say how far a lane has got.
//! [`PopInflight`] says it exactly: each message below its end either has a lease or is finished.
//! The lane's committed offset is that of its first unfinished message, which is all that most of
//! the broker needs to know. The leases are stored with that offset. So after a restart or a merge,
//! one stuck message does not cause the messages after it to be repeated.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{QueueOffset, SessionId, Timestamp};

/// The most leases of one lane on one queue. At this limit, it is served nothing until one ends.
const MAX_LEASES: usize = 10_000;

/// The time for which one popped message is invisible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// The wall time in its receipt, which tells it from other leases of the same message.
    pub since: Timestamp,
    /// When it runs out, in movable time.
    pub until: Timestamp,
    /// How many leases of an ordered pop ran out before this one.
    pub repeats: u32,
    /// The consumer has put the message back on purpose, so its return is not a counted attempt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub put_back: bool,
    /// The lease does not run out while this member is there. After a restart, `until` counts.
    #[serde(skip)]
    pub holder: Option<SessionId>,
    /// Its invisible time has been changed, which is how a push consumer reports a failure.
    #[serde(skip)]
    pub is_renewed: bool,
}

impl Lease {
    pub fn new(since: Timestamp, until: Timestamp) -> Lease {
        Lease { since, until, repeats: 0, put_back: false, holder: None, is_renewed: false }
    }

    fn deadline(&self) -> Timestamp {
        if self.holder.is_some() { Timestamp(i64::MAX) } else { self.until }
    }
}

/// A consumer's change to a lease.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Renewal {
    /// The wall time in the lease's next receipt.
    pub since: Timestamp,
    /// How long the message stays invisible, from now.
    pub invisible: Duration,
    pub put_back: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<(QueueOffset, Lease)>", into = "Vec<(QueueOffset, Lease)>")]
struct Leases {
    by_offset: BTreeMap<QueueOffset, Lease>,
    by_deadline: BTreeSet<(Timestamp, QueueOffset)>,
}

impl From<Vec<(QueueOffset, Lease)>> for Leases {
    fn from(leases: Vec<(QueueOffset, Lease)>) -> Leases {
        let by_deadline = leases.iter().map(|&(offset, lease)| (lease.until, offset)).collect();
        Leases { by_offset: leases.into_iter().collect(), by_deadline }
    }
}

impl From<Leases> for Vec<(QueueOffset, Lease)> {
    fn from(leases: Leases) -> Self {
        leases.by_offset.into_iter().collect()
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PopInflight {
    /// Where the next pop looks for new messages.
    pub end: QueueOffset,
    /// Whether the latest pop was ordered. Then a lease that runs out is not retried: its message
    /// is served again in its place.
    pub ordered: bool,
    /// A hash of the id that the latest ordered pop gave itself.
    pub attempt: Option<u64>,
    /// Copied on write, so that a clone of the group costs little.
    leases: Arc<Leases>,
}

impl PopInflight {
    pub fn starting_at(end: QueueOffset) -> PopInflight {
        PopInflight { end, ..PopInflight::default() }
    }

    /// The lowest offset that is not finished with.
    pub fn first_unfinished(&self) -> QueueOffset {
        self.leases.by_offset.first_key_value().map_or(self.end, |(&offset, _)| offset)
    }

    /// Whether the message at `offset` has been acknowledged, retried or skipped.
    pub fn has_finished(&self, offset: QueueOffset) -> bool {
        offset < self.end && !self.leases.by_offset.contains_key(&offset)
    }

    /// How many more leases there may be.
    pub fn room(&self) -> usize {
        MAX_LEASES.saturating_sub(self.leases.by_offset.len())
    }

    pub fn lease(&self, offset: QueueOffset) -> Option<Lease> {
        self.leases.by_offset.get(&offset).copied()
    }

    /// Every lease, in the order of the queue.
    pub fn leases(&self) -> impl Iterator<Item = (QueueOffset, Lease)> {
        self.leases.by_offset.iter().map(|(&offset, &lease)| (offset, lease))
    }

    /// Starts a lease, in place of the one that the message may have.
    pub fn grant(&mut self, offset: QueueOffset, lease: Lease) {
        self.finish(offset);
        let leases = Arc::make_mut(&mut self.leases);
        leases.by_offset.insert(offset, lease);
        leases.by_deadline.insert((lease.deadline(), offset));
    }

    pub fn finish(&mut self, offset: QueueOffset) {
        if let Some(lease) = self.lease(offset) {
            let leases = Arc::make_mut(&mut self.leases);
            leases.by_offset.remove(&offset);
            leases.by_deadline.remove(&(lease.deadline(), offset));
        }
    }

    /// Whether [`PopInflight::confine_to`] would change nothing.
    pub fn lies_in(&self, offsets: &Range<QueueOffset>) -> bool {
        offsets.start <= self.first_unfinished() && self.end <= offsets.end
    }

    /// Drops the leases outside `offsets`. Retention, a merge or a power cut has removed their
    /// messages.
    pub fn confine_to(&mut self, offsets: Range<QueueOffset>) {
        let leased = &self.leases.by_offset;
        let outside = leased.range(..offsets.start).chain(leased.range(offsets.end..));
        for offset in outside.map(|(&offset, _)| offset).collect::<Vec<_>>() {
            self.finish(offset);
        }
        self.end = self.end.max(offsets.start).min(offsets.end);
    }

    /// When the first lease runs out. After an orderly pop, it is when the last one does.
    pub fn due(&self) -> Option<Timestamp> {
        let deadlines = &self.leases.by_deadline;
        let due = if self.ordered { deadlines.last() } else { deadlines.first() };
        due.map(|&(until, _)| until)
    }

    /// Whether a consumer may still be working on an orderly pop. Nobody may overtake it.
    pub fn is_blocked(&self, now: Timestamp) -> bool {
        self.ordered && self.due().is_some_and(|due| due > now)
    }

    /// The leases that have run out, earliest first.
    pub fn expired(&self, now: Timestamp) -> impl Iterator<Item = (QueueOffset, Lease)> {
        let expired = self.leases.by_deadline.iter().take_while(move |(until, _)| *until <= now);
        expired.map(|&(_, offset)| (offset, self.leases.by_offset[&offset]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It ends at 10, with a lease for each offset and deadline.
    fn inflight(leases: &[(u64, i64)]) -> PopInflight {
        let mut inflight = PopInflight::starting_at(QueueOffset(10));
        for &(offset, until) in leases {
            let lease = Lease::new(Timestamp(1), Timestamp(until));
            inflight.grant(QueueOffset(offset), lease);
        }
        inflight
    }

    fn expired(inflight: &PopInflight, now: i64) -> Vec<u64> {
        inflight.expired(Timestamp(now)).map(|(offset, _)| offset.0).collect()
    }

    #[test]
    fn the_first_unfinished_is_the_lowest_lease_whatever_the_order_of_acknowledgements() {
        let mut inflight = inflight(&[(2, 50), (5, 50), (7, 50)]);
        let firsts = [5, 2, 7].map(|offset| {
            inflight.finish(QueueOffset(offset));
            inflight.first_unfinished().0
        });
        assert_eq!(firsts, [2, 7, 10]);
    }

    #[test]
    fn only_what_was_passed_and_has_no_lease_is_finished() {
        let inflight = inflight(&[(5, 50)]);
        let finished = [4, 5, 9, 10].map(|offset| inflight.has_finished(QueueOffset(offset)));
        assert_eq!(finished, [true, false, true, false]);
    }

    #[test]
    fn a_renewed_lease_runs_out_at_its_new_time_only() {
        let inflight = inflight(&[(2, 50), (5, 60), (2, 70)]);
        assert_eq!(inflight.due(), Some(Timestamp(60)));
        assert_eq!([59, 60, 70].map(|now| expired(&inflight, now)), [vec![], vec![5], vec![5, 2]]);
    }

    #[test]
    fn an_ordered_inflight_is_blocked_until_its_last_lease_runs_out() {
        let inflight = PopInflight { ordered: true, ..inflight(&[(2, 70), (5, 60)]) };
        assert_eq!(
            [60, 69, 70].map(|now| inflight.is_blocked(Timestamp(now))),
            [true, true, false]
        );
    }

    #[test]
    fn confining_drops_the_leases_on_either_side() {
        let mut inflight = inflight(&[(2, 50), (5, 50), (7, 50)]);
        inflight.confine_to(QueueOffset(3)..QueueOffset(7));
        assert_eq!((expired(&inflight, 50), inflight.end.0), (vec![5], 7));
        inflight.confine_to(QueueOffset(20)..QueueOffset(30));
        assert_eq!((inflight.due(), inflight.first_unfinished().0), (None, 20));
    }

    #[test]
    fn the_stored_form_stays_readable() {
        let stored = r#"{"end":10,"ordered":false,"attempt":null,"leases":[[5,{"since":1,"until":50,"repeats":0}]]}"#;
        assert_eq!(serde_json::to_string(&inflight(&[(5, 50)])).unwrap(), stored);
        assert_eq!(serde_json::from_str::<PopInflight>(stored).unwrap(), inflight(&[(5, 50)]));
    }
}
