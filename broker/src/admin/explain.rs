//! Finding a message by its id, so that its group can say where it went.

use std::fmt;

use graymq_commitlog::{Entry, Queue, Record};
use serde::{Deserialize, Serialize};

use crate::core::{Broker, Messages, Topic, destination_of, entries, entry_at};
use crate::error::Error;
use crate::gray::{Mark, MarkSource};
use crate::group::{DeliveryReport, EntryLabel};
use crate::groups::GroupHandle;
use crate::model::{GroupName, LogPosition, QueueKey, QueueOffset, excerpt, property};
use crate::sys::blocking;

/// The most records of one message in one topic that are explained. Each retry is one.
const MAX_RECORDS: usize = 64;

/// What became of one stored record in one group.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Explanation {
    /// In a cluster, the broker that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    pub queue: QueueKey,
    pub offset: QueueOffset,
    pub mark: Option<Mark>,
    pub delivery: DeliveryReport,
    /// Set if the group failed to consume it, and there is no later record to explain.
    pub failed: Option<Failed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failed {
    RetryWaits,
    DeadLetter,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(None))
    }
}

impl Explanation {
    /// Up to three sentences, each on a line. `next` explains the message's next record, if any.
    pub fn describe(&self, next: Option<&Explanation>) -> String {
        let Explanation { broker, queue, offset, mark, delivery, failed } = self;
        let broker = broker.as_ref().map(|name| format!(" on broker {name}")).unwrap_or_default();
        let DeliveryReport { lane, reason, filter, passes_filter, committed, normal_would_take } =
            delivery;
        let mark = match mark {
            None => "is not marked".to_owned(),
            Some(Mark { lane, source }) => format!("is marked {lane} by {}", marker(*source)),
        };
        let stored = format!("The message at offset {offset} in {queue}{broker} {mark}.");
        let Some(lane) = lane else {
            return format!("{stored}\nIt goes to no lane, as {reason}.");
        };
        let outcome = match (filter, passes_filter, committed) {
            _ if *failed == Some(Failed::RetryWaits) => {
                "That lane failed to consume it, and its retry waits for a delay.".to_owned()
            }
            _ if *failed == Some(Failed::DeadLetter) => {
                "That lane failed to consume it, and it is now a dead letter.".to_owned()
            }
            (Some(filter), Some(false), _) if *normal_would_take => format!(
                "That lane's filter {filter:?} skips it, though normal's would have taken it, so the group never consumes it."
            ),
            (Some(filter), Some(false), _) => format!("That lane's filter {filter:?} skips it."),
            (_, _, true) if next.is_some_and(|next| next.queue.topic.is_retry()) => {
                "That lane failed to consume it, and it was retried.".to_owned()
            }
            (_, _, true) => "That lane has committed it.".to_owned(),
            (None, _, false) => "That lane does not subscribe to the topic.".to_owned(),
            (Some(_), _, false) => "That lane has not committed it yet.".to_owned(),
        };
        format!("{stored}\nIt goes to lane {lane}, as {reason}.\n{outcome}")
    }
}

fn marker(source: MarkSource) -> &'static str {
    match source {
        MarkSource::Property => "its own property",
        MarkSource::Sender => "its sender's lane",
        MarkSource::Rule => "a rule of its topic",
        MarkSource::Queue => "the gray queue that it was sent to",
    }
}

/// Explains a message and each of its retries, oldest first. `id` is the id that applications see.
/// `position` is where it points if it is an offset id instead, which can look the same.
pub(crate) fn explain(
    broker: &Broker,
    group: &GroupName,
    id: &str,
    position: Option<LogPosition>,
) -> Result<Vec<Explanation>, Error> {
    let handle = broker.groups.require(group.as_str())?;
    let records = blocking(|| find_records(broker, id, position))?;
    if records.is_empty() {
        return Err(Error::NoSuchMessage(excerpt(id)));
    }
    let mut explanations: Vec<Explanation> = Vec::new();
    for record in &records {
        let topic = broker.topics.require(record.topic())?;
        let is_read = topic.is_read_by(group);
        if let Some(previous) = explanations.last_mut() {
            if is_read {
                previous.failed = None;
            } else if topic.name == group.dead_letter_topic() {
                previous.failed = Some(Failed::DeadLetter);
            } else if destination_of(record).0 == group.retry_topic().as_str() {
                previous.failed = Some(Failed::RetryWaits);
            }
        }
        if is_read {
            explanations.extend(explain_record(broker, &handle, &topic, record));
        }
    }
    if explanations.is_empty() {
        return Err(Error::Inapplicable(format!(
            "message {} has not reached its topic: it waits for a delay or a transaction, or was recalled or rolled back",
            excerpt(id),
        )));
    }
    Ok(explanations)
}

/// The records of one message in all topics, oldest first.
fn find_records(
    broker: &Broker,
    id: &str,
    position: Option<LogPosition>,
) -> Result<Vec<Record>, Error> {
    let mut records = Vec::new();
    for topic in broker.topics.all() {
        records.extend(broker.messages.find_by_key(
            topic.name.as_str(),
            id,
            0..=i64::MAX,
            MAX_RECORDS,
        )?);
    }
    records.retain(|record| record.property(property::UNIQUE_KEY) == Some(id));
    records.sort_by_key(Record::position);
    if records.is_empty()
        && let Some(record) = position.and_then(|position| broker.messages.read_at(position).ok())
    {
        return match record.property(property::UNIQUE_KEY) {
            Some(id) => find_records(broker, id, None),
            None => Ok(vec![record]),
        };
    }
    Ok(records)
}

fn explain_record(
    broker: &Broker,
    handle: &GroupHandle,
    topic: &Topic,
    record: &Record,
) -> Option<Explanation> {
    let stored = &topic.queue(record.queue_id()).queue;
    let offset = record.queue_offset();
    let entry = entry_at(stored, offset)?;
    let mark = Mark::read(record.properties());
    let lane = mark.as_ref().map(|mark| mark.lane.clone()).unwrap_or_default();
    let queue = QueueKey::new(&topic.name, record.queue_id());
    let delivery = broker.groups.inspect(handle, |group, cx| {
        let may_have_copy = group.may_have_copied(&queue, &entry, cx);
        let copy = if may_have_copy {
            find_copy(&broker.messages, stored, &entry, &handle.name)
        } else {
            None
        };
        group.explain(&queue, &entry, &lane, copy.as_ref(), cx)
    });
    Some(Explanation { broker: None, queue, offset, mark, delivery, failed: None })
}

/// The copy of `original` that a merge made for `group`.
fn find_copy(
    messages: &Messages,
    queue: &Queue,
    original: &Entry,
    group: &GroupName,
) -> Option<Entry> {
    let label = EntryLabel::from(original.label).copied_for(group).into();
    entries(queue, original.offset..queue.bounds().end).find(|entry| {
        entry.label == label
            && messages.read(entry).and_then(|copy| copy.settles()) == Some(original.position)
    })
}
