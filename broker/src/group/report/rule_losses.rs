//! The messages that a topic's rule takes from normal and gives to a lane whose filter skips them.
//!
//! A sender that marks a message means it for that lane alone. A rule marks real traffic, so such a
//! message is lost. A release has no such losses.

use graymq_commitlog::Entry;

use crate::filter::Filter;
use crate::gray::{Mark, MarkSource};
use crate::group::context::Content;
use crate::group::lane_filter::EntryLabel;
use crate::group::view::View;
use crate::model::{Lane, QueueOffset, TopicName};

/// How many of a queue's newest messages are searched.
const SEARCHED_PER_QUEUE: u64 = 100_000;

/// The lane's filter and normal's, if the first may skip what the second takes.
fn differing_filters(view: View<'_>, lane: &Lane, topic: &TopicName) -> Option<(Filter, Filter)> {
    let View { routing, members, .. } = view;
    let normal = routing.claims.filter(&Lane::NORMAL, topic)?;
    let own = routing.filter_of(members, lane, topic);
    (!own.takes_all() && own != *normal).then(|| (own, normal.clone()))
}

/// Whether a new message could be lost. This does not scan.
pub(super) fn are_possible(view: View<'_>, lane: &Lane, topic: &TopicName) -> bool {
    view.cx.policy.rules().contains_key(topic) && differing_filters(view, lane, topic).is_some()
}

/// The lost messages in the lane's open ranges on `topic`.
pub(super) fn find<'a>(
    view: View<'a>,
    lane: &'a Lane,
    topic: &TopicName,
) -> impl Iterator<Item = Entry> + use<'a> {
    let log = view.cx.log;
    let mark = EntryLabel::marked(lane);
    let filters = differing_filters(view, lane, topic);
    view.routing
        .offsets
        .on_topic(topic)
        .filter_map(move |(queue, row)| {
            let (range, (own, normal)) = (row.open.get(lane)?, filters.clone()?);
            let release_began = range.sharing.as_ref().and_then(|sharing| sharing.first_step());
            let end = release_began.unwrap_or(log.bounds(queue).end);
            let start = range.start.max(QueueOffset(end.0.saturating_sub(SEARCHED_PER_QUEUE)));
            let mut is_lost = move |Content { properties, .. }: Content<'_>| {
                !own.matches(properties)
                    && normal.matches(properties)
                    && Mark::read(properties).is_some_and(|mark| mark.source == MarkSource::Rule)
            };
            let marked = log.entries(queue, start..end).filter(move |it| mark == it.label.into());
            Some(marked.filter(move |entry| log.test(entry, &mut is_lost)))
        })
        .flatten()
}
