//! The messages of a scenario's topics, read from the broker's log.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt;
use std::ops::Index;
use std::sync::Arc;

use graymq_commitlog::{Record, Store};
use graymq_remoting::messages::OffsetId;

use crate::error::Error;
use crate::gray::Mark;
use crate::group::EntryLabel;
use crate::model::{GroupName, Lane, LogPosition, QueueKey, QueueOffset, TopicName, property};
use crate::tools::scenario::file::{Name, Scenario};

/// Messages are numbered in the order in which the broker accepted them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::tools::scenario) struct MessageId(usize);

pub(in crate::tools::scenario) struct Message {
    /// What the scenario calls it and its like, and which of them it is, from 1.
    pub name: String,
    number: usize,
    pub topic: TopicName,
    pub mark: Lane,
    pub properties: String,
    /// Where it is for a group that has no copy or retry of it.
    pub original: Whereabouts,
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} #{}", self.name, self.number)
    }
}

#[derive(Clone, Debug)]
pub(in crate::tools::scenario) struct Place {
    pub queue: QueueKey,
    pub offset: QueueOffset,
    pub position: LogPosition,
    pub is_copy: bool,
}

#[derive(Clone, Debug)]
pub(in crate::tools::scenario) enum Whereabouts {
    Queued(Place),
    /// It waits for a delay, or for its retry.
    Parked,
    DeadLetter,
}

pub(in crate::tools::scenario) struct Catalogue {
    log: Arc<Store>,
    read_until: LogPosition,
    topics: BTreeSet<TopicName>,
    groups: Vec<GroupName>,
    messages: Vec<Message>,
    by_key: HashMap<(TopicName, String), MessageId>,
    /// Every record of every message, with the number of attempts before it.
    by_position: HashMap<LogPosition, (MessageId, i32)>,
    /// Where a message has gone on to for one group.
    moved: BTreeMap<(GroupName, MessageId), Whereabouts>,
    counts: BTreeMap<String, usize>,
    /// The names of the messages that the built-in producer sends, by their ids.
    pub announced: HashMap<String, Name>,
    /// The program that is sending now. Without one, a message is called after its topic.
    pub sender: Option<Name>,
}

impl Index<MessageId> for Catalogue {
    type Output = Message;

    fn index(&self, MessageId(index): MessageId) -> &Message {
        &self.messages[index]
    }
}

impl Catalogue {
    pub fn new(scenario: &Scenario, log: Arc<Store>) -> Catalogue {
        Catalogue {
            read_until: log.start(),
            log,
            topics: scenario.topics.keys().cloned().collect(),
            groups: scenario.groups().into_iter().cloned().collect(),
            messages: Vec::new(),
            by_key: HashMap::new(),
            by_position: HashMap::new(),
            moved: BTreeMap::new(),
            counts: BTreeMap::new(),
            announced: HashMap::new(),
            sender: None,
        }
    }

    pub fn ids(&self) -> impl ExactSizeIterator<Item = MessageId> + use<> {
        (0..self.messages.len()).map(MessageId)
    }

    /// The id that the next message will get.
    pub fn next_id(&self) -> MessageId {
        MessageId(self.messages.len())
    }

    pub fn named<'a>(&'a self, names: &'a [Name]) -> impl Iterator<Item = MessageId> {
        self.ids().filter(|&id| names.iter().any(|name| name.as_str() == self[id].name))
    }

    pub fn whereabouts(&self, group: &GroupName, message: MessageId) -> &Whereabouts {
        self.moved.get(&(group.clone(), message)).unwrap_or(&self[message].original)
    }

    pub fn dead_letters(&self) -> impl Iterator<Item = MessageId> {
        self.moved
            .iter()
            .filter(|(_, to)| matches!(to, Whereabouts::DeadLetter))
            .map(|((_, message), _)| *message)
    }

    /// The message that the record at `position` is, with the number of attempts before it.
    pub fn at(&mut self, position: LogPosition) -> Option<(MessageId, i32)> {
        if position >= self.read_until {
            // A log that cannot be read fails the next regular reading too, which reports it.
            _ = self.catch_up();
        }
        self.by_position.get(&position).copied()
    }

    pub fn catch_up(&mut self) -> Result<(), Error> {
        for record in Arc::clone(&self.log).records_from(self.read_until) {
            let record = record?;
            self.read_until = record.end();
            self.note(&record)?;
        }
        Ok(())
    }

    fn note(&mut self, record: &Record) -> Result<(), Error> {
        let stored_in: TopicName = record.topic().parse()?;
        let is_parked = !self.topics.contains(&stored_in)
            && !stored_in.is_retry()
            && !stored_in.is_dead_letter();
        let bound_for = record
            .property(property::REAL_TOPIC)
            .filter(|_| is_parked)
            .map_or(Ok(stored_in), str::parse)?;
        let of_group = self
            .groups
            .iter()
            .filter(|group| {
                group.retries_through(&bound_for) || group.dead_letter_topic() == bound_for
            })
            .max_by_key(|group| group.as_str().len())
            .cloned();
        let first_topic = of_group
            .as_ref()
            .and(record.property(property::RETRY_TOPIC))
            .unwrap_or(bound_for.as_str());
        // A half message is nothing until it is committed.
        let is_half =
            is_parked && of_group.is_none() && record.property(property::TRANSACTIONAL).is_some();
        let Some(topic) = self.topics.get(first_topic).filter(|_| !is_half).cloned() else {
            return Ok(());
        };

        let message = self.identify(record, topic);
        self.by_position.insert(record.position(), (message, record.reconsume_times()));
        let stamp = EntryLabel::from(record.label());
        let whereabouts = if is_parked {
            Whereabouts::Parked
        } else if bound_for.is_dead_letter() {
            Whereabouts::DeadLetter
        } else {
            let queue = QueueKey::new(&bound_for, record.queue_id());
            Whereabouts::Queued(Place {
                queue,
                offset: record.queue_offset(),
                position: record.position(),
                is_copy: stamp.is_copy(),
            })
        };
        match of_group
            .or_else(|| self.groups.iter().find(|group| stamp.copied_for(group) == stamp).cloned())
        {
            Some(group) => _ = self.moved.insert((group, message), whereabouts),
            None if is_parked || !stamp.is_copy() => {
                self.messages[message.0].original = whereabouts
            }
            None => {}
        }
        Ok(())
    }

    /// The message that a record belongs to, which is added if it is new.
    fn identify(&mut self, record: &Record, topic: TopicName) -> MessageId {
        let key = record.property(property::UNIQUE_KEY);
        // The messages of Go's batches have no key, so their records are traced by position.
        let origin = || {
            record
                .property(property::ORIGIN_MESSAGE_ID)?
                .parse()
                .ok()
                .map(|id: OffsetId| LogPosition(id.log_position))
        };
        let known = match key {
            Some(key) => self.by_key.get(&(topic.clone(), key.to_owned())).copied(),
            None => record
                .settles()
                .or_else(origin)
                .and_then(|position| Some(self.by_position.get(&position)?.0)),
        };
        known.unwrap_or_else(|| {
            let name = key
                .and_then(|key| self.announced.get(key))
                .or(self.sender.as_ref())
                .map_or(topic.as_str(), Name::as_str)
                .to_owned();
            let number =
                *self.counts.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
            let (id, properties) = (self.next_id(), record.properties().to_owned());
            self.by_key.extend(key.map(|key| ((topic.clone(), key.to_owned()), id)));
            let mark = Mark::read(&properties).map(|mark| mark.lane).unwrap_or_default();
            self.messages.push(Message {
                name,
                number,
                topic,
                mark,
                properties,
                original: Whereabouts::Parked,
            });
            id
        })
    }
}
