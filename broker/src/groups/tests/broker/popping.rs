//! Pops and their acknowledgements.

use std::time::Duration;

use super::{Broker, group_name};
use crate::error::Error;
use crate::group::{GroupError, LeaseId, Log, Pass, Pop, PopMode, TakenMessages};
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::{Fact, Place};
use crate::groups::tests::log::MessageId;
use crate::groups::tests::world::{ORDERS, topic};
use crate::model::QueueOffset;

pub const INVISIBLE: Duration = Duration::from_secs(10);

/// A popped message.
pub struct Receipt {
    pub place: Place,
    pub lease: LeaseId,
    pub id: MessageId,
}

impl Broker {
    /// Pops all queues of orders without a hold, unless the client is made to wait or gets no reply.
    pub fn pop(&mut self, profile: &Profile) -> Option<Vec<Receipt>> {
        let (topic, client) = (topic(ORDERS), profile.id.clone());
        let retry_topic = group_name().pop_retry_topic(&topic).unwrap();
        let pop = Pop {
            holder: None,
            queues: (0..self.log().queue_count(&topic)).collect(),
            filter: profile.subscriptions[&topic].filter.clone(),
            topic,
            from: profile.consume_from,
            order: match profile.orderly {
                true => PopMode::Orderly { attempt: None },
                false => PopMode::Concurrent { retry_topic },
            },
            invisible: INVISIBLE,
            max_messages: profile.batch,
            max_bytes: u64::MAX,
        };
        let caller = self.caller(profile);
        let lane = self.lane_of(profile, &caller);
        let popped = self.update(|group, cx| Ok(group.pop(&caller, &pop, Pass::First, cx)?));
        if let Err(Error::Group(GroupError::ChangingLane | GroupError::FilterIsFixed { .. })) =
            popped
        {
            self.journal.record(Fact::Paused(client));
            return None;
        }
        let result = self.reply(popped)?;
        let mut receipts = Vec::new();
        for TakenMessages { queue, messages, .. } in result.taken {
            self.journal.record(Fact::Served {
                client: client.clone(),
                place: self.place(&queue),
                lane: lane.clone(),
                offset_of: result.lane.clone(),
                from: messages[0].0.offset,
                next: QueueOffset(messages[messages.len() - 1].0.offset.0 + 1),
                messages: messages.iter().map(|(entry, _)| self.log.read(entry)).collect(),
            });
            receipts.extend(messages.iter().map(|(entry, lease)| Receipt {
                place: self.place(&queue),
                lease: LeaseId { offset: entry.offset, since: lease.since },
                id: self.log.read(entry).id,
            }));
        }
        Some(receipts)
    }

    pub fn acknowledge(&mut self, receipt: &Receipt) {
        let acknowledged = self.update(|group, _| {
            group.acknowledge(&receipt.place.queue, receipt.lease);
            Ok(())
        });
        self.reply(acknowledged);
    }
}
