//! Merging a topic's queues into one sequence of entries, by their positions in the log.

use std::collections::BinaryHeap;
use std::ops::Range;

use graymq_commitlog::{Entry, Queue};

use super::query::PeekQuery;
use crate::core::{Topic, entry_at, search_entries};
use crate::model::QueueOffset;

pub(super) struct Walk<'a> {
    query: &'a PeekQuery,
    cursors: Vec<QueueCursor<'a>>,
    /// The precedence of each cursor's next entry, with the cursor's index.
    order: BinaryHeap<(u64, usize)>,
}

/// What is left of one queue.
struct QueueCursor<'a> {
    queue: &'a Queue,
    next: Option<Entry>,
    later: Range<u64>,
}

impl<'a> Walk<'a> {
    pub fn new(topic: &'a Topic, query: &'a PeekQuery) -> Walk<'a> {
        let mut walk = Walk { query, cursors: Vec::new(), order: BinaryHeap::new() };
        let queues = topic.queues.iter().map(|state| &state.queue);
        for queue in queues.filter(|queue| query.queue.is_none_or(|only| queue.id() == only)) {
            let mut left = queue.bounds();
            match query.from {
                None => {}
                Some(from) if query.newest_first => {
                    left.end = search_entries(queue, left.clone(), |entry| entry.position > from);
                }
                Some(from) => {
                    left.start = search_entries(queue, left.clone(), |entry| entry.position >= from)
                }
            }
            walk.cursors.push(QueueCursor { queue, next: None, later: left.start.0..left.end.0 });
            walk.advance(walk.cursors.len() - 1);
        }
        walk
    }

    /// Moves a cursor to its next entry, past any that have expired meanwhile.
    fn advance(&mut self, index: usize) {
        let QueueCursor { queue, next, later } = &mut self.cursors[index];
        let read = |offset| entry_at(queue, QueueOffset(offset));
        *next =
            if self.query.newest_first { later.rev().find_map(read) } else { later.find_map(read) };
        if let Some(entry) = next {
            self.order.push((self.query.precedence(entry.position), index));
        }
    }
}

impl Iterator for Walk<'_> {
    type Item = Entry;

    fn next(&mut self) -> Option<Entry> {
        let (_, index) = self.order.pop()?;
        let entry = self.cursors[index].next;
        self.advance(index);
        entry
    }
}
