//! Which lane of a group one message went to, and why.

use std::fmt;

use graymq_commitlog::Entry;
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::group::lane_filter::{FilterDecision, LaneFilter, OPEN_END};
use crate::group::release::Choice;
use crate::group::view::View;
use crate::model::{Lane, QueueKey, QueueOffset};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Reason {
    Unmarked,
    /// It is marked, but its lane had no range on the queue at its offset.
    NoClaim,
    /// It lies in a range of its lane, which is still open unless it has an end.
    InRange {
        start: QueueOffset,
        end: Option<QueueOffset>,
    },
    /// Its lane ended without committing it, so normal was given a copy.
    Copied {
        copy_offset: QueueOffset,
    },
    /// It is itself a copy that a merge made for this group.
    IsCopy,
    /// It is a copy that a merge made for some other group.
    OthersCopy,
    /// The group broadcasts, and the lane has, or lately had, a member.
    Broadcast,
    /// The group had a release when it was stored.
    Release {
        cause: Choice,
    },
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Reason::Unmarked => write!(f, "it has no mark"),
            Reason::NoClaim => {
                write!(f, "its lane did not claim the topic in this group when normal came to it")
            }
            Reason::InRange { start, end: None } => {
                write!(f, "its lane has claimed this queue since offset {start}")
            }
            Reason::InRange { start, end: Some(end) } => {
                write!(f, "its lane claimed this queue from offset {start} up to {end}")
            }
            Reason::Copied { copy_offset } => write!(
                f,
                "its lane ended without consuming it, so normal has a copy at offset {copy_offset}"
            ),
            Reason::IsCopy => {
                write!(f, "it is the copy of a message that an ended lane left unread")
            }
            Reason::OthersCopy => write!(f, "it is a copy that only another group sees"),
            Reason::Broadcast => write!(f, "the group broadcasts, and its lane is present"),
            Reason::Release { cause } => cause.fmt(f),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeliveryReport {
    /// Absent if no lane of the group is served the message.
    pub lane: Option<Lane>,
    pub reason: Reason,
    /// The lane's filter, and whether the message passes it; absent if the lane has ended or does
    /// not subscribe to the topic.
    pub filter: Option<String>,
    pub passes_filter: Option<bool>,
    /// Whether the lane's offset has passed the message.
    pub committed: bool,
    /// The lane's filter skips it, and normal's would have taken it.
    #[serde(default)]
    pub normal_would_take: bool,
}

pub(in crate::group) fn explain(
    view: View<'_>,
    queue: &QueueKey,
    entry: &Entry,
    mark: &Lane,
    copy: Option<&Entry>,
) -> DeliveryReport {
    let View { routing, members, cx, .. } = view;
    let Placement { lane, reason, lane_has_ended } = place(view, queue, entry, mark, copy);
    let offset = match reason {
        Reason::Copied { copy_offset } => copy_offset,
        _ => entry.offset,
    };
    let cursor = lane.as_ref().and_then(|lane| routing.offsets.cursor(lane, queue));
    let topic = &queue.topic;
    let reader =
        lane.as_ref().filter(|lane| !lane_has_ended && view.topics_of(lane).contains(topic));
    let filter = reader.map(|lane| routing.filter_of(members, lane, topic));
    let passes_filter = filter.as_ref().map(|filter| cx.log.matches(entry, filter));
    let normal_filter = routing.claims.filter(&Lane::NORMAL, topic);
    let mut unread = routing.offsets.get(queue).into_iter().flat_map(|row| row.unread_ranges());
    let is_unread =
        unread.any(|(_, range)| LaneFilter::lane(range, Filter::default()).wants(entry, cx.log));
    DeliveryReport {
        normal_would_take: passes_filter == Some(false)
            && normal_filter.is_some_and(|filter| cx.log.matches(entry, filter)),
        passes_filter,
        filter: filter.map(|filter| filter.to_string()),
        committed: lane_has_ended
            || (!is_unread && cursor.is_some_and(|it| it.has_finished(offset))),
        lane,
        reason,
    }
}

struct Placement {
    lane: Option<Lane>,
    reason: Reason,
    lane_has_ended: bool,
}

fn place(
    view: View<'_>,
    queue: &QueueKey,
    entry: &Entry,
    mark: &Lane,
    copy: Option<&Entry>,
) -> Placement {
    let View { routing, cx, .. } = view;
    let to = |lane: Option<&Lane>, reason| Placement {
        lane: lane.cloned(),
        reason,
        lane_has_ended: false,
    };
    let normal = routing.lane_filter(&Lane::NORMAL, queue, entry.offset, Filter::default(), cx);
    match normal.and_then(|normal| normal.decide(entry, None)) {
        Some(FilterDecision::OwnCopy) => return to(Some(&Lane::NORMAL), Reason::IsCopy),
        Some(FilterDecision::OthersCopy) => return to(None, Reason::OthersCopy),
        Some(FilterDecision::OtherLanes) if view.is_broadcasting() => {
            return to(Some(mark), Reason::Broadcast);
        }
        _ => {}
    }
    match (routing.range_with(queue, entry, cx).filter(|_| !view.is_broadcasting()), copy) {
        (Some(_), Some(copy)) => {
            to(Some(&Lane::NORMAL), Reason::Copied { copy_offset: copy.offset })
        }
        (Some((lane, range)), None) => {
            let end = (range.offsets.end != OPEN_END).then_some(range.offsets.end);
            let reason = match range.choice(entry, cx.log) {
                Some(cause) => Reason::Release { cause },
                None => Reason::InRange { start: range.offsets.start, end },
            };
            Placement { lane_has_ended: end.is_some(), ..to(Some(lane), reason) }
        }
        (None, _) => {
            let rows = routing.offsets.get(queue).into_iter();
            let mut ranges = rows.flat_map(|row| row.ranges_from(entry.offset));
            let reason = match ranges.find_map(|(_, range)| range.choice(entry, cx.log)) {
                Some(cause) => Reason::Release { cause },
                None if mark.is_normal() => Reason::Unmarked,
                None => Reason::NoClaim,
            };
            to(Some(&Lane::NORMAL), reason)
        }
    }
}
