//! How far groups have got.

use std::collections::{BTreeMap, BTreeSet};

use graymq_remoting::messages::{
    AllOffsets, BrokerConsumeStats, BrokerConsumeStatsRequest, ConsumeStats, ConsumeStatsRequest,
    GroupTopicRequest, QueueProgress, TimeSpan, TimeSpans,
};
use graymq_remoting::{Command, Reply};
use serde_json::json;

use super::replies::{
    WithKeys, data_version, message_queue, own_address, store_time, store_time_before,
};
use crate::admin::offsets;
use crate::admin::offsets::{Progress, TopicChoice};
use crate::admin::traffic::{Source, throughput};
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::model::{NameError, TopicName};
use crate::stats::Window;

pub(super) fn consume_stats(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ConsumeStatsRequest { consumer_group, topic, topic_list } = request.header()?;
    let listed = topic_names(topic_list)?;
    let choice = if listed.is_empty() {
        TopicChoice { topics: topic_names(topic)?, subscribed_only: true }
    } else {
        TopicChoice { topics: listed, subscribed_only: false }
    };
    let progress = offsets::progress(cx.broker, consumer_group, &choice)?;
    answer.send(Reply::success().json(stats_of(cx, consumer_group, &progress)))
}

pub(super) fn broker_consume_stats(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let BrokerConsumeStatsRequest { is_order } = request.header()?;
    let is_wanted = |topic: &TopicName| {
        !is_order || cx.broker.topics.get(topic.as_str()).is_some_and(|topic| topic.config.ordered)
    };
    let mut all = BrokerConsumeStats {
        broker_addr: own_address(cx).to_string(),
        ..BrokerConsumeStats::default()
    };
    for handle in cx.broker.groups.listed() {
        let group = &handle.name;
        let progress = offsets::progress(
            cx.broker,
            group.as_str(),
            &TopicChoice { topics: Vec::new(), subscribed_only: true },
        )?;
        let topics = by_topic(&progress).filter(|queues| is_wanted(&queues[0].queue.topic));
        let stats: Vec<_> = topics.map(|queues| stats_of(cx, group.as_str(), queues)).collect();
        for queue in stats.iter().flat_map(|stats| stats.offset_table.values()) {
            all.total_diff =
                all.total_diff.saturating_add(queue.broker_offset - queue.consumer_offset);
            all.total_inflight_diff += queue.pull_offset - queue.consumer_offset;
        }
        all.consume_stats_list.push(BTreeMap::from([(group.to_string(), stats)]));
    }
    answer.send(Reply::success().json(all))
}

fn stats_of(cx: &RequestContext<'_>, group: &str, progress: &[Progress]) -> ConsumeStats {
    let mut stats = ConsumeStats::default();
    for Progress { queue, offset, pulled, end } in progress {
        let offset = offset.unwrap_or_default();
        let entry = QueueProgress {
            broker_offset: end.0.cast_signed(),
            consumer_offset: offset.0.cast_signed(),
            last_timestamp: store_time_before(cx, queue, offset).unwrap_or(0),
            pull_offset: pulled.0.cast_signed(),
        };
        stats.offset_table.insert(message_queue(cx, queue), entry);
    }
    for queues in by_topic(progress) {
        let meter = Source::DeliveredTo { group, topic: queues[0].queue.topic.as_str() };
        stats.consume_tps += throughput(cx.broker, meter, Window::Minute).messages_per_second();
    }
    stats
}

pub(super) fn time_spans(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let GroupTopicRequest { group, topic } = request.header()?;
    cx.broker.topics.require(topic)?;
    let now = cx.broker.clock.wall().0;
    let span = |Progress { queue, offset, end, .. }: &Progress| {
        let start = cx.broker.topics.bounds(topic, queue.id).start;
        let first = store_time(cx, queue, start);
        let next = offset.unwrap_or_default().max(start);
        TimeSpan {
            consume_time_stamp: store_time_before(cx, queue, next).or(first).unwrap_or(-1),
            delay_time: store_time(cx, queue, next).map_or(0, |stored| now - stored),
            max_time_stamp: store_time_before(cx, queue, *end).unwrap_or(-1),
            message_queue: message_queue(cx, queue),
            min_time_stamp: first.unwrap_or(-1),
        }
    };
    let progress = offsets::progress(
        cx.broker,
        group,
        &TopicChoice { topics: vec![topic.parse()?], subscribed_only: false },
    )?;
    let consume_time_span_set = progress.iter().map(span).collect();
    answer.send(Reply::success().json(TimeSpans { consume_time_span_set }))
}

pub(super) fn all_offsets(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let mut all = AllOffsets::default();
    let mut topics_by_group = BTreeMap::<_, BTreeSet<_>>::new();
    for handle in cx.broker.groups.listed() {
        let group = &handle.name;
        for Progress { queue, offset, .. } in
            offsets::progress(cx.broker, group.as_str(), &TopicChoice::default())?
        {
            topics_by_group.entry(group.to_string()).or_default().insert(queue.topic.to_string());
            let offsets = all.offset_table.entry(format!("{}@{group}", queue.topic)).or_default();
            offsets.extend(offset.map(|offset| (queue.id.cast_signed(), offset.0.cast_signed())));
        }
    }
    let keys = json!({
        "dataVersion": data_version(cx),
        "groupTopicMap": topics_by_group,
        "pullOffsetTable": {},
    });
    answer.send(Reply::success().json(WithKeys { body: all, keys }))
}

fn by_topic(progress: &[Progress]) -> impl Iterator<Item = &[Progress]> {
    progress.chunk_by(|a, b| a.queue.topic == b.queue.topic)
}

/// The names in a field that joins them by `;`, and that tools leave blank when they mean all.
pub(super) fn topic_names(field: Option<&str>) -> Result<Vec<TopicName>, NameError> {
    field
        .unwrap_or_default()
        .split(';')
        .map(str::trim)
        .filter(|name| !name.is_empty())
        .map(str::parse)
        .collect()
}
