//! Transactions: a half message waits for its producer's decision, and the first decision stands.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use graymq_commitlog::{Placed, Record, properties};

use super::messages::{Message, Messages, destination_of};
use super::pending::{LockedPending, Pending, PendingKind, PendingMessages, PendingTarget};
use super::topics::{Topic, Topics};
use crate::admission::{Admission, Operation};
use crate::clock::Clock;
use crate::error::Error;
use crate::gray::Policy;
use crate::groups::{CheckBack, Membership, Unconfirmed};
use crate::live_settings::LiveSettings;
use crate::model::{
    LogPosition, ProducerGroup, QueueId, QueueOffset, excerpt, property, system_topic,
};

/// How a producer names a half message.
#[derive(Clone, Copy, Debug)]
pub(crate) struct HalfId {
    pub position: LogPosition,
    pub offset: QueueOffset,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decision {
    Commit,
    Rollback,
}

pub(crate) struct Transactions {
    pub(super) settings: Arc<LiveSettings>,
    pub(super) clock: Arc<Clock>,
    pub(super) policy: Arc<ArcSwap<Policy>>,
    pub(super) topics: Arc<Topics>,
    pub(super) messages: Arc<Messages>,
    pub(super) membership: Arc<Membership>,
    pub(super) pending: Arc<PendingMessages>,
}

impl Transactions {
    /// Stores a half message. Its producer is first asked about it after `check_after`, if given.
    pub(super) fn begin(
        &self,
        topic: &Topic,
        queue: QueueId,
        mut message: Message<'_>,
        producer_group: &str,
        check_after: Option<Duration>,
    ) -> Result<Placed, Error> {
        let settings = self.settings.get();
        if settings.reject_transaction_message {
            let cause = "transactions are off, as rejectTransactionMessage is set";
            return Err(Error::Forbidden(cause.to_owned()));
        }
        if let Err(cause) = producer_group.parse::<ProducerGroup>() {
            let cause = format!("a transactional message needs the property PGROUP: {cause}");
            return Err(Error::IllegalMessage(cause));
        }
        message.set_if_absent(property::PRODUCER_GROUP, producer_group);
        message.record_flags = message.record_flags.without_transaction_state();
        if let Some(id) = message.get(property::UNIQUE_KEY).map(str::to_owned) {
            message.set(property::TRANSACTION_ID, &id);
        }
        let wait = check_after
            .map_or(settings.transaction_time_out, |wait| wait.min(settings.timer_max_delay));
        let due = self.clock.now().movable + wait;
        let target = PendingTarget { topic: system_topic::HALF_MESSAGES, queue: 0, due };
        self.pending.add(topic, queue, message, target)
    }

    /// Commits or rolls back a half message.
    pub fn end(
        &self,
        admission: Admission<'_>,
        producer_group: &str,
        half: HalfId,
        decision: Decision,
    ) -> Result<Unconfirmed<()>, Error> {
        let record = self.messages.read_at(half.position)?;
        admission.check(Operation::FinishSend { topic: destination_of(&record).0 })?;
        if record.topic() != system_topic::HALF_MESSAGES || record.queue_offset() != half.offset {
            let HalfId { position, offset } = half;
            let cause = format!("no half message has position {position} and offset {offset}");
            return Err(Error::Inapplicable(cause));
        }
        if record.property(property::PRODUCER_GROUP) != Some(producer_group) {
            let cause =
                format!("the half message is not of producer group {}", excerpt(producer_group));
            return Err(Error::Inapplicable(cause));
        }
        let mut pending = self.pending.lock();
        let Some(Pending { kind: PendingKind::Half { checks }, .. }) = pending.get(half.position)
        else {
            return Err(Error::Inapplicable("the transaction has been decided already".to_owned()));
        };
        match decision {
            Decision::Rollback => pending.discard(&record)?,
            Decision::Commit => {
                let mut message = Message::from(&record);
                message.record_flags = message.record_flags.committed();
                message.half_position = Some(half.position);
                message.remove(&[property::REAL_TOPIC, property::REAL_QUEUE]);
                note_checks(&mut message, checks);
                pending.deliver(&record, message)?;
            }
        }
        drop(pending);
        Ok(self.messages.once_stored(self.messages.end(), ()))
    }

    /// Asks a producer about a half message that is due. After the last time, it gives up on it.
    pub(super) fn check_back(
        &self,
        pending: &mut LockedPending<'_>,
        half: &Record,
        checks: u32,
    ) -> Result<(), Error> {
        let settings = self.settings.get();
        let mut message = Message::from(half);
        let group = half.property(property::PRODUCER_GROUP).unwrap_or_default();
        if checks >= settings.transaction_check_max {
            tracing::warn!(
                "no producer of {group} decided a transaction in {checks} checks; its message is now in topic {}",
                system_topic::UNDECIDED
            );
            note_checks(&mut message, checks);
            return pending.complete_into(half, system_topic::UNDECIDED, message);
        }
        let checks = checks + 1;
        let due = self.clock.now().movable + settings.transaction_check_interval;
        pending.schedule(half.position(), Pending { kind: PendingKind::Half { checks }, due });

        // Producers take turns. One of the message's own lane is preferred, since it runs the code
        // that began the transaction.
        let mut producers = self.membership.producers(group);
        producers.retain(|producer| producer.callbacks.is_reachable());
        let turn = checks as usize % producers.len().max(1);
        producers.rotate_left(turn);
        let policy = self.policy.load();
        let of_same_lane = producers
            .iter()
            .find(|producer| producer.sender_lane(None, group, &policy) == message.mark);
        if let Some(producer) = of_same_lane.or(producers.first()) {
            note_checks(&mut message, checks);
            let (topic, queue) = destination_of(half);
            producer.callbacks.check_back(&CheckBack {
                half,
                topic,
                queue,
                properties: &message.properties,
            });
        }
        Ok(())
    }

    /// Makes a half message again of one whose check-backs nobody answered.
    pub fn resume_checks(&self, position: LogPosition) -> Result<(), Error> {
        let record = self.messages.read_at(position)?;
        if record.topic() != system_topic::UNDECIDED {
            return Err(Error::Inapplicable(format!(
                "the message is in topic {}; only one in {} has been given up",
                record.topic(),
                system_topic::UNDECIDED
            )));
        }
        // A second half message could be committed too, and would be delivered twice.
        let id = record.property(property::UNIQUE_KEY).unwrap_or_default();
        let newest = self.messages.find_by_key(system_topic::HALF_MESSAGES, id, 0..=i64::MAX, 1)?;
        if newest.iter().any(|half| half.position() > position) {
            return Err(Error::Inapplicable("the transaction has been resumed already".to_owned()));
        }
        let (topic, queue) = destination_of(&record);
        let group = record.property(property::PRODUCER_GROUP).unwrap_or_default();
        self.begin(&*self.topics.require(topic)?, queue, Message::from(&record), group, None)
            .map(drop)
    }
}

/// Says how often the producer has been asked, if it has been and the properties have room for that.
fn note_checks(message: &mut Message<'_>, checks: u32) {
    let mut counted = message.clone();
    counted.set(property::CHECK_TIMES, itoa::Buffer::new().format(checks));
    if checks > 0 && counted.properties.len() <= properties::MAX_BYTES {
        *message = counted;
    }
}
