//! Which queue a client's request names, and whether that queue has lanes.

use std::collections::{HashMap, VecDeque};

use amq_protocol::protocol::queue;
use amq_protocol::types::ShortString;
use parking_lot::Mutex;

use super::declarations::{Declaration, Declarations};
use super::lane_queues::{STREAM_OFFSET, stream_refusal};
use super::refusal::Closing;
use super::subscriptions::Request;
use crate::gateway::Error;
use crate::model::{GroupName, Lane};

/// Server-named queues and direct reply-to have such names, and no client can declare one.
const RESERVED_PREFIX: &str = "amq.";

/// What one connection has declared. The gateway's other connections learn of it too, unless a
/// queue is exclusive.
#[derive(Default)]
pub(super) struct Queues {
    exclusive: Declarations,
    channels: HashMap<u16, Declaring>,
}

#[derive(Default)]
struct Declaring {
    /// A declaration counts only once RabbitMQ has accepted it.
    unanswered: VecDeque<queue::Declare>,
    /// The queue that an empty name stands for.
    latest: ShortString,
}

impl Queues {
    pub fn declare(&mut self, channel: u16, declare: queue::Declare, all: &Mutex<Declarations>) {
        let declaring = self.channels.entry(channel).or_default();
        declaring.latest = declare.queue.clone();
        if declare.nowait {
            self.note(declare, all);
        } else {
            declaring.unanswered.push_back(declare);
        }
    }

    pub fn declared(&mut self, channel: u16, all: &Mutex<Declarations>) {
        let declaring = self.channels.get_mut(&channel);
        if let Some(declare) = declaring.and_then(|declaring| declaring.unanswered.pop_front()) {
            self.note(declare, all);
        }
    }

    fn note(&mut self, declare: queue::Declare, all: &Mutex<Declarations>) {
        if declare.passive || declare.queue.is_empty() {
            return;
        }
        let declaration = Declaration::of(&declare);
        if declare.exclusive {
            self.exclusive.insert(declare.queue, declaration);
        } else {
            self.exclusive.remove(declare.queue.as_str());
            all.lock().insert(declare.queue, declaration);
        }
    }

    pub fn delete(&mut self, queue: &str, all: &Mutex<Declarations>) {
        self.exclusive.remove(queue);
        all.lock().remove(queue);
    }

    pub fn forget_channel(&mut self, channel: u16) {
        self.channels.remove(&channel);
    }

    /// The queue whose lanes apply to a request on the port of the lane `port`. `None` if the request
    /// passes untouched.
    pub fn with_lanes(
        &self,
        channel: u16,
        request: &mut Request,
        port: &Lane,
        all: &Mutex<Declarations>,
    ) -> Result<Option<GroupName>, Closing> {
        let has_offset = matches!(request, Request::Consume(consume) if consume.arguments.contains_key(STREAM_OFFSET));
        let name = match (request.queue().as_str(), self.channels.get(&channel)) {
            ("", Some(declaring)) => declaring.latest.as_str(),
            (name, _) => name,
        };
        let declared = self.exclusive.get(name).or_else(|| all.lock().get(name));
        if name.is_empty()
            || name.starts_with(RESERVED_PREFIX)
            || declared == Some(Declaration::Private)
        {
            return Ok(None);
        }
        let is_stream = has_offset || declared == Some(Declaration::Stream);
        match GroupName::foreign(name) {
            Ok(queue) if !is_stream => Ok(Some(queue)),
            _ if port.is_normal() => Ok(None),
            Ok(queue) => Err(Closing::of_subscription(Some(&queue), stream_refusal(&queue))),
            Err(cause) => {
                Err(Closing::of_subscription(None, Error::Unsupported(cause.to_string())))
            }
        }
    }
}
