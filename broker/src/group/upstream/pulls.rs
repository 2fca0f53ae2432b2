//! A pull through a gateway: what it may fetch, and which of the fetched messages it is served.

use graymq_commitlog::Entry;

use super::Relay;
use super::readers::Position;
use crate::filter::Filter;
use crate::group::context::Content;
use crate::group::lane_filter::LaneRange;
use crate::group::orderly::{self, Access};
use crate::group::pull::{Pass, Pull};
use crate::group::release::Outcomes;
use crate::model::{Lane, QueueOffset, SessionId};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Admitted {
    Fetch(Fetch),
    /// Nothing can be served until the group changes.
    Wait {
        lane: Lane,
    },
    /// The client must pull again, from this offset.
    GoTo(QueueOffset),
    /// An operator has reset the offset.
    Moved(QueueOffset),
}

/// The pull to make on the upstream broker.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Fetch {
    pub lane: Lane,
    /// The upstream broker applies it.
    pub filter: Filter,
    /// Whether that pull carries the client's commit.
    pub passes_commit: bool,
    /// Whether the answer depends on stored ranges.
    pub has_ranges: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Served {
    /// For each fetched message, whether the client gets it. Absent if it gets all.
    pub chosen: Option<Vec<bool>>,
}

pub(super) fn admit(
    relay: &mut Relay<'_>,
    session: SessionId,
    Pull { queue, offset, .. }: &Pull,
    pass: Pass,
    fetch: Fetch,
) -> Admitted {
    let Relay { routing, members, state, cx, .. } = relay;
    if orderly::check(routing, members, &fetch.lane, queue, cx) != Access::Granted {
        return Admitted::Wait { lane: fetch.lane };
    }
    let row = routing.offsets.get(queue);
    let redirect = if fetch.lane.is_normal() {
        let committed = row.and_then(|row| row.normal.committed);
        let unread = row.and_then(|row| row.unread_span());
        let position = Position { offset: *offset, pass, committed, unread, now: cx.now.steady };
        state.readers.redirect(session, queue, position)
    } else {
        // Nothing before its range is for the lane.
        row.and_then(|row| row.open.get(&fetch.lane))
            .map(|it| it.start)
            .filter(|start| offset < start)
    };
    redirect.map_or(Admitted::Fetch(fetch), Admitted::GoTo)
}

pub(super) fn select<'m>(
    relay: &mut Relay<'_>,
    session: SessionId,
    Pull { queue, offset, .. }: &Pull,
    lane: &Lane,
    messages: impl Iterator<Item = (Entry, Content<'m>)>,
    next: QueueOffset,
) -> Served {
    let Relay { routing, state, watch, cx, .. } = relay;
    let row = routing.offsets.get(queue);
    let has_choice = routing.header.is_broadcasting()
        || routing.header.release().is_some()
        || row.is_some_and(|row| row.has_ranges());
    let audience =
        has_choice.then(|| routing.lane_filter(lane, queue, *offset, Filter::default(), cx));
    let (mut passed, mut unread) = (QueueOffset(0)..QueueOffset(0), Vec::new());
    if lane.is_normal() {
        passed = state.readers.passed(session, queue);
        unread.extend(row.into_iter().flat_map(|row| row.unread_ranges()));
        state.readers.note_served(session, queue, *offset..next);
    }
    let reached = routing.offsets.reached(lane, queue);
    let mut delivered = 0;
    let chosen = audience.map(|audience| {
        let choose = |(entry, content): (Entry, Content<'_>)| {
            let covers = |(_, range): &&(&Lane, LaneRange)| {
                range.covers(&entry, Some(content)) == Some(true)
            };
            let left_by = unread.iter().find(covers).map(|(lane, _)| lane);
            let is_chosen = (left_by.is_some() || !passed.contains(&entry.offset))
                && audience.as_ref().is_some_and(|it| it.wants_arrival(&entry, content));
            if let Some(lane) = left_by.filter(|_| is_chosen) {
                watch.note(
                    lane,
                    queue,
                    Outcomes { handed_over: 1, ..Outcomes::default() },
                    routing,
                );
            }
            delivered += u64::from(is_chosen && Some(entry.offset) >= reached);
            is_chosen
        };
        messages.map(choose).collect()
    });
    watch.note_delivered(lane, queue, delivered, routing);
    routing.offsets.note_sent(lane, queue, next);
    Served { chosen }
}
