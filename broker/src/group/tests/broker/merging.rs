//! Carrying merges out one step a second, so that anything can happen between two steps.

use super::{Broker, group_name};
use crate::group::tests::journal::Fact;
use crate::group::tests::world::COMMON_TAG;
use crate::group::{Merge, MergeStep};

#[derive(Clone, Debug)]
pub enum Mishap {
    /// The broker dies when it has appended this many of a step's copies, or all of them.
    Kill { after: usize },
    /// An append fails after this many copies.
    FullDisk { after: usize },
    /// A message with the lane's mark arrives while the step is being decided.
    Arrival,
}

impl Broker {
    pub(super) fn advance_merges(&mut self) {
        for merge in self.inspect(|group, cx| group.merges(cx)) {
            if self.up {
                self.take_step(&merge);
            }
        }
    }

    fn take_step(&mut self, merge: &Merge) {
        let Merge { queue, lane } = merge;
        let mishap = self.mishap.take();
        if let Some(Mishap::Arrival) = mishap {
            self.accept(queue, lane, COMMON_TAG);
            self.log.race();
        }
        let committed = self.stored_offset(lane, queue).expect("an open range has an offset");
        let step = self.decide_unheard(|group, cx| group.merge_step(merge, cx));
        let MergeStep::Copy { messages, read_until } = step else {
            self.journal.note(format_args!("{lane}'s range closes on {}", self.place(queue)));
            return;
        };
        let room = match mishap {
            Some(Mishap::Kill { after } | Mishap::FullDisk { after }) => after,
            _ => messages.len(),
        };
        for entry in messages.iter().take(room) {
            let copy = self.log.append_copy(queue, entry, &group_name());
            let (place, id) = (self.place(queue), self.log.read(entry).id);
            self.journal.record(Fact::Copied { place, id, offset: entry.offset, committed });
            self.announce(queue, &copy);
        }
        if let Some(Mishap::Kill { .. }) = mishap {
            return self.kill();
        }
        let until = messages.get(room).map_or(read_until, |uncopied| uncopied.offset);
        self.decide(|group, cx| group.copied(merge, until, cx));
    }
}
