//! What one lane has popped from one queue and not yet acknowledged.
//!
//! Acknowledgements come in any order, so one offset cannot say how far a lane has got. The window
//! says it exactly: below its end, a message either has a lease or is finished with. The lane's
//! committed offset is the window's floor, which is all that most of the broker needs to know.
//! The window is stored with that offset, so one stuck message makes neither a restart nor a merge
//! repeat those behind it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::model::{QueueOffset, Timestamp};

/// The most leases in one window. A full one is served nothing until a lease ends.
pub(super) const MAX_LEASES: usize = 10_000;

/// One message's time of invisibility.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lease {
    /// The wall time in its receipt, which tells it from other leases of the same message.
    pub since: Timestamp,
    /// When it runs out, in movable time.
    pub until: Timestamp,
    /// How many leases of an ordered pop ran out before this one.
    pub repeats: u32,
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
pub(super) struct Window {
    /// Where the next pop looks for new messages.
    pub end: QueueOffset,
    /// Whether the latest pop was ordered. Then a lease that runs out is not retried: its message
    /// is served again in its place.
    pub ordered: bool,
    /// A hash of the id that the latest ordered pop gave itself.
    pub attempt: Option<u64>,
    leases: Leases,
}

impl Window {
    pub fn starting_at(end: QueueOffset) -> Window {
        Window { end, ..Window::default() }
    }

    /// The lowest offset that is not finished with.
    pub fn floor(&self) -> QueueOffset {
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
        self.leases.by_offset.insert(offset, lease);
        self.leases.by_deadline.insert((lease.until, offset));
    }

    pub fn finish(&mut self, offset: QueueOffset) {
        if let Some(lease) = self.leases.by_offset.remove(&offset) {
            self.leases.by_deadline.remove(&(lease.until, offset));
        }
    }

    /// Drops what lies outside `offsets`: what retention, a merge or a power cut has taken.
    pub fn confine_to(&mut self, offsets: Range<QueueOffset>) {
        let leased = &self.leases.by_offset;
        let outside = leased.range(..offsets.start).chain(leased.range(offsets.end..));
        for offset in outside.map(|(&offset, _)| offset).collect::<Vec<_>>() {
            self.finish(offset);
        }
        self.end = self.end.max(offsets.start).min(offsets.end);
    }

    /// When time alone next changes something: the first lease runs out or, in order, the last.
    pub fn due(&self) -> Option<Timestamp> {
        let deadlines = &self.leases.by_deadline;
        let due = if self.ordered { deadlines.last() } else { deadlines.first() };
        due.map(|&(until, _)| until)
    }

    /// Whether a consumer may still be working on an ordered pop, which nobody may overtake.
    pub fn is_blocked(&self, now: Timestamp) -> bool {
        self.ordered && self.due().is_some_and(|due| due > now)
    }

    /// The leases that have run out, earliest first.
    pub fn lapsed(&self, now: Timestamp) -> impl Iterator<Item = (QueueOffset, Lease)> {
        let lapsed = self.leases.by_deadline.iter().take_while(move |(until, _)| *until <= now);
        lapsed.map(|&(_, offset)| (offset, self.leases.by_offset[&offset]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A window that ends at 10, with a lease for each offset and deadline.
    fn window(leases: &[(u64, i64)]) -> Window {
        let mut window = Window::starting_at(QueueOffset(10));
        for &(offset, until) in leases {
            let lease = Lease { since: Timestamp(1), until: Timestamp(until), repeats: 0 };
            window.grant(QueueOffset(offset), lease);
        }
        window
    }

    fn lapsed(window: &Window, now: i64) -> Vec<u64> {
        window.lapsed(Timestamp(now)).map(|(offset, _)| offset.0).collect()
    }

    #[test]
    fn the_floor_is_the_lowest_lease_whatever_the_order_of_acknowledgements() {
        let mut window = window(&[(2, 50), (5, 50), (7, 50)]);
        let floors = [5, 2, 7].map(|offset| {
            window.finish(QueueOffset(offset));
            window.floor().0
        });
        assert_eq!(floors, [2, 7, 10]);
    }

    #[test]
    fn only_what_was_passed_and_has_no_lease_is_finished() {
        let window = window(&[(5, 50)]);
        let finished = [4, 5, 9, 10].map(|offset| window.has_finished(QueueOffset(offset)));
        assert_eq!(finished, [true, false, true, false]);
    }

    #[test]
    fn a_renewed_lease_runs_out_at_its_new_time_only() {
        let window = window(&[(2, 50), (5, 60), (2, 70)]);
        assert_eq!(window.due(), Some(Timestamp(60)));
        assert_eq!([59, 60, 70].map(|now| lapsed(&window, now)), [vec![], vec![5], vec![5, 2]]);
    }

    #[test]
    fn an_ordered_window_is_blocked_until_its_last_lease_runs_out() {
        let window = Window { ordered: true, ..window(&[(2, 70), (5, 60)]) };
        assert_eq!([60, 69, 70].map(|now| window.is_blocked(Timestamp(now))), [true, true, false]);
    }

    #[test]
    fn confining_drops_the_leases_on_either_side() {
        let mut window = window(&[(2, 50), (5, 50), (7, 50)]);
        window.confine_to(QueueOffset(3)..QueueOffset(7));
        assert_eq!((lapsed(&window, 50), window.end.0), (vec![5], 7));
        window.confine_to(QueueOffset(20)..QueueOffset(30));
        assert_eq!((window.due(), window.floor().0), (None, 20));
    }

    #[test]
    fn the_stored_form_stays_readable() {
        let stored = r#"{"end":10,"ordered":false,"attempt":null,"leases":[[5,{"since":1,"until":50,"repeats":0}]]}"#;
        assert_eq!(serde_json::to_string(&window(&[(5, 50)])).unwrap(), stored);
        assert_eq!(serde_json::from_str::<Window>(stored).unwrap(), window(&[(5, 50)]));
    }
}
