//! One topic as it is now, with its queues.

use std::sync::Arc;

use graymq_commitlog::{Queue, Store};

use super::config::TopicConfig;
use crate::core::waiters::Waiters;
use crate::error::Error;
use crate::gray::GrayQueues;
use crate::model::{GroupName, QueueId, TopicName, system_topic};
use crate::stats::Meter;

/// One queue: its messages, and the pulls that wait for more.
pub(crate) struct QueueState {
    pub queue: Queue,
    pub(in crate::core) waiters: Waiters,
}

/// It never changes. A change of the topic makes a new value, which shares the old one's queues.
pub(crate) struct Topic {
    pub name: TopicName,
    pub config: TopicConfig,
    pub gray_queues: GrayQueues,
    pub is_built_in: bool,
    /// Every queue that the topic has ever had, since a removed queue may still hold messages.
    pub queues: Vec<Arc<QueueState>>,
    /// Counts the messages that are stored in it.
    pub stored: Arc<Meter>,
}

impl Topic {
    /// A topic with at least `min_queues` queues. Those of `old` are kept.
    pub(super) fn new(
        name: TopicName,
        config: TopicConfig,
        min_queues: u32,
        old: Option<&Topic>,
        log: &Store,
    ) -> Result<Topic, Error> {
        let gray_queues = config.layout()?;
        let mut queues = old.map(|old| old.queues.clone()).unwrap_or_default();
        for id in queues.len() as u32..min_queues.max(config.queues()) {
            let queue = log.queue(name.as_str(), id)?;
            queues.push(Arc::new(QueueState { queue, waiters: Waiters::default() }));
        }
        let stored = old.map(|old| Arc::clone(&old.stored)).unwrap_or_default();
        Ok(Topic { name, config, gray_queues, is_built_in: false, queues, stored })
    }

    /// How many queues it has ever had.
    pub fn queue_count(&self) -> u32 {
        self.queues.len() as u32
    }

    /// Checks that a client's `queue` is among the first `count`.
    pub fn check_queue(&self, queue: QueueId, count: u32) -> Result<QueueId, Error> {
        if queue < count {
            return Ok(queue);
        }
        Err(Error::NoSuchQueue { topic: self.name.clone(), queue, queues: count })
    }

    /// The queue with this id. If the topic has been made again with fewer queues, it is another.
    pub fn queue(&self, id: QueueId) -> &Arc<QueueState> {
        &self.queues[id as usize % self.queues.len()]
    }

    pub fn accepts_sends(&self) -> bool {
        !(self.is_built_in && system_topic::is_internal(self.name.as_str()))
    }

    /// Whether `group` could read the topic: it is neither the broker's own nor another group's.
    pub fn is_read_by(&self, group: &GroupName) -> bool {
        let is_other_groups = self.name.is_retry() && !group.retries_through(&self.name);
        self.accepts_sends() && !is_other_groups && !self.name.is_dead_letter()
    }

    /// Traces, replies and the like belong to no lane.
    pub fn takes_marks(&self) -> bool {
        !self.is_built_in || self.name.as_str() == system_topic::BENCHMARK
    }
}
