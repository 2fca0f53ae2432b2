//! Appending a message whose time has come, and which may be a retry.

use std::sync::Arc;

use graymq_commitlog::Placed;

use super::messages::{Message, Messages, PutRequest};
use super::topics::Topic;
use crate::error::Error;
use crate::groups::{GroupHandle, Groups};
use crate::model::{LogPosition, QueueId, property};

pub(super) struct Dispatcher {
    pub messages: Arc<Messages>,
    pub groups: Arc<Groups>,
}

impl Dispatcher {
    /// `completes` is the pending record that the message comes from, if there is one.
    pub fn deliver(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut message: Message<'_>,
        completes: Option<LogPosition>,
    ) -> Result<Placed, Error> {
        let retrying = topic.name.retry_suffix().and_then(|group| self.groups.get(group));
        if retrying.as_ref().is_some_and(|handle| retry_leaves_its_lane(handle, &message)) {
            message.unmark();
        }
        let request = PutRequest { completes, ..PutRequest::new(topic, queue, message) };
        let placed = self.messages.append_one(request)?;
        if let Some(handle) = retrying {
            self.groups.tell(&handle, |group, cx| group.retry_arrived(&topic.name, cx));
        }
        Ok(placed)
    }
}

/// Whether a marked retry must go to normal. A canary that has dropped the message's topic still
/// reads the retry topic, and would get a message that it has no code for.
fn retry_leaves_its_lane(handle: &GroupHandle, message: &Message<'_>) -> bool {
    !message.mark.is_normal()
        && (message.get(property::RETRY_TOPIC))
            .is_some_and(|first| !handle.peek(|group| group.claims(&message.mark, first)))
}
