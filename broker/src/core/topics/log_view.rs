//! The log as lane decisions see it.

use std::ops::Range;
use std::sync::Arc;

use arc_swap::Guard;
use graymq_commitlog::{Entry, Queue, Store};

use super::TopicTable;
use crate::filter::Filter;
use crate::group::{Entries, Log, LogError};
use crate::model::{QueueKey, QueueOffset, TopicName};

/// The topics as they were when the view was made, with their queues as they are now.
pub(in crate::core) struct LogView<'a> {
    pub(super) topics: Guard<Arc<TopicTable>>,
    pub(super) log: &'a Store,
    pub(super) reset_at: u64,
}

impl LogView<'_> {
    fn queue(&self, queue: &QueueKey) -> Option<&Queue> {
        Some(&self.topics.get(&queue.topic)?.slots.get(queue.id as usize)?.queue)
    }
}

impl Log for LogView<'_> {
    fn queue_count(&self, topic: &TopicName) -> u32 {
        self.topics.get(topic).map_or(0, |topic| topic.slots.len() as u32)
    }

    fn bounds(&self, queue: &QueueKey) -> Range<QueueOffset> {
        self.queue(queue).map(Queue::bounds).unwrap_or_default()
    }

    fn floor(&self, queue: &QueueKey) -> QueueOffset {
        let starts_at_reset = self.reset_at != 0 && self.reset_at == self.log.start().0;
        if starts_at_reset { self.bounds(queue).start } else { QueueOffset(0) }
    }

    fn entries(&self, queue: &QueueKey, offsets: Range<QueueOffset>) -> Entries<'_> {
        match self.queue(queue) {
            Some(queue) => Box::new(queue.entries(offsets)),
            None => Box::new(std::iter::empty()),
        }
    }

    fn matches(&self, entry: &Entry, filter: &Filter) -> Result<bool, LogError> {
        let record = crate::core::lookup::unless_gone(self.log.read(entry))?;
        Ok(record.is_some_and(|record| filter.matches(record.properties())))
    }
}
