//! Receiving, which is a pop from all queues of a topic.

use std::sync::Arc;
use std::time::Duration;

use futures_util::stream;
use graymq_commitlog::Record;
use hyper::body::Incoming;
use tokio::time::Instant;

use super::call::{Call, Handled};
use super::failure::Failure;
use super::framing::{self, Requests};
use super::receipts::{Receipt, broker_digest, invisible_time};
use super::wire::{
    Code, ReceiveMessageRequest, ReceiveMessageResponse, Resource, Status, from_duration,
    to_duration, to_timestamp,
};
use super::{MAX_REQUEST_BYTES, group_settings, names, outgoing};
use crate::admission::Operation;
use crate::core::{
    self, Broker, GroupQueue, LongPoll, Polled, PopBatch, PopRequest, PoppedFrom, PoppedQueue,
    ReadLimits,
};
use crate::filter::Filter;
use crate::group::{ConsumeFrom, EntryLabel, Lease, LeaseId, Renewal};
use crate::groups::{Requester, Unconfirmed};
use crate::model::{GroupName, TopicName};

/// The most messages in one reply, and the longest wait for them, as on Apache's proxy.
pub(super) const MAX_MESSAGES: usize = 32;
pub(super) const MAX_WAIT: Duration = Duration::from_secs(20);
/// The SDKs' time for a request, unless their settings name another.
const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A wait ends this long before the call's deadline, so that the reply arrives in time.
const REPLY_TIME: Duration = Duration::from_millis(500);
/// After a crash of the broker, an automatically renewed message returns this long after its pop.
const RENEWED_INVISIBLE: Duration = Duration::from_mins(1);
const MAX_ATTEMPT_ID_BYTES: usize = 256;

/// A checked request.
struct Receive {
    group: GroupName,
    topic: TopicName,
    /// The topic as the client has named it.
    resource: Resource,
    filter: Filter,
    messages: usize,
    invisible: Duration,
    auto_renew: bool,
    attempt_id: Option<String>,
    wait_until: Instant,
}

pub(super) async fn receive(call: Call, body: Incoming) -> Handled {
    let requests = Requests::new(body, MAX_REQUEST_BYTES, &call.connection.memory);
    // While it is held, the request counts among the long polls.
    let receive = Receive::check(&call, requests.only().await?.0)?;
    let Receive { group, topic, filter, .. } = &receive;
    call.admit(Operation::Receive { group: group.as_str(), topic: topic.as_str() }).await?;
    call.broker().topics.require(topic.as_str())?;
    call.broker().groups.for_client(group.as_str())?;
    call.client.header_flag(call.gray_flag.as_ref());
    call.client.consume(call.registrar(), group, topic, filter)?.confirmed().await?;

    // After each wait the pop starts afresh, since its client may be in another lane by then.
    while !call.client.is_closed() {
        match receive.pop(&call)? {
            Polled::Held(held) => call.carry_out(held.woken().await.map(drop)).await?,
            Polled::Ready(batch) => {
                let (batch, saved) = batch.split();
                let found_any = !batch.queues.is_empty();
                let (reply, buried) = receive.sort_out(&call, batch)?;
                saved.and(buried).confirmed().await?;
                if !reply.messages.is_empty() {
                    return Ok(framing::reply_stream(stream::iter(reply), &call.connection.memory));
                }
                if !found_any || Instant::now() >= receive.wait_until + REPLY_TIME / 2 {
                    break;
                }
                tokio::task::yield_now().await;
            }
        }
    }
    Err(Failure::new(Code::MessageNotFound, "no new message"))
}

impl Receive {
    fn check(call: &Call, request: ReceiveMessageRequest) -> Result<Receive, Failure> {
        let resource = request.message_queue.and_then(|queue| queue.topic).unwrap_or_default();
        let messages = usize::try_from(request.batch_size).unwrap_or(0).min(MAX_MESSAGES);
        let attempt_id = request.attempt_id.filter(|id| !id.is_empty());
        if attempt_id.as_ref().is_some_and(|id| id.len() > MAX_ATTEMPT_ID_BYTES) {
            let cause = format_args!("the attempt id has more than {MAX_ATTEMPT_ID_BYTES} bytes");
            return Err(Failure::new(Code::BadRequest, cause));
        }
        let invisible = match request.auto_renew {
            true => RENEWED_INVISIBLE,
            false => invisible_time(request.invisible_duration)?,
        };
        if invisible < Duration::from_millis(1) {
            let cause = "a receive needs an invisible time, or automatic renewal";
            return Err(Failure::new(Code::IllegalInvisibleTime, cause));
        }
        let negative = || Failure::new(Code::IllegalPollingTime, "the polling time is negative");
        let wanted = request.long_polling_timeout.map(|it| from_duration(it).ok_or_else(negative));
        let wait = wait(wanted.transpose()?, call.timeout, call.client.request_timeout());
        Ok(Receive {
            topic: names::topic(Some(&resource))?,
            group: names::group(request.group.as_ref())?,
            filter: names::filter(request.filter_expression.as_ref(), &call.broker().settings)?,
            resource,
            messages,
            invisible,
            auto_renew: request.auto_renew,
            attempt_id,
            wait_until: Instant::now() + wait,
        })
    }

    fn pop(&self, call: &Call) -> Result<Polled<PopBatch>, Failure> {
        if !call.connection.memory.has_room() {
            return Err(framing::memory_is_short());
        }
        let broker = call.broker();
        let bytes = broker.settings.get().max_transfer_bytes;
        let request = PopRequest {
            group: self.group.as_str(),
            topic: self.topic.as_str(),
            // A simple consumer names each queue in turn, and would wait at an empty one.
            queue: None,
            limits: ReadLimits { messages: self.messages, bytes },
            filter: self.filter.clone(),
            from: ConsumeFrom::Last,
            orderly: broker.groups.require(self.group.as_str())?.config().is_fifo(),
            attempt: self.attempt_id.as_deref(),
            invisible: self.invisible,
            auto_renew: self.auto_renew,
            long_poll: LongPoll {
                timeout: self.wait_until.saturating_duration_since(Instant::now()),
                budget: &call.connection.long_polls,
            },
        };
        let from = Requester {
            session: &call.client.session,
            gray_flag: call.client.header_flag(None),
            admission: call.admission(),
        };
        Ok(core::pop(&broker.reader, &from, request)?)
    }

    /// Keeps the messages that the consumer is to get. It finishes with those whose tag only has
    /// the hash of a wanted one, and makes dead letters of those that have had all their attempts.
    fn sort_out(&self, call: &Call, batch: PopBatch) -> Result<(Reply, Unconfirmed<()>), Failure> {
        let broker = call.broker();
        let config = broker.groups.require(self.group.as_str())?.config();
        let mut reply = Reply::new(broker, self);
        let mut changes = Vec::new();
        for PoppedQueue { queue, messages } in batch.queues {
            let (group, topic) = (self.group.as_str(), queue.topic.as_str());
            let at = GroupQueue { group, topic, queue: queue.id };
            let from = Arc::new(broker.consumers.popped_queue(call.admission(), at)?);
            for (record, lease) in messages {
                let popped = Popped { from: Arc::clone(&from), record, lease };
                let is_wanted = self.filter.needs_properties()
                    || self.filter.matches(popped.record.properties());
                // A dead letter has had all its attempts in its own group, and a copy in another lane.
                let is_spent = popped.attempt() > group_settings::max_attempts(&config)
                    && !self.topic.is_dead_letter()
                    && !popped.is_new_copy();
                if !is_wanted {
                    changes.push(broker.consumers.acknowledge(&from, [popped.id()])?);
                } else if is_spent
                    && let Ok(buried) = core::give_up(&broker.reader, &from, popped.id())
                {
                    changes.push(buried);
                } else {
                    reply.messages.push(popped);
                }
            }
        }
        Ok((reply, Unconfirmed::all(changes)))
    }
}

/// How long a receive waits for messages. Some SDKs name no time, and leave it to the `deadline`.
fn wait(
    wanted: Option<Duration>,
    deadline: Option<Duration>,
    request_timeout: Option<Duration>,
) -> Duration {
    let Some(deadline) = deadline else { return wanted.unwrap_or(MAX_WAIT).min(MAX_WAIT) };
    let slack = request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT).min(deadline) / 2;
    let latest = deadline - REPLY_TIME.min(deadline / 2);
    wanted.unwrap_or(deadline - slack).min(latest).min(MAX_WAIT)
}

struct Popped {
    from: Arc<PoppedFrom>,
    record: Record,
    lease: Lease,
}

impl Popped {
    fn id(&self) -> LeaseId {
        LeaseId { offset: self.record.queue_offset(), since: self.lease.since }
    }

    fn is_new_copy(&self) -> bool {
        self.lease.repeats == 0 && EntryLabel::from(self.record.label()).is_copy()
    }

    /// Counted from 1.
    fn attempt(&self) -> i32 {
        let earlier = self.record.reconsume_times().max(0);
        earlier.saturating_add_unsigned(self.lease.repeats).saturating_add(1)
    }
}

/// The items of a reply that has messages: the status, each message, and the time. A message is
/// unpacked only when the client has room for it.
///
/// If the call is cancelled before the last item, its messages are put back at once.
struct Reply {
    broker: Arc<Broker>,
    topic: Resource,
    invisible: Duration,
    messages: Vec<Popped>,
    items_given: usize,
}

impl Reply {
    fn new(broker: &Arc<Broker>, receive: &Receive) -> Reply {
        Reply {
            broker: Arc::clone(broker),
            topic: receive.resource.clone(),
            invisible: receive.invisible,
            messages: Vec::new(),
            items_given: 0,
        }
    }

    fn message(&self, popped: &Popped) -> super::wire::Message {
        let Popped { from, record, lease } = popped;
        let receipt = Receipt {
            broker: broker_digest(&self.broker.settings.get().broker_name),
            is_retry: from.queue.topic.as_str() != self.topic.name,
            queue: from.queue.id,
            lease: popped.id(),
            until: lease.holder.is_none().then_some(lease.until),
        };
        let mut message = outgoing::message(record, self.topic.clone());
        let system = message.system_properties.get_or_insert_default();
        system.receipt_handle = Some(receipt.to_string());
        system.delivery_attempt = Some(popped.attempt());
        system.invisible_duration = Some(to_duration(self.invisible));
        message
    }
}

impl Iterator for Reply {
    type Item = Result<ReceiveMessageResponse, tonic::Status>;

    fn next(&mut self) -> Option<Self::Item> {
        let mut item = ReceiveMessageResponse::default();
        match self.items_given.checked_sub(1) {
            None => item.status = Some(Status::ok()),
            Some(index) if index < self.messages.len() => {
                item.message = Some(self.message(&self.messages[index]));
            }
            Some(index) if index == self.messages.len() => {
                item.delivery_timestamp = Some(to_timestamp(self.broker.clock.wall()));
            }
            Some(_) => return None,
        }
        self.items_given += 1;
        Some(Ok(item))
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.items_given > self.messages.len() + 1 {
            return;
        }
        for popped in &self.messages {
            let renewal =
                Renewal { since: popped.lease.since, invisible: Duration::ZERO, put_back: true };
            _ = self.broker.consumers.renew_lease(&popped.from, popped.id(), renewal);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wait_is_as_asked_but_ends_before_the_deadline() {
        let millis = |millis: Option<u64>| millis.map(Duration::from_millis);
        for (wanted, deadline, request_timeout, expected) in [
            (Some(5000), Some(8000), None, 5000),
            (Some(0), Some(3000), None, 0),
            (Some(30_000), Some(33_000), None, 20_000),
            (Some(5000), Some(5000), None, 4500),
            (Some(5000), Some(400), None, 200),
            (None, Some(12_000), Some(6000), 9000),
            (None, Some(8000), None, 6500),
            (None, Some(2000), Some(10_000), 1000),
            (None, None, None, 20_000),
        ] {
            let wait = wait(millis(wanted), millis(deadline), millis(request_timeout));
            assert_eq!(wait.as_millis(), expected, "{wanted:?} {deadline:?} {request_timeout:?}");
        }
    }
}
