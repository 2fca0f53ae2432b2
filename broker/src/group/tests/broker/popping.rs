//! Pops, their acknowledgements, and the retries of those that get none.

use std::convert::Infallible;
use std::time::Duration;

use super::{Broker, group_name};
use crate::group::tests::client::Profile;
use crate::group::tests::journal::{Fact, Place};
use crate::group::tests::log::{Message, MessageId};
use crate::group::tests::world::{ORDERS, topic};
use crate::group::{GroupError, LeaseId, Log, Pass, Pop, PopMode, TakenMessages};
use crate::model::{Lane, QueueKey, QueueOffset};

pub const INVISIBLE: Duration = Duration::from_secs(10);

/// A popped message.
pub struct Receipt {
    pub place: Place,
    pub lease: LeaseId,
    pub id: MessageId,
}

impl Broker {
    /// Pops all queues of orders without a hold, unless the client is made to wait.
    pub fn pop(&mut self, profile: &Profile) -> Option<Vec<Receipt>> {
        let (topic, client) = (topic(ORDERS), profile.id.clone());
        let retry_topic = group_name().pop_retry_topic(&topic).unwrap();
        let pop = Pop {
            queues: (0..self.log.queue_count(&topic)).collect(),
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
        let (caller, lane) = (self.caller(profile), self.lane_of(profile));
        let result = match self.decide(|group, cx| group.pop(&caller, &pop, Pass::First, cx)) {
            Ok(result) => result,
            Err(GroupError::ChangingLane) => {
                self.journal.record(Fact::Paused(client));
                return None;
            }
            Err(GroupError::CannotSave) => return None,
            Err(refusal) => panic!("{client} was refused a pop: {refusal}"),
        };
        let mut receipts = Vec::new();
        for TakenMessages { queue, messages } in result.taken {
            self.journal.record(Fact::Served {
                client: client.clone(),
                place: self.place(&queue),
                lane: lane.clone(),
                offset_of: result.lane.clone(),
                from: messages[0].0.offset,
                next: QueueOffset(messages[messages.len() - 1].0.offset.0 + 1),
                messages: messages.iter().map(|(entry, _)| self.log.read(entry).clone()).collect(),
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
        self.decide(|group, _| group.acknowledge(&receipt.place.queue, receipt.lease));
    }

    pub(super) fn retry_expired(&mut self) {
        for expired in self.decide(|group, cx| group.expired_leases(cx)) {
            let name = group_name().pop_retry_topic(&expired.topic).unwrap();
            if self.log.queue_count(&name) == 0 {
                self.add_queue(&name);
            }
            // This log cannot grow during a decision, so the effects wait for the appends.
            let mut retries = Vec::new();
            let cx = super::context(&self.log, &self.policy, &self.journal, self.can_save);
            let step = self.group.retry_expired(&expired, &name, &cx, |group, entry, _| {
                let Message { id, mark, tag, .. } = self.log.read(entry).clone();
                let stays = group.claims(&mark, expired.topic.as_str());
                let mark = if stays { mark } else { Lane::NORMAL };
                retries.push(Message { id, mark, tag, is_copy: false, is_retry: true });
                Ok::<_, Infallible>(())
            });
            step.unwrap();
            for retry in retries {
                self.journal.note(format_args!("m{} is retried in {}", retry.id, retry.mark));
                self.log.append(&QueueKey::new(&name, 0), retry);
            }
            self.decide(|_, _| ());
        }
    }
}
