//! Which lane of a group one message went to, and why.

use std::fmt;

use graymq_commitlog::Entry;
use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::group::lane_filter::{FilterDecision, OPEN_END};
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
}

pub(in crate::group) fn explain(
    view: View<'_>,
    queue: &QueueKey,
    entry: &Entry,
    mark: &Lane,
    copy: Option<&Entry>,
) -> DeliveryReport {
    let reason = reason(view, queue, entry, mark, copy);
    let lane = match reason {
        Reason::OthersCopy => {
            return DeliveryReport {
                lane: None,
                reason,
                filter: None,
                passes_filter: None,
                committed: false,
            };
        }
        Reason::InRange { .. } | Reason::Broadcast => mark.clone(),
        Reason::Unmarked | Reason::NoClaim | Reason::Copied { .. } | Reason::IsCopy => Lane::NORMAL,
    };
    let lane_has_ended = matches!(reason, Reason::InRange { end: Some(_), .. });
    let offset = match reason {
        Reason::Copied { copy_offset } => copy_offset,
        _ => entry.offset,
    };
    let cursor = view.routing.offsets.cursor(&lane, queue);
    let subscribes = !lane_has_ended && view.topics_of(&lane).contains(&queue.topic);
    let filter = subscribes.then(|| view.routing.filter_of(view.members, &lane, &queue.topic));
    DeliveryReport {
        passes_filter: filter.as_ref().map(|filter| view.cx.log.matches(entry, filter)),
        filter: filter.map(|filter| filter.to_string()),
        committed: lane_has_ended || cursor.is_some_and(|cursor| cursor.has_finished(offset)),
        lane: Some(lane),
        reason,
    }
}

fn reason(
    view: View<'_>,
    queue: &QueueKey,
    entry: &Entry,
    mark: &Lane,
    copy: Option<&Entry>,
) -> Reason {
    let View { routing, cx, .. } = view;
    let normal = routing.lane_filter(&Lane::NORMAL, queue, entry.offset, Filter::default(), cx);
    match normal.map(|normal| normal.decide(entry)) {
        Some(FilterDecision::Unmarked) => return Reason::Unmarked,
        Some(FilterDecision::Uncovered) => return Reason::NoClaim,
        Some(FilterDecision::OwnCopy) => return Reason::IsCopy,
        Some(FilterDecision::OthersCopy) => return Reason::OthersCopy,
        _ => {}
    }
    if let Some(copy) = copy {
        return Reason::Copied { copy_offset: copy.offset };
    }
    let range = routing.offsets.get(queue).and_then(|row| {
        row.ranges().find(|(lane, offsets)| *lane == mark && offsets.contains(&entry.offset))
    });
    match range {
        Some((_, offsets)) if !view.is_broadcasting() => {
            let end = (offsets.end != OPEN_END).then_some(offsets.end);
            Reason::InRange { start: offsets.start, end }
        }
        _ => Reason::Broadcast,
    }
}
