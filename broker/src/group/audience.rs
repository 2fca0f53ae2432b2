//! Which messages of a queue a lane is served, and why.
//!
//! This is the only place that answers that question. Pulls, held pulls, merges, backlog counts
//! and `explain` all ask an [`LaneFilter`], which needs only the queue's index.

use std::num::NonZeroU64;
use std::ops::Range;

use graymq_commitlog::{Entry, Label};

use super::{Log, LogError};
use crate::filter::Filter;
use crate::gray::stable_hash;
use crate::model::{GroupName, Lane, QueueKey, QueueOffset};

/// The end of a range that is still open.
pub(super) const OPEN_END: QueueOffset = QueueOffset(u64::MAX);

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
    /// The stamp of a message marked `lane`.
    pub fn marked(lane: &Lane) -> EntryLabel {
        EntryLabel { mark: (!lane.is_normal()).then(|| Digest::of(lane.as_str())), copy_for: None }
    }

    /// The stamp of this message's copy for `group`.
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
    fn from(Label(words): Label) -> EntryLabel {
        let [mark, copy_for] = words.map(|word| NonZeroU64::new(word).map(Digest));
        EntryLabel { mark, copy_for }
    }
}

impl From<EntryLabel> for Label {
    fn from(stamp: EntryLabel) -> Label {
        Label(
            [stamp.mark, stamp.copy_for].map(|digest| digest.map_or(0, |Digest(word)| word.get())),
        )
    }
}

/// Why an audience is or is not served a message, before its filter has a say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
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
    /// Skipped: the message is a copy for somebody else.
    OthersCopy,
}

impl Verdict {
    pub fn is_served(self) -> bool {
        !matches!(self, Verdict::OtherLanes | Verdict::OthersCopy)
    }
}

/// The messages with one mark among some offsets.
#[derive(Clone, Debug)]
pub(super) struct Share {
    mark: EntryLabel,
    offsets: Range<QueueOffset>,
}

impl Share {
    pub fn new(lane: &Lane, offsets: Range<QueueOffset>) -> Share {
        Share { mark: EntryLabel::marked(lane), offsets }
    }

    fn covers(&self, stamp: EntryLabel, offset: QueueOffset) -> bool {
        stamp == self.mark && self.offsets.contains(&offset)
    }
}

#[derive(Clone, Debug)]
enum Scope {
    /// Everything but the lanes' shares, plus one group's copies.
    Normal {
        copies_for: Option<Digest>,
        withheld: Vec<Share>,
    },
    Lane(Share),
}

/// One lane of one group on one queue, as it stood when this value was made.
#[derive(Clone, Debug)]
pub(crate) struct LaneFilter {
    scope: Scope,
    filter: Filter,
}

impl LaneFilter {
    pub(super) fn normal(
        copies_for: Option<&GroupName>,
        withheld: Vec<Share>,
        filter: Filter,
    ) -> Self {
        let copies_for = copies_for.map(|group| Digest::of(group.as_str()));
        LaneFilter { scope: Scope::Normal { copies_for, withheld }, filter }
    }

    pub(super) fn lane(share: Share, filter: Filter) -> Self {
        LaneFilter { scope: Scope::Lane(share), filter }
    }

    pub(super) fn verdict(&self, entry: &Entry) -> Verdict {
        let stamp = EntryLabel::from(entry.label);
        match &self.scope {
            Scope::Normal { copies_for, .. } if stamp.is_copy() => {
                if stamp.copy_for == *copies_for { Verdict::OwnCopy } else { Verdict::OthersCopy }
            }
            Scope::Normal { .. } if stamp.mark.is_none() => Verdict::Unmarked,
            Scope::Normal { withheld, .. } => {
                let covered = withheld.iter().any(|share| share.covers(stamp, entry.offset));
                if covered { Verdict::OtherLanes } else { Verdict::Uncovered }
            }
            Scope::Lane(_) if stamp.is_copy() => Verdict::OthersCopy,
            Scope::Lane(share) if share.covers(stamp, entry.offset) => Verdict::InOwnRange,
            Scope::Lane(_) => Verdict::OtherLanes,
        }
    }

    pub(super) fn filter(&self) -> &Filter {
        &self.filter
    }

    /// Whether the message could be served, as far as its index entry tells.
    pub fn may_want(&self, entry: &Entry) -> bool {
        self.verdict(entry).is_served() && self.filter.admits_tag_hash(entry.tag_hash)
    }

    /// Whether a message that has just arrived with `properties` would be served.
    pub fn wants_arrival(&self, entry: &Entry, properties: &str) -> bool {
        self.may_want(entry) && (!self.filter.needs_properties() || self.filter.matches(properties))
    }

    /// Whether a stored message would be served.
    pub(super) fn wants(&self, entry: &Entry, log: &dyn Log) -> Result<bool, LogError> {
        Ok(self.may_want(entry)
            && (!self.filter.needs_properties() || log.matches(entry, &self.filter)?))
    }

    /// The messages among `offsets` that would be served.
    pub(super) fn served<'a>(
        self,
        log: &'a dyn Log,
        queue: &QueueKey,
        offsets: Range<QueueOffset>,
    ) -> impl Iterator<Item = Result<Entry, LogError>> + use<'a> {
        log.entries(queue, offsets).filter_map(move |entry| {
            entry.and_then(|entry| Ok(self.wants(&entry, log)?.then_some(entry))).transpose()
        })
    }
}
