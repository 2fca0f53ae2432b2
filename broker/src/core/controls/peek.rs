//! Browsing a topic: its messages in the order in which they were stored, a page at a time.
//!
//! A page ends at a log position, so paging neither skips nor repeats while messages arrive.

use std::collections::BTreeMap;

use graymq_commitlog::{Error as LogError, Record, properties};

use super::walk::Walk;
use crate::core::Broker;
use crate::core::lookup::unless_gone;
use crate::core::topics::Topic;
use crate::error::Error;
use crate::gray::Mark;
use crate::group::EntryLabel;
use crate::model::{LogPosition, QueueId, TopicName, property};
use crate::sys::blocking;

const MAX_PAGE_MESSAGES: usize = 1000;
/// A page ends early at this many bytes of bodies, and no body is expanded past it.
const MAX_PAGE_BYTES: usize = 16 * 1024 * 1024;
/// The most messages with one key. The index gives them all at once.
const MAX_KEY_MATCHES: usize = 100_000;

/// The bits of a record's system flag that say whether its body is compressed, and how.
const COMPRESSED: i32 = 1;
const CODEC_BITS: i32 = 0x700;

#[derive(Clone, Debug, Default)]
pub(crate) struct PeekQuery {
    pub queue: Option<QueueId>,
    pub key: Option<String>,
    /// The id that applications see.
    pub id: Option<String>,
    /// Where `id` points if it is an offset id instead, which can look the same.
    pub id_position: Option<LogPosition>,
    pub newest_first: bool,
    /// The last page's `next`.
    pub from: Option<LogPosition>,
    pub limit: usize,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Page {
    pub messages: Vec<Peeked>,
    /// Where the next page starts, if there is one.
    pub next: Option<LogPosition>,
}

#[derive(Clone, Debug)]
pub(crate) struct Peeked {
    pub record: Record,
    pub body: Body,
}

/// A body as its producer's application gave it, if it can be had.
#[derive(Clone, Debug)]
pub(crate) struct Body {
    pub bytes: Vec<u8>,
    /// The codec that `bytes` are still compressed with.
    pub compression: Option<&'static str>,
}

impl Body {
    fn of(record: &Record) -> Body {
        let stored = |compression| Body { bytes: record.body().to_vec(), compression };
        match (record.sys_flag() & COMPRESSED, (record.sys_flag() & CODEC_BITS) >> 8) {
            (0, _) => stored(None),
            (_, 0 | 3) => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(
                record.body(),
                MAX_PAGE_BYTES,
            )
            .map_or_else(|_| stored(Some("zlib")), |bytes| Body { bytes, compression: None }),
            (_, 1) => stored(Some("lz4")),
            (_, 2) => stored(Some("zstd")),
            _ => stored(Some("unknown")),
        }
    }
}

impl Peeked {
    pub fn id(&self) -> Option<&str> {
        self.record.property(property::UNIQUE_KEY)
    }

    pub fn tag(&self) -> Option<String> {
        self.record.property(property::TAGS).map(str::to_owned)
    }

    pub fn keys(&self) -> Vec<String> {
        keys(&self.record).map(str::to_owned).collect()
    }

    pub fn mark(&self) -> Option<Mark> {
        Mark::read(self.record.properties())
    }

    /// Every property, as a consumer gets them.
    pub fn properties(&self) -> BTreeMap<String, String> {
        let pairs = properties::pairs(self.record.properties());
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }
}

fn keys(record: &Record) -> impl Iterator<Item = &str> {
    record.property(property::KEYS).unwrap_or_default().split(' ').filter(|key| !key.is_empty())
}

impl PeekQuery {
    /// Grows towards the messages that come first.
    pub(super) fn precedence(&self, position: LogPosition) -> u64 {
        if self.newest_first { position.0 } else { !position.0 }
    }

    fn admits(&self, record: &Record) -> bool {
        let has_id = |id: &str| {
            record.property(property::UNIQUE_KEY) == Some(id)
                || self.id_position == Some(record.position())
        };
        self.queue.is_none_or(|queue| record.queue_id() == queue)
            && self.id.as_deref().is_none_or(has_id)
            && self.key.as_deref().is_none_or(|wanted| keys(record).any(|key| key == wanted))
            && self
                .from
                .is_none_or(|from| self.precedence(record.position()) <= self.precedence(from))
    }
}

impl Broker {
    /// One page of a topic's messages. The copies that a merge makes are left out.
    pub fn peek(&self, topic: &TopicName, query: &PeekQuery) -> Result<Page, Error> {
        if !(1..=MAX_PAGE_MESSAGES).contains(&query.limit) {
            let limit = query.limit;
            return Err(Error::Invalid(format!(
                "the limit is from 1 to {MAX_PAGE_MESSAGES}, not {limit}"
            )));
        }
        let topic = self.topics.require(topic.as_str())?;
        if let Some(queue) = query.queue {
            topic.queue_id(queue.into(), topic.slots.len() as u32)?;
        }
        blocking(|| match query.id.as_ref().or(query.key.as_ref()) {
            Some(key) => fill_page(self.look_up(&topic, key, query)?.into_iter().map(Ok), query),
            None => {
                let mut walk = Walk::new(&topic, query)?;
                let entries = std::iter::from_fn(|| walk.step().transpose());
                let records = entries.filter_map(|entry| match entry {
                    Ok(entry) if EntryLabel::from(entry.label).is_copy() => None,
                    entry => unless_gone(entry.and_then(|entry| self.log.read(&entry))).transpose(),
                });
                fill_page(records, query)
            }
        })
    }

    /// What the key index has for `key`, as far as `query` admits it and in its order.
    fn look_up(&self, topic: &Topic, key: &str, query: &PeekQuery) -> Result<Vec<Record>, Error> {
        let name = topic.name.as_str();
        let mut records = self.log.find_by_key(name, key, 0..=i64::MAX, MAX_KEY_MATCHES + 1)?;
        Error::check_limit("messages with one key to browse", records.len(), MAX_KEY_MATCHES)?;
        if records.is_empty() {
            let pointed_at = query.id_position.and_then(|position| self.log.read_at(position).ok());
            records.extend(pointed_at.filter(|record| record.topic() == name));
        }
        records.retain(|record| query.admits(record));
        records.sort_by_key(|record| !query.precedence(record.position()));
        records.dedup_by_key(|record| record.position());
        Ok(records)
    }
}

fn fill_page(
    records: impl Iterator<Item = Result<Record, LogError>>,
    query: &PeekQuery,
) -> Result<Page, Error> {
    let (mut page, mut bytes) = (Page::default(), 0);
    for record in records {
        let record = record?;
        if page.messages.len() == query.limit || bytes >= MAX_PAGE_BYTES {
            page.next = Some(record.position());
            break;
        }
        let body = Body::of(&record);
        bytes += body.bytes.len() + record.properties().len();
        page.messages.push(Peeked { record, body });
    }
    Ok(page)
}
