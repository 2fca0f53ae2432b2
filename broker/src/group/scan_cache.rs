//! Remembering where a scan found nothing, so that the next scan can start after that.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::context::Log;
use super::lane_filter::LaneFilter;
use crate::model::{Lane, QueueKey, QueueOffset};

/// A shorter scan costs little to repeat, so it is not remembered.
const MIN_REMEMBERED_ENTRIES: u64 = 64;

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
    /// The first of `offsets` whose message `filter` serves, or else their end.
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
        let served = log.entries(queue, from..offsets.end).find(|entry| filter.wants(entry, log));
        let first = served.map_or(offsets.end, |entry| entry.offset);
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
