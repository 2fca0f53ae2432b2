//! `/metrics`: the broker's figures under Apache's names, with a `lane` label where lanes differ.

mod gateway;
mod metrics_text;
mod name_server;
mod releases;
mod upstream;

use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use tokio::sync::Mutex;

use self::metrics_text::{Labels, Metric, MetricsText};
use crate::admin::traffic::{self, Total, Traffic};
use crate::admin::{AdminTarget, groups, members};
use crate::core::Broker;
use crate::group::{ClientLibrary, ConsumeType, Group, Lag, Protocol};
use crate::groups::{GroupHandle, Groups};
use crate::model::{GroupName, Lane, TopicName};
use crate::sys::blocking;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Stands for the topics or lanes that are not counted apart. No name has brackets.
const OTHERS: &str = "(others)";

const MESSAGES_IN: Metric = Metric::counter("rocketmq_messages_in", "Messages stored");
const BYTES_IN: Metric = Metric::counter("rocketmq_throughput_in", "Bytes stored");
const MESSAGES_OUT: Metric = Metric::counter("rocketmq_messages_out", "Messages delivered");
const BYTES_OUT: Metric = Metric::counter("rocketmq_throughput_out", "Bytes delivered");
const DEAD_LETTERS: Metric =
    Metric::counter("rocketmq_send_to_dlq_messages", "Messages that ran out of retries");
const LAG: Metric = Metric::gauge("rocketmq_consumer_lag_messages", "Unconsumed messages");
const IN_FLIGHT: Metric = Metric::gauge(
    "rocketmq_consumer_inflight_messages",
    "Unconsumed messages that have been delivered",
);
const READY: Metric = Metric::gauge(
    "rocketmq_consumer_ready_messages",
    "Unconsumed messages that have not been delivered",
);
const LAG_AGE: Metric = Metric::gauge(
    "rocketmq_consumer_lag_latency_milliseconds",
    "The age of the oldest unconsumed message",
);
const CONSUMERS: Metric = Metric::gauge("rocketmq_consumer_connections", "Members");
const PRODUCERS: Metric =
    Metric::gauge("rocketmq_producer_connections", "Connections with a producer");
const TOPICS: Metric = Metric::gauge("rocketmq_topic_number", "Topics");
const GROUPS: Metric = Metric::gauge("rocketmq_consumer_group_number", "Consumer groups");
const PERMISSION: Metric =
    Metric::gauge("rocketmq_broker_permission", "The setting brokerPermission");
const HALF_MESSAGES: Metric = Metric::gauge("rocketmq_half_messages", "Undecided transactions");
const TIMING: Metric =
    Metric::gauge("rocketmq_timing_messages", "Messages that wait for a delay or a timer");
const LOG_SIZE: Metric = Metric::gauge("rocketmq_storage_size_bytes", "The size of the commit log");
const UNFLUSHED: Metric =
    Metric::gauge("rocketmq_storage_flush_behind_bytes", "What a power cut could lose");
const LOG_AGE: Metric = Metric::gauge(
    "rocketmq_storage_message_reserve_time_milliseconds",
    "The age of the oldest message kept",
);
const RETENTION_LOSSES: Metric = Metric::counter(
    "graymq_retention_dropped_unconsumed_messages",
    "Messages that retention dropped before a group had consumed them, once for each group",
);
const FAILED: Metric =
    Metric::counter("graymq_failed_messages", "Deliveries that a lane has reported as failed");
const GIVEN_UP: Metric =
    Metric::counter("graymq_dead_letters", "Dead letters, by the lane that failed them last");
const HANDED_OVER: Metric =
    Metric::counter("graymq_handed_over_messages", "Messages of a lane that normal has taken over");

pub(super) fn route(target: AdminTarget) -> MethodRouter {
    // A scrape counts every backlog and needs no token, so scrapes take turns.
    let turn = Arc::new(Mutex::new(()));
    get(async move || {
        let _turn = turn.lock().await;
        let text = releases::scrape(&target).await;
        let text = match &target {
            AdminTarget::Broker(broker) => blocking(|| scrape(text, broker)),
            AdminTarget::Cluster(cluster) => match &cluster.upstream {
                Some(upstream) => upstream::scrape(text, upstream, cluster.health()).await,
                None => name_server::scrape(text, cluster.health(), "nameserver"),
            },
            AdminTarget::Gateway(gateway) => gateway::scrape(text, gateway).await,
        };
        ([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response()
    })
}

fn scrape(mut text: MetricsText, broker: &Broker) -> String {
    let groups = broker.groups.listed();
    let settings = broker.settings.get();
    let is_system = |topic: &str| broker.topics.is_system_topic(topic);
    add_traffic(&mut text, traffic::count(broker), &is_system);
    for handle in &groups {
        add_group(&mut text, &broker.groups, handle, &is_system);
    }
    for identity in broker.sessions.producer_identities() {
        text.add(PRODUCERS, &library_labels(identity.library), 1);
    }
    let log = broker.messages.figures();
    let pending = broker.pending.counts();
    let log_age = log.oldest.map(|oldest| broker.clock.wall().since(oldest)).unwrap_or_default();
    for (metric, value) in [
        (TOPICS, broker.topics.count() as u64),
        (GROUPS, groups.len() as u64),
        (PERMISSION, settings.broker_permission.into()),
        (HALF_MESSAGES, pending.halves as u64),
        (TIMING, pending.delayed as u64),
        (LOG_SIZE, log.positions.end.0 - log.positions.start.0),
        (UNFLUSHED, log.unflushed_bytes),
        (LOG_AGE, log_age.as_millis() as u64),
        (RETENTION_LOSSES, broker.retention.losses.total()),
    ] {
        text.add(metric, &[], value);
    }
    text.into_text(vec![
        ("cluster", settings.broker_cluster_name.clone()),
        ("node_type", "broker".to_owned()),
        ("node_id", settings.broker_name.clone()),
    ])
}

/// Whether a topic is one of the broker's own.
type IsSystem<'a> = &'a dyn Fn(&str) -> bool;

fn add_traffic(
    text: &mut MetricsText,
    Traffic { stored, delivered, .. }: Traffic,
    is_system: IsSystem<'_>,
) {
    for Total { topic, lane, messages, bytes, .. } in stored {
        let labels = stream_labels(is_system, topic.as_ref(), lane.as_ref());
        text.add(MESSAGES_IN, &labels, messages);
        text.add(BYTES_IN, &labels, bytes);
        if let Some(group) = topic.as_ref().and_then(TopicName::dead_letter_suffix) {
            text.add(
                DEAD_LETTERS,
                &[("consumer_group", group.to_owned()), lane_label(lane.as_ref())],
                messages,
            );
        }
    }
    for Total { group, topic, lane, messages, bytes } in delivered {
        let Some(group) = group else { continue };
        let labels = of_group(&group, stream_labels(is_system, topic.as_ref(), lane.as_ref()));
        text.add(MESSAGES_OUT, &labels, messages);
        text.add(BYTES_OUT, &labels, bytes);
    }
}

fn add_group(text: &mut MetricsText, all: &Groups, handle: &GroupHandle, is_system: IsSystem<'_>) {
    let group = &handle.name;
    for (Lag { topic, lane, lag, in_flight, .. }, age) in groups::lags(all, handle) {
        let labels = of_group(group, stream_labels(is_system, Some(&topic), Some(&lane)));
        text.add(LAG, &labels, lag);
        text.add(IN_FLIGHT, &labels, in_flight);
        text.add(READY, &labels, lag - in_flight);
        text.add(LAG_AGE, &labels, age.as_millis() as u64);
    }
    for (lane, outcomes) in handle.peek(Group::outcomes) {
        let labels = of_group(group, vec![lane_label(Some(&lane))]);
        text.add(FAILED, &labels, outcomes.failed);
        text.add(GIVEN_UP, &labels, outcomes.dead_letters);
        text.add(HANDED_OVER, &labels, outcomes.handed_over);
    }
    for (_, member) in members::of_group(all, group.as_str()).members {
        let mode = match member.consumer.consume_type {
            ConsumeType::Push => "push",
            ConsumeType::Pull => "pull",
            ConsumeType::Pop => "pop",
        };
        let mut labels = vec![lane_label(Some(&member.lane))];
        labels.extend(library_labels(member.consumer.client_library));
        labels.push(("consume_mode", mode.to_owned()));
        text.add(CONSUMERS, &of_group(group, labels), 1);
    }
}

/// Only a gRPC client has a label for its protocol, so the series of remoting clients keep their names.
fn library_labels(library: ClientLibrary) -> Labels {
    let mut labels = vec![("language", library.language.to_lowercase())];
    if library.protocol == Protocol::Grpc {
        labels.push(("protocol_type", "grpc".to_owned()));
    }
    labels
}

fn of_group(group: &GroupName, labels: Labels) -> Labels {
    [vec![("consumer_group", group.to_string())], labels].concat()
}

fn stream_labels(
    is_system: IsSystem<'_>,
    topic: Option<&TopicName>,
    lane: Option<&Lane>,
) -> Labels {
    let name = topic.map_or(OTHERS, TopicName::as_str);
    vec![
        ("topic", name.to_owned()),
        lane_label(lane),
        ("is_retry", topic.is_some_and(TopicName::is_retry).to_string()),
        ("is_system", is_system(name).to_string()),
    ]
}

fn lane_label(lane: Option<&Lane>) -> (&'static str, String) {
    ("lane", lane.map_or(OTHERS, Lane::as_str).to_owned())
}
