//! Moving a group's offsets from outside.

use super::TopicChoice;
use crate::core::{Boundary, Broker, Requester};
use crate::error::Error;
use crate::group::Committer;
use crate::model::{QueueKey, QueueOffset};

#[derive(Clone, Copy, Debug)]
pub(crate) enum ResetTo {
    End,
    /// The first message that was stored at this time or later.
    Time(i64),
    Offset(QueueOffset),
}

impl Broker {
    /// Moves every lane of a group on one queue of `topic`, or on all, and returns where to. Running
    /// members learn of it from their next pull.
    pub fn reset_offsets(
        &self,
        group: &str,
        topic: &str,
        queue: Option<i32>,
        to: ResetTo,
    ) -> Result<Vec<(QueueKey, QueueOffset)>, Error> {
        let queues = match queue {
            Some(queue) => queue..queue.saturating_add(1),
            None => 0..self.topics.require(topic)?.config.read_queues.cast_signed(),
        };
        let target = |id| {
            let (queue, bounds) = (self.queue_key(topic, id)?, self.bounds(topic, id));
            let offset = match to {
                ResetTo::End => bounds.end,
                ResetTo::Time(time) => {
                    self.offset_at_time(topic, id, time, Boundary::FirstAtOrAfter)?
                }
                ResetTo::Offset(offset) if (bounds.start..=bounds.end).contains(&offset) => offset,
                ResetTo::Offset(offset) => {
                    return Err(Error::Invalid(format!(
                        "offset {offset} is outside {queue}; use {} to {}",
                        bounds.start, bounds.end
                    )));
                }
            };
            Ok((queue, offset))
        };
        let targets: Vec<_> = queues.map(target).collect::<Result<_, Error>>()?;
        let cell = self.groups.require(group)?;
        self.with_group(&cell, |group, _| {
            targets.iter().for_each(|(queue, offset)| group.reset(queue, *offset));
            Ok(())
        })?;
        Ok(targets)
    }

    /// Gives `heir` the offsets that `source` has on the chosen topics.
    pub fn clone_offsets(
        &self,
        from: &Requester<'_>,
        source: &str,
        heir: &str,
        choice: &TopicChoice,
    ) -> Result<(), Error> {
        self.groups.require(source)?;
        let progress = self.progress(source, choice)?;
        let cell = self.group_for_client(heir)?;
        let caller = from.caller(&cell.name);
        self.with_group(&cell, |group, cx| {
            for (queue, offset) in
                progress.iter().filter_map(|progress| Some((&progress.queue, progress.offset?)))
            {
                group.commit(&caller, Committer::Tool, queue, offset, cx);
            }
            Ok(())
        })
    }
}
