//! A producer's decision about a half message.

use super::call::{Call, Handled};
use super::failure::Failure;
use super::names;
use super::wire::{Code, EndTransactionRequest, TransactionResolution};
use crate::admission::Operation;
use crate::core::{Decision, HalfId};
use crate::error::Error;
use crate::model::{LogPosition, QueueOffset, excerpt, property};

/// The id says where the half message is, so it stays valid over a restart.
pub(super) fn transaction_id(HalfId { position, offset }: HalfId) -> String {
    format!("{position}-{offset}")
}

fn parse_id(text: &str) -> Option<HalfId> {
    let (position, offset) = text.split_once('-')?;
    let (position, offset) = (position.parse().ok()?, offset.parse().ok()?);
    Some(HalfId { position: LogPosition(position), offset: QueueOffset(offset) })
}

pub(super) async fn end(call: &Call, request: EndTransactionRequest) -> Handled {
    let topic = names::topic(request.topic.as_ref())?;
    call.admit(Operation::FinishSend { topic: topic.as_str() }).await?;
    let broker = call.broker();
    // After a reset, or on another broker, the same place may hold a different message.
    let is_this_message = |half: &HalfId| {
        let record = broker.messages.read_at(half.position);
        record.is_ok_and(|it| it.property(property::UNIQUE_KEY) == Some(&request.message_id))
    };
    let Some(half) = parse_id(&request.transaction_id).filter(is_this_message) else {
        let (id, message) = (excerpt(&request.transaction_id), excerpt(&request.message_id));
        let cause = format_args!("this broker has no transaction {id} with the message {message}");
        return Err(Failure::new(Code::InvalidTransactionId, cause));
    };
    let decision = match request.resolution() {
        TransactionResolution::Commit => Decision::Commit,
        TransactionResolution::Rollback => Decision::Rollback,
        // This is how Go and Python say that they do not know yet.
        TransactionResolution::Unspecified => return call.done(),
    };
    match broker.transactions.end(call.admission(), topic.as_str(), half, decision) {
        Err(Error::Inapplicable(cause)) => Err(Failure::new(Code::InvalidTransactionId, cause)),
        ended => {
            ended?.confirmed().await?;
            call.done()
        }
    }
}
