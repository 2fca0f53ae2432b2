//! The ways into the log: sends, retries and copies all end in [`Broker::append`].

mod letter;
mod notes;
mod retry;
mod send;

use graymq_commitlog::{Label, Placed};
use smallvec::SmallVec;

pub(super) use letter::Letter;
pub(crate) use retry::SendBack;
pub(crate) use send::{Message, Receipt, SendRequest};

use super::topics::{Slot, Topic};
use super::{Broker, Error};
use crate::config::FlushDiskType;
use crate::group::EntryLabel;
use crate::model::{LogPosition, QueueId};

/// A letter, and where and how it is to be stored.
pub(super) struct Posting<'a> {
    pub slot: &'a Slot,
    pub letter: Letter<'a>,
    pub label: Label,
    /// The record that this one releases, discards or copies.
    pub settles: Option<LogPosition>,
}

impl<'a> Posting<'a> {
    /// A letter on its way to consumers, labelled with its mark.
    pub fn new(topic: &'a Topic, queue: QueueId, letter: Letter<'a>) -> Posting<'a> {
        Posting {
            slot: topic.slot(queue),
            label: EntryLabel::marked(&letter.mark).into(),
            letter,
            settles: None,
        }
    }
}

impl Broker {
    /// Stores all of `postings` or none, and wakes the pulls that wait for them.
    pub(super) fn append(&self, postings: &[Posting<'_>]) -> Result<SmallVec<[Placed; 1]>, Error> {
        let drafts: SmallVec<[_; 1]> = postings.iter().map(Posting::draft).collect();
        let placed = self.log.append(self.now().wall.0, &drafts)?;
        self.count_stored(postings, &placed);
        for (posting, placed) in postings.iter().zip(&placed) {
            posting.slot.waiters.wake_for(&placed.entry, &posting.letter.properties);
        }
        Ok(placed)
    }

    pub(super) fn append_one(&self, posting: Posting<'_>) -> Result<Placed, Error> {
        Ok(self.append(&[posting])?[0])
    }

    /// Appends a letter whose time has come, and which may be a retry.
    pub(super) fn deliver(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut letter: Letter<'_>,
        settles: Option<LogPosition>,
    ) -> Result<Placed, Error> {
        if self.retry_leaves_its_lane(topic, &letter) {
            letter.unmark();
        }
        self.append_one(Posting { settles, ..Posting::new(topic, queue, letter) })
    }

    /// What a sender must wait for before it is told that its messages, which end at `end`, are
    /// stored. With asynchronous flushing that is nothing.
    pub fn flushed(
        &self,
        end: LogPosition,
    ) -> Option<impl Future<Output = Result<(), Error>> + use<>> {
        (self.settings().flush_disk_type == FlushDiskType::Sync).then(|| {
            let (done, outcome) = tokio::sync::oneshot::channel();
            self.log.when_durable(end, |flushed| _ = done.send(flushed));
            async { Ok(outcome.await.expect("the log answers every waiter before it closes")?) }
        })
    }
}
