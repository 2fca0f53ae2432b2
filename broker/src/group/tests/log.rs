//! A log in memory. What has not been flushed survives a kill, but perhaps not a power cut.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;

use graymq_commitlog::{Entry, tag_hash};

use crate::filter::Filter;
use crate::group::{Entries, EntryLabel, Log};
use crate::model::{GroupName, Lane, LogPosition, QueueKey, QueueOffset, TopicName};

/// Messages are numbered in the order in which they are sent.
pub type MessageId = usize;

#[derive(Clone, Debug)]
pub struct Message {
    pub id: MessageId,
    pub mark: Lane,
    pub tag: &'static str,
    pub is_copy: bool,
    /// It has come back after a pop that nobody acknowledged.
    pub is_retry: bool,
}

#[derive(Default)]
struct Queue {
    start: u64,
    entries: Vec<Entry>,
}

#[derive(Default)]
pub struct FakeLog {
    /// Indexed by position.
    messages: Vec<Message>,
    topics: BTreeMap<TopicName, Vec<Queue>>,
    flushed: usize,
    /// The next look at a queue's bounds is too early to see its newest message.
    racing: Cell<bool>,
    /// How many entries have been looked at.
    pub scanned: Cell<u64>,
}

impl FakeLog {
    pub fn add_queue(&mut self, topic: &TopicName) {
        self.topics.entry(topic.clone()).or_default().push(Queue::default());
    }

    fn queue(&self, queue: &QueueKey) -> Option<&Queue> {
        self.topics.get(&queue.topic)?.get(queue.id as usize)
    }

    fn queue_mut(&mut self, queue: &QueueKey) -> &mut Queue {
        &mut self.topics.get_mut(&queue.topic).expect("the topic exists")[queue.id as usize]
    }

    pub fn append(&mut self, queue: &QueueKey, message: Message) -> Entry {
        self.push(queue, EntryLabel::marked(&message.mark), message)
    }

    pub fn append_copy(&mut self, queue: &QueueKey, original: &Entry, group: &GroupName) -> Entry {
        let copy = Message { is_copy: true, ..self.read(original).clone() };
        self.push(queue, EntryLabel::from(original.label).copied_for(group), copy)
    }

    fn push(&mut self, queue: &QueueKey, label: EntryLabel, message: Message) -> Entry {
        let position = LogPosition(self.messages.len() as u64);
        let entries = &mut self.queue_mut(queue).entries;
        let offset = QueueOffset(entries.len() as u64);
        let tag_hash = tag_hash(message.tag);
        let label = label.into();
        let entry = Entry { offset, position, size: 200, tag_hash, label };
        entries.push(entry);
        self.messages.push(message);
        entry
    }

    /// Makes the last append seem to happen in the middle of the next decision.
    pub fn race(&self) {
        self.racing.set(true);
    }

    pub fn read(&self, entry: &Entry) -> &Message {
        &self.messages[entry.position.0 as usize]
    }

    pub fn flush(&mut self) {
        self.flushed = self.messages.len();
    }

    /// Loses all but `kept` of the unflushed records, and returns the messages that are gone.
    pub fn cut_tail(&mut self, kept: usize) -> Vec<MessageId> {
        let end = self.messages.len().min(self.flushed + kept);
        for queue in self.topics.values_mut().flatten() {
            queue.entries.retain(|entry| entry.position.0 < end as u64);
        }
        self.messages
            .drain(end..)
            .filter(|lost| !lost.is_copy && !lost.is_retry)
            .map(|lost| lost.id)
            .collect()
    }

    pub fn expire(&mut self, queue: &QueueKey, below: QueueOffset) {
        self.flush();
        self.queue_mut(queue).start = below.0;
    }
}

impl Log for FakeLog {
    fn queue_count(&self, topic: &TopicName) -> u32 {
        self.topics.get(topic).map_or(0, |queues| queues.len() as u32)
    }

    fn bounds(&self, queue: &QueueKey) -> Range<QueueOffset> {
        let unseen = u64::from(self.racing.take());
        let Some(queue) = self.queue(queue) else { return Range::default() };
        QueueOffset(queue.start)..QueueOffset(queue.entries.len() as u64 - unseen)
    }

    fn entries(&self, queue: &QueueKey, offsets: Range<QueueOffset>) -> Entries<'_> {
        let stored = self.queue(queue).and_then(|queue| {
            let end = offsets.end.0.min(queue.entries.len() as u64);
            queue.entries.get(offsets.start.0.max(queue.start) as usize..end as usize)
        });
        let entries = stored.unwrap_or_default().iter().copied();
        Box::new(entries.inspect(|_| self.scanned.update(|count| count + 1)))
    }

    fn matches(&self, entry: &Entry, filter: &Filter) -> bool {
        filter.matches(&format!("TAGS\x01{}", self.read(entry).tag))
    }
}
