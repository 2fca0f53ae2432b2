//! Acknowledging popped messages, hiding them for longer, and retrying those whose time is up.

use std::time::Duration;

use graymq_commitlog::{Entry, Error as LogError};

use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::core::produce::{Letter, Posting};
use crate::core::topics::Topic;
use crate::core::{Broker, TopicConfig};
use crate::error::Error;
use crate::group::{Group, Lease, LeaseId, Overdue};
use crate::model::{Timestamp, TopicName, property};

impl Broker {
    /// Finishes with popped messages of one queue.
    pub fn acknowledge(
        &self,
        group: &str,
        topic: &str,
        queue: i32,
        leases: impl IntoIterator<Item = LeaseId>,
    ) -> Result<(), Error> {
        let (queue, cell) = (self.queue_key(topic, queue)?, self.groups.require(group)?);
        self.with_group(&cell, |group, _| {
            leases.into_iter().for_each(|lease| group.acknowledge(&queue, lease));
            Ok(())
        })
    }

    /// Hides a popped message for `invisible` from now. Its next receipt has the time `since`.
    pub fn renew_lease(
        &self,
        group: &str,
        topic: &str,
        queue: i32,
        lease: LeaseId,
        since: Timestamp,
        invisible: Duration,
    ) -> Result<(), Error> {
        let (queue, cell) = (self.queue_key(topic, queue)?, self.groups.require(group)?);
        self.with_group(&cell, |group, cx| {
            group.renew(&queue, lease, since, invisible, cx);
            Ok(())
        })
    }

    /// Retries a part of what is `overdue`, and tells whether there is more.
    pub(in crate::core) fn retry_overdue(
        &self,
        cell: &GroupCell,
        overdue: &[Overdue],
    ) -> Result<bool, Error> {
        let mut unfinished = false;
        for overdue in overdue {
            let name = cell.name.pop_retry_topic(&overdue.topic)?;
            let retries = self.ensure_topic(&name, || TopicConfig::plain(1))?;
            unfinished |= self.with_group(cell, |group, cx| {
                group.retry_lapsed(overdue, &name, cx, |group, entry, lease| {
                    self.append_retry(group, &overdue.topic, &retries, entry, lease)
                })
            })?;
        }
        Ok(unfinished)
    }

    fn append_retry(
        &self,
        group: &Group,
        popped: &TopicName,
        retries: &Topic,
        entry: &Entry,
        lease: Lease,
    ) -> Result<(), Error> {
        let Some(record) = unless_gone(self.log.read(entry))? else { return Ok(()) };
        let reconsume_times = record.reconsume_times().saturating_add(1);
        let mut letter = Letter { reconsume_times, ..Letter::from(&record) };
        // Like any retry, it keeps its mark only while that lane claims its topic.
        if !group.claims(&letter.mark, popped.as_str()) {
            letter.unmark();
        }
        let mut dated = letter.clone();
        dated.set_if_absent(property::FIRST_POP_TIME, itoa::Buffer::new().format(lease.since.0));
        match self.append_one(Posting::new(retries, 0, dated)) {
            // Its properties were full. A client that finds no date takes that of its own pop.
            Err(Error::Log(LogError::TooLarge { .. })) => {
                self.append_one(Posting::new(retries, 0, letter)).map(drop)
            }
            appended => appended.map(drop),
        }
    }
}
