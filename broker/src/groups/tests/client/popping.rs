//! Popping from every broker, and acknowledging message by message.

use super::Client;
use crate::groups::tests::broker::Broker;
use crate::groups::tests::journal::Fact;

/// It stops popping while it has this many unacknowledged messages.
const UNACKED_LIMIT: usize = 8;

impl Client {
    pub(super) fn pop(&mut self, brokers: &mut [Broker]) {
        for broker in brokers.iter_mut().filter(|broker| broker.is_up()) {
            if self.unacked.len() < UNACKED_LIMIT {
                match broker.pop(&self.profile) {
                    Some(receipts) => self.unacked.extend(receipts),
                    // It loses its assignment too, which makes it send a heartbeat.
                    None => self.heartbeat_at = 0,
                }
            }
        }
    }

    pub(super) fn consume_popped(&mut self, brokers: &mut [Broker]) {
        let count = if self.stalled { 0 } else { self.profile.batch.min(self.unacked.len()) };
        for _ in 0..count {
            // Concurrent listeners finish in any order, and some fail.
            let concurrent = !self.profile.orderly;
            let index = if concurrent { self.rng.usize(..self.unacked.len()) } else { 0 };
            let receipt = self.unacked.remove(index);
            if concurrent && self.rng.u8(..5) == 0 {
                continue;
            }
            self.journal.record(Fact::Consumed { client: self.profile.id.clone(), id: receipt.id });
            let broker = &mut brokers[receipt.place.broker];
            if broker.is_up() {
                broker.acknowledge(&receipt);
            }
        }
    }
}
