//! The broker's way to ask a producer about a transaction: its telemetry stream, while that is open.

use std::sync::Arc;

use graymq_commitlog::Record;
use parking_lot::Mutex;
use tokio::sync::mpsc;

use super::outgoing;
use super::transactions::transaction_id;
use super::wire::{RecoverOrphanedTransactionCommand, Resource, Status, TelemetryCommand};
use crate::core::{HalfId, destination_of};
use crate::groups::{CheckBack, ClientCallbacks};
use crate::model::GroupName;

/// The most check-backs that wait for one client. Further ones are dropped, and repeated later.
const MAX_WAITING: usize = 10_000;

#[derive(Clone, Default)]
pub(super) struct CheckBacks(Arc<Mutex<Option<mpsc::Sender<Record>>>>);

impl CheckBacks {
    /// The half messages that the client is asked about from now on. An earlier receiver ends.
    pub fn open(&self) -> mpsc::Receiver<Record> {
        let (sender, receiver) = mpsc::channel(MAX_WAITING);
        *self.0.lock() = Some(sender);
        receiver
    }
}

impl ClientCallbacks for CheckBacks {
    /// gRPC consumers divide no queues.
    fn rebalance(&self, _: &GroupName) {}

    fn check_back(&self, check: &CheckBack<'_>) {
        if let Some(sender) = &*self.0.lock() {
            _ = sender.try_send(check.half.clone());
        }
    }

    fn is_reachable(&self) -> bool {
        self.0.lock().as_ref().is_some_and(|sender| sender.capacity() > 0 && !sender.is_closed())
    }
}

pub(super) fn command(half: &Record) -> TelemetryCommand {
    let (topic, queue) = destination_of(half);
    let topic = Resource { name: topic.to_owned(), ..Resource::default() };
    let mut message = outgoing::message(half, topic);
    message.system_properties.get_or_insert_default().queue_id = queue.cast_signed();
    let id = HalfId { position: half.position(), offset: half.queue_offset() };
    TelemetryCommand {
        status: Some(Status::ok()),
        recover_orphaned_transaction_command: Some(RecoverOrphanedTransactionCommand {
            message: Some(message),
            transaction_id: transaction_id(id),
        }),
        settings: None,
    }
}
