//! One broker's queues for a report, which pulls the messages that it looks at.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use graymq_commitlog::Entry;
use graymq_remoting::messages::records;

use super::marks::Marks;
use super::queues::Queues;
use crate::group::{Content, Entries, Log};
use crate::model::{LogPosition, QueueKey, QueueOffset, TopicName};

/// The most messages that one scan of a queue reads.
const MAX_SCANNED: u64 = 10_000;

pub(super) struct Reading<'a> {
    queues: &'a Queues,
    page: RefCell<Page>,
    was_cut_short: Cell<bool>,
    /// After one failure nothing more is asked, since each request could wait for its timeout.
    has_failed: Cell<bool>,
}

/// The latest answer of the broker.
#[derive(Default)]
struct Page {
    body: Vec<u8>,
    /// Where each message's record starts in the body.
    starts: Vec<(LogPosition, usize)>,
}

impl<'a> Reading<'a> {
    pub fn new(queues: &'a Queues) -> Reading<'a> {
        Reading {
            queues,
            page: RefCell::default(),
            was_cut_short: false.into(),
            has_failed: false.into(),
        }
    }

    /// Makes the answer to `request` the present page, and returns its entries.
    fn load(
        &self,
        request: impl Future<Output = Result<Vec<u8>, crate::error::Error>>,
    ) -> Vec<Entry> {
        let answer = (!self.has_failed.get()).then(|| self.queues.wait_for(request));
        let Some(Ok(body)) = answer else {
            self.has_failed.set(true);
            return Vec::new();
        };
        let marks = Marks(&self.queues.settings);
        let (mut entries, mut starts) = (Vec::new(), Vec::new());
        for (bytes, record) in super::split_records(&body) {
            let (entry, _) = marks.describe(&record);
            starts.push((entry.position, bytes.start));
            entries.push(entry);
        }
        self.page.replace(Page { body, starts });
        entries
    }

    fn test_in_page(
        &self,
        entry: &Entry,
        test: &mut dyn FnMut(Content<'_>) -> bool,
    ) -> Option<bool> {
        let Page { body, starts } = &*self.page.borrow();
        let &(_, start) = starts.iter().find(|(position, _)| *position == entry.position)?;
        let record = records(&body[start..]).next()?.ok()?;
        Some(test(Content { properties: record.properties, body: record.body }))
    }
}

impl Log for Reading<'_> {
    fn queue_count(&self, topic: &TopicName) -> u32 {
        self.queues.count(topic)
    }

    fn bounds(&self, queue: &QueueKey) -> Range<QueueOffset> {
        self.queues.last_seen(queue)
    }

    fn is_upstream(&self) -> bool {
        true
    }

    fn was_cut_short(&self) -> bool {
        self.was_cut_short.get() || self.has_failed.get()
    }

    fn entries(&self, queue: &QueueKey, offsets: Range<QueueOffset>) -> Entries<'_> {
        let (queue, bounds) = (queue.clone(), self.bounds(queue));
        let (mut next, end) = (offsets.start.max(bounds.start), offsets.end.min(bounds.end));
        let limit = QueueOffset(next.0.saturating_add(MAX_SCANNED));
        let pages = std::iter::from_fn(move || {
            if next >= end {
                return None;
            }
            let page = if next < limit {
                self.load(self.queues.client.read(&queue, next))
            } else {
                Vec::new()
            };
            let last = page.last().map(|entry| entry.offset).filter(|&last| last >= next);
            self.was_cut_short.update(|was| was || last.is_none());
            next = QueueOffset(last?.0 + 1);
            Some(page)
        });
        Box::new(pages.flatten().take_while(move |entry| entry.offset < end))
    }

    fn test(&self, entry: &Entry, test: &mut dyn FnMut(Content<'_>) -> bool) -> bool {
        self.test_in_page(entry, test).unwrap_or_else(|| {
            self.load(self.queues.client.record_at(entry.position, None));
            self.test_in_page(entry, test) == Some(true)
        })
    }
}
