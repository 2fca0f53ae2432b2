//! `/metrics`: the broker's figures under Apache's names, with a `lane` label where lanes differ.

mod name_server;
mod sheet;

use std::sync::Arc;

use axum::http::header;
use axum::response::IntoResponse;
use axum::routing::{MethodRouter, get};
use tokio::sync::Mutex;

use self::sheet::{Labels, Metric, Sheet};
use super::problem::Problem;
use crate::admin::{self, AdminTarget};
use crate::core::{Broker, Tally};
use crate::error::Error;
use crate::group::ConsumeType;
use crate::model::{GroupName, Lane, TopicName};
use crate::sys::blocking;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Stands for the topics or lanes that are not counted apart. No name has brackets.
const OTHERS: &str = "(others)";

const MESSAGES_IN: Metric = Metric::counter("rocketmq_messages_in", "Messages stored");
const BYTES_IN: Metric = Metric::counter("rocketmq_throughput_in", "Bytes stored");
const MESSAGES_OUT: Metric = Metric::counter("rocketmq_messages_out", "Messages served");
const BYTES_OUT: Metric = Metric::counter("rocketmq_throughput_out", "Bytes served");
const DEAD_LETTERS: Metric =
    Metric::counter("rocketmq_send_to_dlq_messages", "Messages that ran out of retries");
const LAG: Metric = Metric::gauge("rocketmq_consumer_lag_messages", "Messages owed");
const IN_FLIGHT: Metric =
    Metric::gauge("rocketmq_consumer_inflight_messages", "Messages owed and served");
const READY: Metric =
    Metric::gauge("rocketmq_consumer_ready_messages", "Messages owed and not yet served");
const LAG_AGE: Metric = Metric::gauge(
    "rocketmq_consumer_lag_latency_milliseconds",
    "The age of the oldest message owed",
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

pub(super) fn route(operator: AdminTarget) -> MethodRouter {
    // A scrape counts every backlog and needs no token, so scrapes take turns.
    let turn = Arc::new(Mutex::new(()));
    get(async move || {
        let _turn = turn.lock().await;
        let text = match &operator {
            AdminTarget::Broker(broker) => {
                blocking(|| scrape(broker)).map_err(admin::Error::from)?
            }
            AdminTarget::Cluster(cluster) => name_server::scrape(cluster.health()),
        };
        Ok::<_, Problem>(([(header::CONTENT_TYPE, CONTENT_TYPE)], text).into_response())
    })
}

fn scrape(broker: &Broker) -> Result<String, Error> {
    let (mut sheet, groups, settings) = (Sheet::default(), broker.group_names(), broker.settings());
    add_topics(&mut sheet, broker);
    groups.iter().try_for_each(|group| add_group(&mut sheet, broker, group))?;
    for identity in broker.producer_identities() {
        sheet.add(PRODUCERS, &[("language", identity.language.to_lowercase())], 1);
    }
    let (log, parked) = (broker.log_figures()?, broker.parked_counts());
    let log_age = log.oldest.map(|oldest| broker.now().wall.since(oldest)).unwrap_or_default();
    for (metric, value) in [
        (TOPICS, broker.topic_configs().len() as u64),
        (GROUPS, groups.len() as u64),
        (PERMISSION, settings.broker_permission.into()),
        (HALF_MESSAGES, parked.halves as u64),
        (TIMING, parked.delayed as u64),
        (LOG_SIZE, log.positions.end.0 - log.positions.start.0),
        (UNFLUSHED, log.unflushed_bytes),
        (LOG_AGE, log_age.as_millis() as u64),
    ] {
        sheet.add(metric, &[], value);
    }
    Ok(sheet.into_text(vec![
        ("cluster", settings.broker_cluster_name.clone()),
        ("node_type", "broker".to_owned()),
        ("node_id", settings.broker_name.clone()),
    ]))
}

fn add_topics(sheet: &mut Sheet, broker: &Broker) {
    for Tally { topic, lane, count } in broker.stored_tallies() {
        let labels = stream_labels(broker, topic.as_ref(), lane.as_ref());
        sheet.add(MESSAGES_IN, &labels, count.messages);
        sheet.add(BYTES_IN, &labels, count.bytes);
        if let Some(group) = topic.as_ref().and_then(TopicName::dead_letter_suffix) {
            sheet.add(
                DEAD_LETTERS,
                &[("consumer_group", group.to_owned()), lane_label(lane.as_ref())],
                count.messages,
            );
        }
    }
}

fn add_group(sheet: &mut Sheet, broker: &Broker, group: &GroupName) -> Result<(), Error> {
    let of_group = |labels: Labels| [vec![("consumer_group", group.to_string())], labels].concat();
    for Tally { topic, lane, count } in broker.served_tallies(group) {
        let labels = of_group(stream_labels(broker, topic.as_ref(), lane.as_ref()));
        sheet.add(MESSAGES_OUT, &labels, count.messages);
        sheet.add(BYTES_OUT, &labels, count.bytes);
    }
    for (lag, age) in broker.lags(group)? {
        let labels = of_group(stream_labels(broker, Some(&lag.topic), Some(&lag.lane)));
        sheet.add(LAG, &labels, lag.owed);
        sheet.add(IN_FLIGHT, &labels, lag.in_flight);
        sheet.add(READY, &labels, lag.owed - lag.in_flight);
        sheet.add(LAG_AGE, &labels, age.as_millis() as u64);
    }
    for (_, member) in broker.membership(group.as_str()).members {
        let mode = match member.consumer.consume_type {
            ConsumeType::Push => "push",
            ConsumeType::Pull => "pull",
            ConsumeType::Pop => "pop",
        };
        let language = member.consumer.language.to_lowercase();
        let labels = vec![
            lane_label(Some(&member.lane)),
            ("language", language),
            ("consume_mode", mode.to_owned()),
        ];
        sheet.add(CONSUMERS, &of_group(labels), 1);
    }
    Ok(())
}

fn stream_labels(broker: &Broker, topic: Option<&TopicName>, lane: Option<&Lane>) -> Labels {
    let name = topic.map_or(OTHERS, TopicName::as_str);
    vec![
        ("topic", name.to_owned()),
        lane_label(lane),
        ("is_retry", topic.is_some_and(TopicName::is_retry).to_string()),
        ("is_system", broker.is_system_topic(name).to_string()),
    ]
}

fn lane_label(lane: Option<&Lane>) -> (&'static str, String) {
    ("lane", lane.map_or(OTHERS, Lane::as_str).to_owned())
}
