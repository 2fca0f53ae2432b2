//! Sends.

use graymq_remoting::messages::RecallHandle;
use hyper::body::Incoming;
use prost::Message as _;

use super::call::{Call, Handled};
use super::failure::Failure;
use super::framing::Requests;
use super::incoming::{self, Checked};
use super::transactions::transaction_id;
use super::wire::{
    self, Code, MessageType, SendMessageRequest, SendMessageResponse, SendResultEntry, Status,
};
use super::{message_types, names};
use crate::admission::Operation;
use crate::config::Settings;
use crate::core::{
    HalfId, Payload, RecordFlags, SendRequest, Sender, SentAs, SentMessage, Topic, TopicTemplate,
};
use crate::error::Error;
use crate::gray::stable_hash;
use crate::groups::{Requester, Unconfirmed};
use crate::model::{QueueId, Timestamp, TopicName};

/// The most messages in one send. Every SDK sends one.
const MAX_MESSAGES: usize = 1024;
/// Room in a request for all but the bodies.
const ENVELOPE_BYTES: usize = 256 << 10;

/// All messages are checked before the first is stored.
pub(super) async fn send(call: Call, body: Incoming) -> Handled {
    let max_body_bytes = call.broker().settings.get().max_message_size;
    let requests = Requests::new(body, max_body_bytes + ENVELOPE_BYTES, &call.connection.memory);
    let (request, _counted) = requests.only().await.map_err(|failure| match failure {
        Failure::Refused(status) if status.code() == Code::PayloadTooLarge => {
            incoming::too_large(max_body_bytes)
        }
        other => other,
    })?;
    let (topic, messages) = check(&call, request)?;
    call.admit(Operation::Send { topic: topic.as_str() }).await?;
    let mut entries = Vec::new();
    for stored in store_all(&call, &topic, &messages)? {
        let confirmed = async { stored?.confirmed().await };
        entries.push(confirmed.await.unwrap_or_else(|error| SendResultEntry {
            status: Some(Failure::from(error).into_status()),
            ..SendResultEntry::default()
        }));
    }
    for (entry, message) in entries.iter_mut().zip(messages) {
        entry.message_id = message.id;
    }
    let status = Status::of_all(entries.iter().flat_map(|entry| &entry.status));
    call.reply(SendMessageResponse { status: Some(status), entries })
}

fn check(call: &Call, request: SendMessageRequest) -> Result<(TopicName, Vec<Checked>), Failure> {
    let count = request.messages.len();
    if count > MAX_MESSAGES {
        let cause = format_args!("the send has {count} messages; the limit is {MAX_MESSAGES}");
        return Err(Failure::new(Code::PayloadTooLarge, cause));
    }
    let corrupted = |cause: &dyn std::fmt::Display| Failure::new(Code::MessageCorrupted, cause);
    let settings = call.broker().settings.get();
    let (mut first_topic, mut checked, mut bytes) = (None, Vec::new(), 0);
    for encoded in request.messages {
        let message = wire::Message::decode(encoded).map_err(|cause| corrupted(&cause))?;
        let topic = names::topic(message.topic.as_ref())?;
        if *first_topic.get_or_insert_with(|| topic.clone()) != topic {
            return Err(corrupted(&"the messages of one send must have the same topic"));
        }
        let message = incoming::check(message, &topic, &settings, call.broker().clock.wall())?;
        bytes += message.body.len();
        if bytes > settings.max_message_size {
            return Err(incoming::too_large(settings.max_message_size));
        }
        checked.push(message);
    }
    Ok((first_topic.ok_or_else(|| corrupted(&"the send has no message"))?, checked))
}

type Stored = Result<Unconfirmed<SendResultEntry>, Error>;

fn store_all(call: &Call, topic: &TopicName, messages: &[Checked]) -> Result<Vec<Stored>, Failure> {
    let settings = call.broker().settings.get();
    let topic = call.broker().topics.require(topic.as_str())?;
    let accepted = message_types::accepted(Some(&topic.config), &settings);
    let mut sent = Vec::new();
    for Checked { kind, body, properties, .. } in messages {
        if !accepted.contains(kind) {
            let cause = format_args!(
                "the message's type {} does not match topic {}, whose message.type is {}",
                message_types::name(*kind),
                topic.name,
                message_types::name(accepted[0]),
            );
            return Err(Failure::new(Code::MessagePropertyConflictWithType, cause));
        }
        let marks = &settings.gray_property;
        sent.push(SentMessage::from_properties(0, body, properties, marks, SentAs::New)?);
    }
    let pairs = messages.iter().zip(sent);
    Ok(pairs.map(|(message, sent)| store(call, &topic, message, sent, &settings)).collect())
}

fn store(
    call: &Call,
    topic: &Topic,
    message: &Checked,
    sent: SentMessage<'_>,
    settings: &Settings,
) -> Stored {
    let broker = call.broker();
    let turn = call.client.produce(call.registrar(), &topic.name)?;
    let request = SendRequest {
        topic: topic.name.as_str(),
        queue: Some(choose_queue(topic, message.group.as_deref(), turn)),
        template: TopicTemplate::default(),
        record_flags: RecordFlags::default(),
        born_time: message.born_time,
        store_host: broker.advertiser.store_host(call.connection.local_endpoint),
        reconsume_times: 0,
        max_reconsume_times: None,
        payload: Payload::One(sent),
    };
    let from = &Requester {
        session: &call.client.session,
        gray_flag: call.gray_flag.clone(),
        admission: call.admission(),
    };
    let sender = Sender::Client { from, producer_group: topic.name.as_str() };
    Ok(broker.sends.send(&sender, &request)?.map(|result| {
        let entry = result.placed[0].entry;
        let half = HalfId { position: entry.position, offset: entry.offset };
        let recall_handle = |due: Timestamp| RecallHandle {
            topic: topic.name.to_string(),
            broker_name: settings.broker_name.clone(),
            due_timestamp: due.0,
            unique_key: message.id.clone(),
        };
        SendResultEntry {
            status: Some(Status::ok()),
            offset: entry.offset.0.cast_signed(),
            transaction_id: match message.kind {
                MessageType::Transaction => transaction_id(half),
                _ => String::new(),
            },
            recall_handle: (result.timer_due.map(|due| recall_handle(due).to_string()))
                .unwrap_or_default(),
            ..SendResultEntry::default()
        }
    }))
}

/// The server picks the queue, since the Go and Python SDKs name none. It is one of the normal
/// queues: a marked message is moved to a gray one later.
fn choose_queue(topic: &Topic, message_group: Option<&str>, turn: u32) -> QueueId {
    let number = message_group.map_or(turn.into(), |group| stable_hash(group.as_bytes()));
    let first = topic.gray_queues.for_unmarked(0);
    let last = topic.gray_queues.for_unmarked(topic.config.write_queues.saturating_sub(1));
    first + (number % u64::from(last - first + 1)) as QueueId
}
