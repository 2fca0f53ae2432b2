//! How far behind each lane is, in the figures that monitoring and Apache's tools want.

use crate::filter::Filter;
use crate::group::lane_filter::OPEN_END;
use crate::group::view::View;
use crate::model::{Lane, LogPosition, QueueKey, QueueOffset, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Lag {
    pub lane: Lane,
    pub topic: TopicName,
    /// How many messages the lane has not consumed.
    pub lag: u64,
    /// How many of those the lane has been served.
    pub in_flight: u64,
    pub oldest: Option<LogPosition>,
}

pub(in crate::group) fn lags(view: View<'_>, before: LogPosition) -> Vec<Lag> {
    let mut lags = Vec::new();
    if !view.is_broadcasting() {
        for lane in view.all_lanes() {
            lags.extend(
                view.topics_of(lane).into_iter().map(|topic| lag_on(view, lane, topic, before)),
            );
        }
    }
    lags
}

pub(in crate::group) fn lag_on(
    view: View<'_>,
    lane: &Lane,
    topic: &TopicName,
    before: LogPosition,
) -> Lag {
    let mut lag =
        Lag { lane: lane.clone(), topic: topic.clone(), lag: 0, in_flight: 0, oldest: None };
    for queue in view.cx.queues(topic) {
        let reached = view.routing.offsets.reached(lane, &queue);
        let unconsumed = view.unconsumed(lane, &queue, OPEN_END);
        for entry in unconsumed.take_while(|entry| entry.position < before) {
            lag.lag += 1;
            lag.in_flight += u64::from(Some(entry.offset) < reached);
            lag.oldest = Some(lag.oldest.unwrap_or(entry.position).min(entry.position));
        }
    }
    lag
}

pub(in crate::group) fn has_backlog(view: View<'_>, topic: &TopicName) -> bool {
    view.routing.offsets.on_topic(topic).any(|(queue, row)| {
        row.lanes().any(|lane| view.unconsumed(lane, queue, OPEN_END).next().is_some())
    })
}

pub(in crate::group) fn offset_for_tools(view: View<'_>, queue: &QueueKey) -> Option<QueueOffset> {
    let View { routing, cx, .. } = view;
    let row = routing.offsets.get(queue)?;
    if !row.has_ranges() {
        return row.normal.committed;
    }
    let mut first = cx.log.bounds(queue).end;
    for lane in row.open.keys().chain([&Lane::NORMAL]) {
        let from = routing.offsets.uncommitted(lane, queue, cx.log).start;
        if let Some(filter) = routing.lane_filter(lane, queue, from, Filter::default(), cx) {
            first = routing.offsets.scans().first_served(lane, queue, &filter, from..first, cx.log);
        }
    }
    Some(first)
}
