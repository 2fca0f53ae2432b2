//! Which of a topic's messages to browse, and in which order.

use graymq_commitlog::Record;

use crate::model::{LogPosition, QueueId, property};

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

pub(super) fn keys(record: &Record) -> impl Iterator<Item = &str> {
    record.property(property::KEYS).unwrap_or_default().split(' ').filter(|key| !key.is_empty())
}

impl PeekQuery {
    /// A number that is higher for the messages that come first.
    pub(super) fn precedence(&self, position: LogPosition) -> u64 {
        if self.newest_first { position.0 } else { !position.0 }
    }

    pub(super) fn admits(&self, record: &Record) -> bool {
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
