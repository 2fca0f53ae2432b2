//! Which messages of a queue a lane is served, and why.
//!
//! This is the only place that answers that question. Pulls, held pulls, merges, lag counts
//! and `explain` all ask a [`LaneFilter`], which needs only the queue's index.

use std::num::NonZeroU64;
use std::ops::Range;

use graymq_commitlog::{Entry, Label};

use super::context::Log;
use crate::filter::Filter;
use crate::gray::stable_hash;
use crate::model::{GroupName, Lane, QueueKey, QueueOffset};

/// The end of a range that is still open.
pub(super) const OPEN_END: QueueOffset = QueueOffset(u64::MAX);

/// The most index entries that one request looks at. It then answers with how far it got, and the
/// client asks again at once. So rare marks cost round trips, but never block the group for long.
const SCAN_LIMIT: u64 = 16_384;
/// The same for a SQL filter, which has to read each message.
const SQL_SCAN_LIMIT: u64 = 800;

/// A lane's or a group's name, shortened to fit a queue entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Digest(NonZeroU64);

impl Digest {
    fn of(name: &str) -> Digest {
        Digest(NonZeroU64::new(stable_hash(name.as_bytes())).unwrap_or(NonZeroU64::MIN))
    }
}

/// What a queue entry's label says about its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EntryLabel {
    mark: Option<Digest>,
    copy_for: Option<Digest>,
}

impl EntryLabel {
    /// The label of a message marked `lane`.
    pub fn marked(lane: &Lane) -> EntryLabel {
        EntryLabel { mark: (!lane.is_normal()).then(|| Digest::of(lane.as_str())), copy_for: None }
    }

    /// The label of this message's copy for `group`.
    pub fn copied_for(self, group: &GroupName) -> EntryLabel {
        EntryLabel { copy_for: Some(Digest::of(group.as_str())), ..self }
    }

    pub fn is_copy(self) -> bool {
        self.copy_for.is_some()
    }

    pub(super) fn has_mark_of(self, other: EntryLabel) -> bool {
        self.mark == other.mark
    }
}

impl From<Label> for EntryLabel {
    fn from(Label([mark, copy_for]): Label) -> EntryLabel {
        let digest = |word| NonZeroU64::new(word).map(Digest);
        EntryLabel { mark: digest(mark), copy_for: digest(copy_for) }
    }
}

impl From<EntryLabel> for Label {
    fn from(label: EntryLabel) -> Label {
        let word = |digest: Option<Digest>| digest.map_or(0, |Digest(word)| word.get());
        Label([word(label.mark), word(label.copy_for)])
    }
}

/// Why a lane is or is not served a message, before its subscription's filter is applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum FilterDecision {
    /// Served to normal: the message has no mark.
    Unmarked,
    /// Served to normal: the message is marked, but no range of that lane covers it.
    Uncovered,
    /// Served to normal: a merge copied the message for this group.
    OwnCopy,
    /// Served to a lane: the message has its mark and lies in its range.
    InOwnRange,
    /// Skipped: the message is for some other lane of this group.
    OtherLanes,
    /// Skipped: the message is a copy for another group or lane.
    OthersCopy,
}

impl FilterDecision {
    pub fn is_served(self) -> bool {
        !matches!(self, FilterDecision::OtherLanes | FilterDecision::OthersCopy)
    }
}

/// The messages with one mark among some offsets.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct MarkRange {
    mark: EntryLabel,
    offsets: Range<QueueOffset>,
}

impl MarkRange {
    pub fn new(lane: &Lane, offsets: Range<QueueOffset>) -> MarkRange {
        MarkRange { mark: EntryLabel::marked(lane), offsets }
    }

    fn covers(&self, label: EntryLabel, offset: QueueOffset) -> bool {
        label == self.mark && self.offsets.contains(&offset)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Scope {
    /// Everything but the messages that other lanes' ranges cover, plus one group's copies.
    Normal {
        copies_for: Option<Digest>,
        withheld: Vec<MarkRange>,
    },
    Lane(MarkRange),
}

/// Decides which messages of one queue one lane is served. It keeps the ranges that the group had
/// when it was made.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LaneFilter {
    scope: Scope,
    filter: Filter,
}

impl LaneFilter {
    pub(super) fn normal(
        copies_for: Option<&GroupName>,
        withheld: Vec<MarkRange>,
        filter: Filter,
    ) -> Self {
        let copies_for = copies_for.map(|group| Digest::of(group.as_str()));
        LaneFilter { scope: Scope::Normal { copies_for, withheld }, filter }
    }

    pub(super) fn lane(range: MarkRange, filter: Filter) -> Self {
        LaneFilter { scope: Scope::Lane(range), filter }
    }

    pub(super) fn decide(&self, entry: &Entry) -> FilterDecision {
        let label = EntryLabel::from(entry.label);
        match &self.scope {
            Scope::Normal { copies_for, .. } if label.is_copy() => {
                if label.copy_for == *copies_for {
                    FilterDecision::OwnCopy
                } else {
                    FilterDecision::OthersCopy
                }
            }
            Scope::Normal { .. } if label.mark.is_none() => FilterDecision::Unmarked,
            Scope::Normal { withheld, .. } => {
                let covered = withheld.iter().any(|range| range.covers(label, entry.offset));
                if covered { FilterDecision::OtherLanes } else { FilterDecision::Uncovered }
            }
            Scope::Lane(_) if label.is_copy() => FilterDecision::OthersCopy,
            Scope::Lane(range) if range.covers(label, entry.offset) => FilterDecision::InOwnRange,
            Scope::Lane(_) => FilterDecision::OtherLanes,
        }
    }

    /// Whether the subscription's filter passes every message.
    pub(super) fn takes_all(&self) -> bool {
        self.filter == Filter::default()
    }

    /// How far into `offsets` one request may scan.
    pub(super) fn scan_end(&self, offsets: Range<QueueOffset>) -> QueueOffset {
        let limit = if self.filter.needs_properties() { SQL_SCAN_LIMIT } else { SCAN_LIMIT };
        offsets.end.min(QueueOffset(offsets.start.0 + limit))
    }

    /// Whether the message could be served, as far as its index entry tells.
    pub fn may_want(&self, entry: &Entry) -> bool {
        self.decide(entry).is_served() && self.filter.admits_tag_hash(entry.tag_hash)
    }

    /// Whether a message that has just arrived with `properties` would be served.
    pub fn wants_arrival(&self, entry: &Entry, properties: &str) -> bool {
        self.may_want(entry) && (!self.filter.needs_properties() || self.filter.matches(properties))
    }

    /// Whether a stored message would be served.
    pub(super) fn wants(&self, entry: &Entry, log: &dyn Log) -> bool {
        self.may_want(entry)
            && (!self.filter.needs_properties() || log.matches(entry, &self.filter))
    }

    /// The messages among `offsets` that would be served.
    pub(super) fn served<'a>(
        self,
        log: &'a dyn Log,
        queue: &QueueKey,
        offsets: Range<QueueOffset>,
    ) -> impl Iterator<Item = Entry> + use<'a> {
        log.entries(queue, offsets).filter(move |entry| self.wants(entry, log))
    }
}
