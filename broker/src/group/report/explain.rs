//! Which lane of a group one message went to, and why.

use std::fmt;

use graymq_commitlog::Entry;
use serde::{Deserialize, Serialize};

use crate::group::audience::{OPEN_END, Verdict};
use crate::group::{Context, Group, LogError};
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
pub(crate) struct Delivery {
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

impl Group {
    /// Explains the message of `entry`, marked `mark`. `copy` is its copy for this group, if any.
    pub fn explain(
        &self,
        queue: &QueueKey,
        entry: &Entry,
        mark: &Lane,
        copy: Option<&Entry>,
        cx: &Context<'_>,
    ) -> Result<Delivery, LogError> {
        let normal = self.audience(&Lane::NORMAL, queue, entry.offset, Default::default(), cx);
        let track = self.ledger.track(queue);
        let range = track.and_then(|track| {
            track.ranges().find(|(lane, offsets)| *lane == mark && offsets.contains(&entry.offset))
        });
        let (lane, reason) = match (normal.map(|normal| normal.verdict(entry)), copy, range) {
            (Some(Verdict::Unmarked), ..) => (Lane::NORMAL, Reason::Unmarked),
            (Some(Verdict::Uncovered), ..) => (Lane::NORMAL, Reason::NoClaim),
            (Some(Verdict::OwnCopy), ..) => (Lane::NORMAL, Reason::IsCopy),
            (Some(Verdict::OthersCopy), ..) => {
                return Ok(Delivery {
                    lane: None,
                    reason: Reason::OthersCopy,
                    filter: None,
                    passes_filter: None,
                    committed: false,
                });
            }
            (_, Some(copy), _) => (Lane::NORMAL, Reason::Copied { copy_offset: copy.offset }),
            (_, None, Some((_, offsets))) if !self.ledger.broadcasting => (
                mark.clone(),
                Reason::InRange {
                    start: offsets.start,
                    end: (offsets.end != OPEN_END).then_some(offsets.end),
                },
            ),
            (_, None, _) => (mark.clone(), Reason::Broadcast),
        };
        let lane_has_ended = matches!(reason, Reason::InRange { end: Some(_), .. });
        let offset =
            if let Reason::Copied { copy_offset } = reason { copy_offset } else { entry.offset };
        let committed = track
            .and_then(|track| track.cursor(&lane))
            .is_some_and(|cursor| cursor.has_finished(offset));
        let subscribes = !lane_has_ended && self.topics_of(&lane).contains(&queue.topic);
        let filter = subscribes.then(|| self.filter_of(&lane, &queue.topic));
        Ok(Delivery {
            passes_filter: filter
                .as_ref()
                .map(|filter| cx.log.matches(entry, filter))
                .transpose()?,
            filter: filter.map(|filter| filter.to_string()),
            committed: committed || lane_has_ended,
            lane: Some(lane),
            reason,
        })
    }
}
