//! Appending a message whose time has come, and which may be a retry.

use std::sync::Arc;

use graymq_commitlog::Placed;

use super::messages::{Message, Messages, PutRequest};
use super::topics::Topic;
use crate::error::Error;
use crate::groups::Groups;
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
        if self.retry_leaves_its_lane(topic, &message) {
            message.unmark();
        }
        self.messages.append_one(PutRequest { completes, ..PutRequest::new(topic, queue, message) })
    }

    /// Whether a marked retry must go to normal. A canary that has dropped the message's topic
    /// still reads the retry topic, and would get a message that it has no code for.
    fn retry_leaves_its_lane(&self, topic: &Topic, message: &Message<'_>) -> bool {
        !message.mark.is_normal()
            && topic.name.retry_suffix().and_then(|group| self.groups.get(group)).is_some_and(
                |handle| {
                    let first_topic = message.get(property::RETRY_TOPIC);
                    first_topic.is_some_and(|first| {
                        !handle.peek(|group| group.claims(&message.mark, first))
                    })
                },
            )
    }
}
