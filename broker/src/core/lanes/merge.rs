//! Carrying merges out: the group says what to copy, and this appends the copies.

use std::collections::HashSet;

use graymq_commitlog::Entry;

use crate::core::Broker;
use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::core::produce::{Letter, Posting};
use crate::core::topics::Topic;
use crate::error::Error;
use crate::group::{Context, EntryLabel, Group, Merge, MergeStep};
use crate::model::{GroupName, LogPosition};

/// How many steps are taken before the group's pulls get a turn. A step that has caught up leaves
/// only what arrived during it, so under live traffic it takes a few in a row to close a range.
const STEPS_AT_ONCE: usize = 8;

impl Broker {
    /// Advances each of `merges`, and tells whether any has more to do.
    pub(in crate::core) fn merge(&self, cell: &GroupCell, merges: &[Merge]) -> Result<bool, Error> {
        let mut unfinished = false;
        for merge in merges {
            // This leaves little for the flush that follows under the group's lock.
            self.log.flush()?;
            unfinished |= self.with_group(cell, |group, cx| self.take_steps(group, merge, cx))?;
        }
        Ok(unfinished)
    }

    /// Takes each merge past the messages that it had copied when the broker crashed. The copies
    /// reach the log before the lane's offset is stored, and would otherwise be made again.
    pub(in crate::core) fn resume_merges(
        &self,
        group: &mut Group,
        cx: &Context<'_>,
    ) -> Result<(), Error> {
        for merge in group.merges(cx) {
            let mut copied = None;
            while let MergeStep::Copy { messages, read_until } = group.merge_step(&merge, cx)? {
                if let (None, Some(first)) = (&copied, messages.first()) {
                    copied = Some(self.copied_since(first, &merge, group.name(), cx)?);
                }
                let is_copied = |entry: &&Entry| {
                    copied.as_ref().is_some_and(|copied| copied.contains(&entry.position))
                };
                let done = messages.iter().take_while(is_copied).count();
                match messages.get(done) {
                    None => group.copied(&merge, read_until, cx),
                    Some(next) => {
                        if done > 0 {
                            group.copied(&merge, next.offset, cx);
                        }
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// The originals of the copies that `group` has of the messages like `first`, from that one on.
    fn copied_since(
        &self,
        first: &Entry,
        Merge { queue, .. }: &Merge,
        group: &GroupName,
        cx: &Context<'_>,
    ) -> Result<HashSet<LogPosition>, Error> {
        let label = EntryLabel::from(first.label).copied_for(group).into();
        let mut originals = HashSet::new();
        for entry in cx.log.entries(queue, first.offset..cx.log.bounds(queue).end) {
            let entry = entry?;
            if entry.label == label {
                let copy = unless_gone(self.log.read(&entry))?;
                let original = copy.and_then(|copy| copy.settles());
                originals.extend(original.filter(|&original| original >= first.position));
            }
        }
        Ok(originals)
    }

    fn take_steps(
        &self,
        group: &mut Group,
        merge: &Merge,
        cx: &Context<'_>,
    ) -> Result<bool, Error> {
        for _ in 0..STEPS_AT_ONCE {
            let MergeStep::Copy { messages, read_until } = group.merge_step(merge, cx)? else {
                return Ok(false);
            };
            let topic = self.topics.require(merge.queue.topic.as_str())?;
            for entry in &messages {
                if let Err(error) = self.copy(&topic, entry, group.name()) {
                    group.copied(merge, entry.offset, cx);
                    return Err(error);
                }
            }
            group.copied(merge, read_until, cx);
        }
        Ok(true)
    }

    fn copy(&self, topic: &Topic, entry: &Entry, group: &GroupName) -> Result<(), Error> {
        let Some(record) = unless_gone(self.log.read(entry))? else { return Ok(()) };
        let label = EntryLabel::from(entry.label).copied_for(group).into();
        let original = Posting::new(topic, record.queue_id(), Letter::from(&record));
        self.append_one(Posting { label, settles: Some(entry.position), ..original }).map(drop)
    }
}
