//! Finding a message by its id, so that its group can say where it went.

use std::fmt;

use graymq_commitlog::{Entry, Queue, Record};
use serde::{Deserialize, Serialize};

use crate::core::Broker;
use crate::core::groups::GroupCell;
use crate::core::lookup::unless_gone;
use crate::core::topics::Topic;
use crate::error::Error;
use crate::gray::{Mark, MarkSource};
use crate::group::{Delivery, EntryLabel};
use crate::model::{GroupName, LogPosition, QueueKey, QueueOffset, excerpt, property};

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
    pub delivery: Delivery,
    /// Set if the group failed to consume it, and there is no later record to explain.
    pub failed: Option<Failed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Failed {
    RetryWaits,
    DeadLetter,
}

/// Up to three sentences, each on a line.
impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Explanation { broker, queue, offset, mark, delivery, failed } = self;
        let broker = broker.as_ref().map(|name| format!(" on broker {name}")).unwrap_or_default();
        let Delivery { lane, reason, filter, passes_filter, committed } = delivery;
        let mark = match mark {
            None => "is not marked".to_owned(),
            Some(Mark { lane, source }) => format!("is marked {lane} by {}", marker(*source)),
        };
        let stored = format!("The message at offset {offset} in {queue}{broker} {mark}.");
        let Some(lane) = lane else {
            return write!(f, "{stored}\nIt goes to no lane, as {reason}.");
        };
        let fate = match (filter, passes_filter, committed) {
            _ if *failed == Some(Failed::RetryWaits) => {
                "That lane failed to consume it, and its retry waits for a delay.".to_owned()
            }
            _ if *failed == Some(Failed::DeadLetter) => {
                "That lane failed to consume it, and it is now a dead letter.".to_owned()
            }
            (Some(filter), Some(false), _) => format!("That lane's filter {filter:?} skips it."),
            (_, _, true) => "That lane has committed it.".to_owned(),
            (None, _, false) => "That lane does not subscribe to the topic.".to_owned(),
            (Some(_), _, false) => "That lane has not committed it yet.".to_owned(),
        };
        write!(f, "{stored}\nIt goes to lane {lane}, as {reason}.\n{fate}")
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

impl Broker {
    /// Explains a message and each of its retries, oldest first. `id` is the id that applications
    /// see; `position` is where it points if it is an offset id instead, which can look the same.
    pub fn explain(
        &self,
        group: &GroupName,
        id: &str,
        position: Option<LogPosition>,
    ) -> Result<Vec<Explanation>, Error> {
        let cell = self.groups.require(group.as_str())?;
        let mut records = self.records_with_id(id)?;
        if records.is_empty()
            && let Some(record) = position.and_then(|position| self.log.read_at(position).ok())
        {
            records = match record.property(property::UNIQUE_KEY) {
                Some(id) => self.records_with_id(id)?,
                None => vec![record],
            };
        }
        let mut explanations: Vec<Explanation> = Vec::new();
        for record in &records {
            let topic = self.topics.require(record.topic())?;
            if topic.is_read_by(group) {
                explanations.last_mut().into_iter().for_each(|earlier| earlier.failed = None);
                explanations.extend(self.explain_record(&cell, &topic, record)?);
            } else if let Some(last) = explanations.last_mut() {
                if topic.name == group.dead_letter_topic() {
                    last.failed = Some(Failed::DeadLetter);
                } else if !topic.accepts_sends()
                    && record.property(property::REAL_TOPIC) == Some(group.retry_topic().as_str())
                {
                    last.failed = Some(Failed::RetryWaits);
                }
            }
        }
        match (explanations.is_empty(), records.is_empty()) {
            (false, _) => Ok(explanations),
            (true, true) => Err(Error::NoSuchMessage(excerpt(id))),
            (true, false) => Err(Error::Inapplicable(format!(
                "message {} has not reached its topic: it waits for a delay or a transaction, or was recalled or rolled back",
                excerpt(id),
            ))),
        }
    }

    fn records_with_id(&self, id: &str) -> Result<Vec<Record>, Error> {
        let mut records = Vec::new();
        for (topic, _) in self.topic_configs() {
            records.extend(self.log.find_by_key(topic.as_str(), id, 0..=i64::MAX, MAX_RECORDS)?);
        }
        records.retain(|record| record.property(property::UNIQUE_KEY) == Some(id));
        records.sort_by_key(Record::position);
        Ok(records)
    }

    fn explain_record(
        &self,
        cell: &GroupCell,
        topic: &Topic,
        record: &Record,
    ) -> Result<Option<Explanation>, Error> {
        let (stored, offset) = (&topic.slot(record.queue_id()).queue, record.queue_offset());
        let Some(entry) = stored.entries(offset..stored.bounds().end).next().transpose()? else {
            return Ok(None);
        };
        let mark = Mark::read(record.properties());
        let lane = mark.as_ref().map(|mark| mark.lane.clone()).unwrap_or_default();
        let queue = QueueKey::new(&topic.name, record.queue_id());
        let copy =
            if mark.is_some() && cell.peek(|group| group.may_have_copied(&queue, &lane, offset)) {
                self.find_copy(stored, &entry, &cell.name)?
            } else {
                None
            };
        let delivery = self.inspect_group(cell, |group, cx| {
            group.explain(&queue, &entry, &lane, copy.as_ref(), cx)
        })?;
        Ok(Some(Explanation { broker: None, queue, offset, mark, delivery, failed: None }))
    }

    /// The copy of `original` that a merge made for `group`.
    fn find_copy(
        &self,
        queue: &Queue,
        original: &Entry,
        group: &GroupName,
    ) -> Result<Option<Entry>, Error> {
        let copied = EntryLabel::from(original.label).copied_for(group);
        for entry in queue.entries(original.offset..queue.bounds().end) {
            let entry = entry?;
            if EntryLabel::from(entry.label) == copied
                && unless_gone(self.log.read(&entry))?.and_then(|copy| copy.settles())
                    == Some(original.position)
            {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }
}
