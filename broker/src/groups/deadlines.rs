//! When each group next needs a tick. A group that waits for nothing is not listed, and so costs
//! nothing.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::background::Wakeup;
use crate::group::Deadline;
use crate::model::{GroupName, Now, Timestamp};

/// The groups that wait for one of the clocks, soonest first.
#[derive(Default)]
struct Timeline(BTreeSet<(Timestamp, GroupName)>);

impl Timeline {
    /// Moves a group from `listed` to `time` if that is earlier. Tells whether it is now the first.
    fn bring_forward(
        &mut self,
        group: &GroupName,
        listed: &mut Option<Timestamp>,
        time: Option<Timestamp>,
    ) -> bool {
        let Some(time) = time.filter(|_| is_earlier(time, *listed)) else { return false };
        let is_first = is_earlier(Some(time), self.first());
        self.remove(group, listed.replace(time));
        self.0.insert((time, group.clone()));
        is_first
    }

    fn remove(&mut self, group: &GroupName, listed: Option<Timestamp>) {
        if let Some(time) = listed {
            self.0.remove(&(time, group.clone()));
        }
    }

    fn first(&self) -> Option<Timestamp> {
        self.0.first().map(|&(time, _)| time)
    }

    fn due(&self, now: Timestamp) -> impl Iterator<Item = &GroupName> {
        self.0.iter().take_while(move |(time, _)| *time <= now).map(|(_, group)| group)
    }
}

/// `None` stands for never.
fn is_earlier(time: Option<Timestamp>, other: Option<Timestamp>) -> bool {
    time.is_some_and(|time| other.is_none_or(|other| time < other))
}

#[derive(Default)]
struct Timelines {
    steady: Timeline,
    movable: Timeline,
}

/// Each group remembers the times under which it is listed. They are passed in as `listed`, under
/// that group's lock.
pub(super) struct Deadlines {
    timelines: Mutex<Timelines>,
    pub wakeup: Arc<Wakeup>,
}

impl Deadlines {
    pub fn new(wakeup: Arc<Wakeup>) -> Deadlines {
        Deadlines { timelines: Mutex::default(), wakeup }
    }

    /// Makes sure that the group gets a tick by `wanted`.
    #[inline]
    pub fn bring_forward(&self, group: &GroupName, listed: &mut Deadline, wanted: Deadline) {
        if !is_earlier(wanted.steady, listed.steady) && !is_earlier(wanted.movable, listed.movable)
        {
            return;
        }
        let Timelines { steady, movable } = &mut *self.timelines.lock();
        let first_in_steady = steady.bring_forward(group, &mut listed.steady, wanted.steady);
        let first_in_movable = movable.bring_forward(group, &mut listed.movable, wanted.movable);
        if first_in_steady || first_in_movable {
            self.wakeup.wake();
        }
    }

    pub fn remove(&self, group: &GroupName, listed: &mut Deadline) {
        let mut timelines = self.timelines.lock();
        timelines.steady.remove(group, listed.steady.take());
        timelines.movable.remove(group, listed.movable.take());
    }

    pub fn due(&self, now: Now) -> BTreeSet<GroupName> {
        let timelines = self.timelines.lock();
        timelines
            .steady
            .due(now.steady)
            .chain(timelines.movable.due(now.movable))
            .cloned()
            .collect()
    }

    /// The earliest deadline of any group.
    pub fn next(&self) -> Deadline {
        let timelines = self.timelines.lock();
        Deadline { steady: timelines.steady.first(), movable: timelines.movable.first() }
    }
}
