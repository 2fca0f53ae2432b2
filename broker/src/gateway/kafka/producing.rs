//! Marks the records that a client produces without a mark.

use std::borrow::Cow;

use bytes::Bytes;
use kafka_protocol::messages::ProduceRequest;

use super::batch::{BadBatch, Batch, Edit, Record};
use super::connection::Connection;
use super::wire::{Call, Exchange, Result};
use crate::gateway::marking;
use crate::gateway::problems::Refusal;
use crate::gray::TopicRule;
use crate::model::{Lane, excerpt, property};
use crate::sys::blocking;

pub(super) fn produce(connection: &Connection, call: &Call) -> Result<Exchange> {
    let mut request: ProduceRequest = call.decode()?;
    let decisions = connection.shared.claims.store.current();
    let (policy, mut is_changed) = (decisions.policy(), false);
    for topic in request.topic_data.iter_mut().filter(|_| policy.is_switched_on()) {
        let rules = policy.rules().get(topic.name.as_str()).map(Vec::as_slice).unwrap_or_default();
        if connection.port.is_normal() && rules.is_empty() {
            continue;
        }
        for records in topic.partition_data.iter_mut().filter_map(|each| each.records.as_mut()) {
            is_changed = true;
            *records = blocking(|| stamp(connection, rules, records)).unwrap_or_else(|cause| {
                let cause =
                    format!("records for {} cannot be marked: {cause}", excerpt(&topic.name));
                connection
                    .report(&Refusal::new(cause, "check the producer, or send smaller batches"));
                // Kafka refuses a partition that has no batch, and still takes the others.
                Bytes::new()
            });
        }
    }
    let exchange = if is_changed { call.send(&request)? } else { call.pass() };
    Ok(if request.acks == 0 { exchange.without_answer() } else { exchange })
}

fn stamp(
    connection: &Connection,
    rules: &[(Lane, TopicRule)],
    batches: &[u8],
) -> std::result::Result<Bytes, BadBatch> {
    let choose = |record: &Record<'_>| match &connection.port {
        _ if connection.shared.marks.read(|name| record.header(name)).is_some() => None,
        port if !port.is_normal() => Some(port.clone()),
        _ => {
            let headers = record.headers().map(|(name, value)| (text(name), text(value)));
            marking::by_rules(rules, headers, record.key.map(text))
        }
    };
    let (mut out, mut read) = (Vec::with_capacity(batches.len()), 0);
    for batch in Batch::all(batches) {
        read += batch.0.len();
        batch.rewrite(&mut out, |record| match choose(record) {
            Some(lane) => Edit::AddHeader(property::LANE, lane.to_string()),
            None => Edit::Keep,
        })?;
    }
    if read < batches.len() { Err(BadBatch::Damaged) } else { Ok(out.into()) }
}

/// Binary keys must stay different, so their bytes are escaped and not replaced.
fn text(bytes: &[u8]) -> Cow<'_, str> {
    let text = str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control));
    text.map_or_else(|| bytes.escape_ascii().to_string().into(), Cow::Borrowed)
}
