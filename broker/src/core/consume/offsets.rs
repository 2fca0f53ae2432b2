//! Asking for and committing a group's offsets.

use crate::core::{Broker, Requester};
use crate::error::Error;
use crate::group::{Committer, Log};
use crate::model::{QueueKey, QueueOffset};

impl Broker {
    /// The queue that a client names, which may be one that its topic has since given up.
    pub fn queue_key(&self, topic: &str, queue: i32) -> Result<QueueKey, Error> {
        let topic = self.topics.require(topic)?;
        Ok(QueueKey::new(&topic.name, topic.queue_id(queue.into(), topic.slots.len() as u32)?))
    }

    /// The offset that the requester's lane has stored.
    pub fn stored_offset(
        &self,
        from: &Requester<'_>,
        group: &str,
        topic: &str,
        queue: i32,
    ) -> Result<Option<QueueOffset>, Error> {
        let (Some(cell), Ok(queue)) = (self.groups.get(group), self.queue_key(topic, queue)) else {
            return Ok(None);
        };
        let caller = from.caller(&cell.name);
        self.with_group(&cell, |group, cx| Ok(group.offset(&caller, &queue, cx)))
    }

    /// Where a group with no offset is told to start. As on Apache, that is the beginning if the
    /// queue still has its first message, whatever the consumer would have chosen.
    pub fn offset_for_newcomer(&self, topic: &str, queue: i32) -> Option<QueueOffset> {
        let first = self.topics.view(&self.log).floor(&self.queue_key(topic, queue).ok()?);
        self.bounds(topic, queue).contains(&first).then_some(first)
    }

    /// Stores a lane's offset. `like_a_tool` says that the request has the form of an admin tool's;
    /// it counts as one unless its connection has shown itself to be a consumer's.
    pub fn commit(
        &self,
        from: &Requester<'_>,
        group: &str,
        topic: &str,
        queue: i32,
        offset: QueueOffset,
        like_a_tool: bool,
    ) -> Result<(), Error> {
        let cell = self.groups.require(group)?;
        let queue = self.queue_key(topic, queue)?;
        let caller = from.caller(&cell.name);
        let by_tool =
            like_a_tool && caller.client.is_none() && !from.session.state.lock().has_pulled;
        let committer = if by_tool { Committer::Tool } else { Committer::Consumer };
        self.with_group(&cell, |group, cx| {
            group.commit(&caller, committer, &queue, offset, cx);
            Ok(())
        })
    }
}
