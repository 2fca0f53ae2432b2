//! One topic as it is now, with the handles on its queues.

use std::sync::Arc;

use graymq_commitlog::{Queue, Store};

use super::{TopicConfig, built_in};
use crate::core::consume::Waiters;
use crate::core::traffic::Meter;
use crate::error::Error;
use crate::gray::GrayQueues;
use crate::model::{GroupName, QueueId, TopicName};

/// One queue: its messages, and the pulls that wait for more.
pub(in crate::core) struct Slot {
    pub queue: Queue,
    pub waiters: Waiters,
    /// Shared by all queues of the topic.
    pub stored: Arc<Meter>,
}

/// Immutable: a change makes a new value that shares the old one's slots.
pub(in crate::core) struct Topic {
    pub name: TopicName,
    pub config: TopicConfig,
    pub gray_queues: GrayQueues,
    pub built_in: bool,
    /// Every queue that the topic has ever had, since those that it gave up may hold messages.
    pub slots: Vec<Arc<Slot>>,
}

impl Topic {
    /// A topic with at least `queues` slots, of which it takes the first from `old`.
    pub fn new(
        name: TopicName,
        config: TopicConfig,
        queues: u32,
        old: Option<&Topic>,
        log: &Store,
    ) -> Result<Topic, Error> {
        let gray_queues = config.layout()?;
        let mut slots = old.map(|old| old.slots.clone()).unwrap_or_default();
        let stored = slots.first().map(|slot| Arc::clone(&slot.stored)).unwrap_or_default();
        for id in slots.len() as u32..queues.max(config.queues()) {
            slots.push(Arc::new(Slot {
                queue: log.queue(name.as_str(), id)?,
                waiters: Waiters::default(),
                stored: Arc::clone(&stored),
            }));
        }
        Ok(Topic { name, config, gray_queues, built_in: false, slots })
    }

    /// Checks a client's queue number against the first `queues`.
    pub fn queue_id(&self, queue: i64, queues: u32) -> Result<QueueId, Error> {
        let id = QueueId::try_from(queue).ok().filter(|&id| id < queues);
        id.ok_or_else(|| Error::NoSuchQueue { topic: self.name.clone(), queue, queues })
    }

    /// The slot of a queue; of another one, if the topic has been recreated with fewer.
    pub fn slot(&self, queue: QueueId) -> &Arc<Slot> {
        &self.slots[queue as usize % self.slots.len()]
    }

    pub fn stored(&self) -> &Meter {
        &self.slot(0).stored
    }

    pub fn accepts_sends(&self) -> bool {
        !(self.built_in && built_in::is_internal(self.name.as_str()))
    }

    /// Whether `group` could read the topic: it is not the broker's own, nor another group's.
    pub fn is_read_by(&self, group: &GroupName) -> bool {
        let of_others = self.name.is_retry() && !group.retries_through(&self.name);
        self.accepts_sends() && !of_others && !self.name.is_dead_letter()
    }

    /// Traces, replies and the like belong to no lane.
    pub fn takes_marks(&self) -> bool {
        !self.built_in || self.name.as_str() == built_in::BENCHMARK
    }
}
