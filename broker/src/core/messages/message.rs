//! A message that is about to be stored, and the editing of its properties.

use std::borrow::Cow;
use std::net::SocketAddr;

use graymq_commitlog::{Draft, Label, Record, properties};

use super::layout::RecordFlags;
use crate::core::topics::Topic;
use crate::gray::{BaggageKey, Mark};
use crate::group::EntryLabel;
use crate::model::{Lane, LogPosition, QueueId, Timestamp, property};

/// All of a record except where it is stored.
#[derive(Clone, Debug)]
pub(crate) struct Message<'a> {
    /// The application's own flag.
    pub flag: i32,
    pub record_flags: RecordFlags,
    pub born_time: Timestamp,
    pub born_host: SocketAddr,
    pub store_host: SocketAddr,
    pub reconsume_times: i32,
    /// Where its half message is, if it has been committed.
    pub half_position: Option<LogPosition>,
    pub body: &'a [u8],
    pub properties: Cow<'a, str>,
    /// The lane that `properties` name.
    pub mark: Lane,
}

impl<'a> From<&'a Record> for Message<'a> {
    /// Everything carries over, the mark included.
    fn from(record: &'a Record) -> Message<'a> {
        Message {
            flag: record.flag(),
            record_flags: RecordFlags::of(record),
            born_time: Timestamp(record.born_time()),
            born_host: record.born_host(),
            store_host: record.store_host(),
            reconsume_times: record.reconsume_times(),
            half_position: Some(LogPosition(record.prepared_position())).filter(|half| half.0 != 0),
            body: record.body(),
            properties: record.properties().into(),
            mark: Mark::read(record.properties()).map(|mark| mark.lane).unwrap_or_default(),
        }
    }
}

impl Message<'_> {
    pub fn get(&self, name: &str) -> Option<&str> {
        properties::get(&self.properties, name)
    }

    /// Adds a property that the message is known not to have.
    pub fn add(&mut self, name: &str, value: &str) {
        properties::push(self.properties.to_mut(), name, value);
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.remove(&[name]);
        self.add(name, value);
    }

    pub fn set_if_absent(&mut self, name: &str, value: &str) {
        if self.get(name).is_none() {
            self.add(name, value);
        }
    }

    pub fn remove(&mut self, names: &[&str]) {
        if properties::pairs(&self.properties).any(|(name, _)| names.contains(&name)) {
            let mut kept = String::with_capacity(self.properties.len());
            let others =
                properties::pairs(&self.properties).filter(|(name, _)| !names.contains(name));
            others.for_each(|(name, value)| properties::push(&mut kept, name, value));
            self.properties = kept.into();
        }
    }

    /// Marks a message that has no mark.
    pub fn mark(&mut self, mark: Mark) {
        mark.write(self.properties.to_mut());
        self.mark = mark.lane;
    }

    /// Makes the message's baggage name its mark, or no lane if it is unmarked.
    pub fn copy_mark_to_baggage(&mut self, key: BaggageKey<'_>) {
        match key.rewritten(&self.properties, &self.mark).as_deref() {
            None => {}
            Some("") => self.remove(&[property::BAGGAGE]),
            Some(baggage) => self.set(property::BAGGAGE, baggage),
        }
    }

    pub fn unmark(&mut self) {
        self.remove(&[property::LANE, property::MARKED_BY]);
        self.mark = Lane::NORMAL;
    }
}

/// A message, and where and how it is to be stored.
pub(crate) struct PutRequest<'a> {
    pub topic: &'a Topic,
    pub queue: QueueId,
    pub message: Message<'a>,
    pub label: Label,
    /// The record that this one delivers, discards or copies.
    pub completes: Option<LogPosition>,
}

impl<'a> PutRequest<'a> {
    /// A message on its way to consumers. Its queue entry is labelled with its mark.
    pub fn new(topic: &'a Topic, queue: QueueId, message: Message<'a>) -> PutRequest<'a> {
        let label = EntryLabel::marked(&message.mark).into();
        PutRequest { topic, queue, message, label, completes: None }
    }

    pub(super) fn is_copy(&self) -> bool {
        self.completes.is_some() && EntryLabel::from(self.label).is_copy()
    }

    pub(super) fn draft(&self) -> Draft<'_> {
        let message = &self.message;
        Draft {
            queue: &self.topic.queue(self.queue).queue,
            flag: message.flag,
            sys_flag: message.record_flags.bits(),
            born_time: message.born_time.0,
            born_host: message.born_host,
            store_host: message.store_host,
            reconsume_times: message.reconsume_times,
            prepared_position: message.half_position.unwrap_or_default().0,
            body: message.body,
            properties: &message.properties,
            label: self.label,
            settles: self.completes,
            // A key query must find a message once, however many groups have a copy of it.
            keyed: !self.is_copy(),
        }
    }
}
