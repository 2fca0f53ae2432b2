//! Remembering where a scan found nothing, so that the next scan can start after that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use graymq_commitlog::Entry;
use parking_lot::Mutex;

use super::context::Log;
use super::lane_filter::{EntryLabel, LaneFilter};
use crate::filter::Filter;
use crate::model::{Lane, QueueKey, QueueOffset};

/// A shorter scan costs little to repeat, so it is not remembered.
const MIN_REMEMBERED_ENTRIES: u64 = 64;

pub(super) struct Search {
    /// Nothing that was wanted lies before it.
    pub stop: QueueOffset,
    pub has_found: bool,
}

/// Finds the first wanted entry among `offsets`, as far as the log can be read.
pub(super) fn search(
    log: &dyn Log,
    queue: &QueueKey,
    offsets: Range<QueueOffset>,
    is_wanted: impl Fn(&Entry) -> bool,
) -> Search {
    let mut seen_until = offsets.start;
    for entry in log.entries(queue, offsets.clone()) {
        if is_wanted(&entry) {
            return Search { stop: entry.offset, has_found: true };
        }
        seen_until = QueueOffset(entry.offset.0 + 1);
    }
    Search { stop: if log.was_cut_short() { seen_until } else { offsets.end }, has_found: false }
}

/// A scan with `filter` has found nothing among `offsets`.
#[derive(Clone, Debug)]
pub(super) struct EmptyScan {
    pub filter: LaneFilter,
    pub offsets: Range<QueueOffset>,
}

impl EmptyScan {
    /// Where a scan with `filter` that would start at `from` can start instead.
    pub fn skip(&self, filter: &LaneFilter, from: QueueOffset) -> QueueOffset {
        if self.filter == *filter && self.offsets.contains(&from) { self.offsets.end } else { from }
    }
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ScanKey {
    queue: QueueKey,
    lane: Lane,
    /// Some reports scan with the lane's subscription and some without. Both results are kept.
    takes_all: bool,
}

/// The latest empty scan of each lane on each queue.
///
/// A lane without members never commits. Without this, each count of its lag would scan all that
/// other lanes have consumed since. Reports run on clones of the group, so clones share one cache.
/// That is safe because an entry is a fact about the log, whatever the state of the group.
#[derive(Clone, Debug, Default)]
pub(super) struct ScanCache(Arc<Mutex<BTreeMap<ScanKey, EmptyScan>>>);

impl ScanCache {
    /// The first of `offsets` whose message `filter` serves, or else where the search stopped.
    pub fn first_served(
        &self,
        lane: &Lane,
        queue: &QueueKey,
        filter: &LaneFilter,
        offsets: Range<QueueOffset>,
        log: &dyn Log,
    ) -> QueueOffset {
        let key =
            ScanKey { queue: queue.clone(), lane: lane.clone(), takes_all: filter.takes_all() };
        let known = self.0.lock().get(&key).map(|scan| scan.skip(filter, offsets.start));
        let from = known.unwrap_or(offsets.start);
        if from >= offsets.end {
            return offsets.end;
        }
        let first = search(log, queue, from..offsets.end, |entry| filter.wants(entry, log)).stop;
        if first.0 - offsets.start.0 >= MIN_REMEMBERED_ENTRIES {
            let scan = EmptyScan { filter: filter.clone(), offsets: offsets.start..first };
            self.0.lock().insert(key, scan);
        }
        first
    }

    pub fn forget(&self, lane: &Lane, queue: &QueueKey) {
        for takes_all in [false, true] {
            self.0.lock().remove(&ScanKey { queue: queue.clone(), lane: lane.clone(), takes_all });
        }
    }
}

/// How far each queue has been searched for a message that only stable subscribes to, and with
/// which filter of the canary. Like a [`ScanCache`], it is shared by the clones of a group.
#[derive(Clone, Debug, Default)]
pub(super) struct DropScans(Arc<Mutex<BTreeMap<QueueKey, DropScan>>>);

#[derive(Debug)]
struct DropScan {
    canary: Option<Filter>,
    until: QueueOffset,
}

impl DropScans {
    /// Whether `queue` has a message from `from` on that passes `stable` and not `canary`.
    pub fn finds_one(
        &self,
        queue: &QueueKey,
        from: QueueOffset,
        stable: &Filter,
        canary: Option<&Filter>,
        log: &dyn Log,
    ) -> bool {
        let known = |scan: &DropScan| (scan.canary.as_ref() == canary).then_some(scan.until);
        let from = self.0.lock().get(queue).and_then(known).unwrap_or(from);
        let end = log.bounds(queue).end;
        let is_dropped = |properties: &str| {
            stable.matches(properties) && !canary.is_some_and(|it| it.matches(properties))
        };
        let Search { stop: until, has_found } = search(log, queue, from..end.max(from), |entry| {
            !EntryLabel::from(entry.label).is_copy()
                && stable.admits_tag_hash(entry.tag_hash)
                && log.test(entry, &mut |content| is_dropped(content.properties))
        });
        self.0.lock().insert(queue.clone(), DropScan { canary: canary.cloned(), until });
        has_found
    }
}
