//! What a consumer does with a message's receipt: acknowledge it, change its invisible time, or
//! make it a dead letter.

use std::fmt;
use std::time::Duration;

use super::call::{Call, Handled};
use super::failure::Failure;
use super::names;
use super::wire::{
    AckMessageEntry, AckMessageRequest, AckMessageResponse, AckMessageResultEntry,
    ChangeInvisibleDurationRequest, ChangeInvisibleDurationResponse, Code,
    ForwardMessageToDeadLetterQueueRequest, Status, from_duration,
};
use crate::admission::Operation;
use crate::core::{self, GroupQueue, PoppedFrom};
use crate::error::Error;
use crate::gray::stable_hash;
use crate::group::{LeaseId, Renewal};
use crate::groups::Unconfirmed;
use crate::model::{GroupName, QueueId, QueueOffset, Timestamp, TopicName, excerpt};

const MAX_INVISIBLE: Duration = Duration::from_hours(12);
/// The most receipts in one acknowledgement.
const MAX_ENTRIES: usize = 1024;

/// A receipt names no lane, since its holder may change lanes.
#[derive(Clone, Copy, Debug)]
pub(super) struct Receipt {
    /// See [`broker_digest`].
    pub broker: u32,
    /// The message was popped from the group's retry topic.
    pub is_retry: bool,
    pub queue: QueueId,
    pub lease: LeaseId,
    /// In movable time. Absent if the lease is renewed automatically.
    pub until: Option<Timestamp>,
}

/// Keeps a receipt that reaches the wrong broker from finishing a message there.
pub(super) fn broker_digest(broker_name: &str) -> u32 {
    stable_hash(broker_name.as_bytes()) as u32
}

impl fmt::Display for Receipt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Receipt { broker, is_retry, queue, lease: LeaseId { offset, since }, until } = *self;
        let (retry, since, until) = (u8::from(is_retry), since.0, until.map_or(0, |until| until.0));
        write!(f, "{broker} {retry} {queue} {offset} {since} {until}")
    }
}

impl Receipt {
    fn parse(text: &str) -> Option<Receipt> {
        let mut words = text.split(' ');
        let mut number = || words.next()?.parse::<i64>().ok();
        Some(Receipt {
            broker: number()?.try_into().ok()?,
            is_retry: number()? != 0,
            queue: number()?.try_into().ok()?,
            lease: LeaseId {
                offset: QueueOffset(number()?.try_into().ok()?),
                since: Timestamp(number()?),
            },
            until: Some(Timestamp(number()?)).filter(|until| until.0 != 0),
        })
    }
}

/// Push consumers repeat a failed call for ever, unless it has this code.
fn invalid(cause: impl fmt::Display) -> Failure {
    Failure::new(Code::InvalidReceiptHandle, cause)
}

/// The group and the topic of a call that brings receipts.
struct Subject {
    group: GroupName,
    topic: TopicName,
}

impl Subject {
    async fn admit(call: &Call, group: GroupName, topic: TopicName) -> Result<Subject, Failure> {
        call.admit(Operation::Consume { group: group.as_str(), topic: topic.as_str() }).await?;
        Ok(Subject { group, topic })
    }

    /// The receipt and its queue, if it is still valid.
    fn open(&self, call: &Call, text: &str) -> Result<(Receipt, PoppedFrom), Failure> {
        let broker = call.broker();
        let receipt = Receipt::parse(text)
            .ok_or_else(|| invalid(format_args!("{} is not a receipt handle", excerpt(text))))?;
        if receipt.broker != broker_digest(&broker.settings.get().broker_name) {
            return Err(invalid("the receipt handle is from another broker"));
        }
        if receipt.until.is_some_and(|until| until <= broker.clock.now().movable) {
            return Err(invalid("the message's invisible time is over"));
        }
        let topic = match receipt.is_retry {
            true => self.group.pop_retry_topic(&self.topic).map_err(invalid)?,
            false => self.topic.clone(),
        };
        let at =
            GroupQueue { group: self.group.as_str(), topic: topic.as_str(), queue: receipt.queue };
        match broker.consumers.popped_queue(call.admission(), at) {
            Ok(from) => Ok((receipt, from)),
            Err(denied @ Error::Denied(_)) => Err(denied.into()),
            Err(gone) => Err(invalid(gone)),
        }
    }
}

pub(super) fn invisible_time(wanted: Option<prost_types::Duration>) -> Result<Duration, Failure> {
    from_duration(wanted.unwrap_or_default()).filter(|time| *time <= MAX_INVISIBLE).ok_or_else(
        || {
            Failure::new(
                Code::IllegalInvisibleTime,
                "the invisible time must be from 0 to 12 hours",
            )
        },
    )
}

pub(super) async fn acknowledge(call: &Call, request: AckMessageRequest) -> Handled {
    if !(1..=MAX_ENTRIES).contains(&request.entries.len()) {
        let cause = format_args!("an acknowledgement must have 1 to {MAX_ENTRIES} entries");
        return Err(Failure::new(Code::BadRequest, cause));
    }
    let topic = names::topic(request.topic.as_ref())?;
    let subject = Subject::admit(call, names::group(request.group.as_ref())?, topic).await?;
    let mut changes = Vec::new();
    let mut entries = Vec::new();
    for AckMessageEntry { message_id, receipt_handle } in request.entries {
        let done = subject.open(call, &receipt_handle).and_then(|(receipt, from)| {
            changes.push(call.broker().consumers.acknowledge(&from, [receipt.lease])?);
            Ok(Status::ok())
        });
        let status = Some(done.unwrap_or_else(Failure::into_status));
        entries.push(AckMessageResultEntry { message_id, receipt_handle, status });
    }
    Unconfirmed::all(changes).confirmed().await?;
    let status = Status::of_all(entries.iter().flat_map(|entry| &entry.status));
    call.reply(AckMessageResponse { status: Some(status), entries })
}

/// This is also how a push consumer fails a message: it names the delay before the retry.
pub(super) async fn change_invisible_time(
    call: &Call,
    request: ChangeInvisibleDurationRequest,
) -> Handled {
    let change = async {
        let topic = names::topic(request.topic.as_ref())?;
        let subject = Subject::admit(call, names::group(request.group.as_ref())?, topic).await?;
        let invisible = invisible_time(request.invisible_duration)?;
        let (receipt, from) = subject.open(call, &request.receipt_handle)?;
        let until = Some(call.broker().clock.now().movable + invisible);
        let renewal = Renewal { since: receipt.lease.since, invisible, put_back: request.suspend };
        call.broker().consumers.renew_lease(&from, receipt.lease, renewal)?.confirmed().await?;
        Ok::<_, Failure>(Receipt { until, ..receipt })
    };
    // Most simple consumers take the receipt even from a refusal.
    let (status, receipt_handle) = match change.await {
        Ok(receipt) => (Status::ok(), receipt.to_string()),
        Err(failure) => (failure.into_status(), request.receipt_handle),
    };
    call.reply(ChangeInvisibleDurationResponse { status: Some(status), receipt_handle })
}

pub(super) async fn give_up(
    call: &Call,
    request: ForwardMessageToDeadLetterQueueRequest,
) -> Handled {
    let topic = names::topic(request.topic.as_ref())?;
    let subject = Subject::admit(call, names::group(request.group.as_ref())?, topic).await?;
    match subject.open(call, &request.receipt_handle) {
        Ok((receipt, from)) => {
            core::give_up(&call.broker().reader, &from, receipt.lease)?.confirmed().await?;
        }
        // The SDKs repeat this call for ever unless it succeeds. The message is delivered again.
        Err(Failure::Refused(status)) if status.code() == Code::InvalidReceiptHandle => {}
        Err(failure) => return Err(failure),
    }
    call.done()
}
