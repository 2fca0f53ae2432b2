//! Acknowledgements on one channel: the client's, and the gateway's own for what it has moved.
//!
//! RabbitMQ closes a channel for a tag that is not outstanding. And a multiple ack or nack covers
//! all lower tags, so the gateway's own must be sent before it.

use std::collections::BTreeMap;

use amq_protocol::protocol::tx;
use bytes::{BufMut, BytesMut};

use super::frame::{Frame, Kind, Malformed, MethodId, id, put_frame, put_method};
use crate::gateway::members::InFlight;

/// A `basic.ack`, `basic.reject` or `basic.nack`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Settlement {
    pub method: MethodId,
    pub tag: u64,
    pub bits: u8,
}

impl Settlement {
    pub fn ack(tag: u64) -> Settlement {
        Settlement { method: id::ACK, tag, bits: 0 }
    }

    /// The message is dead-lettered.
    pub fn reject(tag: u64) -> Settlement {
        Settlement { method: id::REJECT, tag, bits: 0 }
    }

    pub fn read(method: MethodId, frame: Frame<'_>) -> Result<Settlement, Malformed> {
        let mut fields = frame.fields();
        Ok(Settlement { method, tag: fields.u64()?, bits: fields.u8()? })
    }

    pub fn write(self, out: &mut BytesMut, channel: u16) {
        put_frame(out, Kind::Method(self.method), channel, |out| {
            out.put_u64(self.tag);
            out.put_u8(self.bits);
        });
    }

    fn is_multiple(self) -> bool {
        self.method != id::REJECT && self.bits & 1 != 0
    }

    fn requeues(self) -> bool {
        match self.method {
            id::REJECT => self.bits & 1 != 0,
            id::NACK => self.bits & 2 != 0,
            _ => false,
        }
    }
}

/// One message that has been settled. A message of a queue without lanes is not counted.
struct Settled {
    by: Settlement,
    in_flight: Option<InFlight>,
}

impl Settled {
    fn finish(self) {
        if let Some(in_flight) = self.in_flight.filter(|_| !self.by.requeues()) {
            in_flight.finish();
        }
    }
}

/// The open transaction of a transacted channel.
#[derive(Default)]
struct Transaction {
    has_client_work: bool,
    /// RabbitMQ closes the connection for any method that comes before the answer to a commit.
    is_committing: bool,
    by_client: Vec<(u64, Settled)>,
    own: Vec<Settled>,
    /// How many of the gateway's own commits have no answer yet.
    own_commits: usize,
}

#[derive(Default)]
pub(super) struct Ledger {
    /// The deliveries that the client has been sent and must settle.
    held: BTreeMap<u64, Option<InFlight>>,
    /// The gateway's own, which wait until the channel can take them.
    unsent: Vec<Settled>,
    transaction: Option<Transaction>,
}

impl Ledger {
    pub fn hold(&mut self, tag: u64, in_flight: Option<InFlight>) {
        self.held.insert(tag, in_flight);
    }

    /// The gateway settles a delivery that the client never sees.
    pub fn settle_own(&mut self, by: Settlement, in_flight: Option<InFlight>) {
        self.unsent.push(Settled { by, in_flight });
    }

    /// Returns what RabbitMQ must be told in place of the client's `settlement`.
    pub fn settle(&mut self, mut settlement: Settlement) -> Option<Settlement> {
        // To RabbitMQ, tag 0 would also cover the deliveries that wait in the gateway.
        if settlement.is_multiple() && settlement.tag == 0 {
            settlement.tag = *self.held.last_key_value()?.0;
        }
        self.note_client_work();
        let first = if settlement.is_multiple() { 0 } else { settlement.tag };
        for (tag, in_flight) in self.held.extract_if(first..=settlement.tag, |_, _| true) {
            let settled = Settled { by: settlement, in_flight };
            match &mut self.transaction {
                Some(transaction) => transaction.by_client.push((tag, settled)),
                None => settled.finish(),
            }
        }
        Some(settlement)
    }

    /// RabbitMQ requeues all that is outstanding, so its tags must not be used again.
    pub fn recover(&mut self) {
        self.held.clear();
        self.unsent.clear();
    }

    pub fn begin_transactions(&mut self) {
        self.transaction.get_or_insert_default();
    }

    /// The client has sent something that the gateway must not commit for it.
    pub fn note_client_work(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.has_client_work = true;
        }
    }

    pub fn commit(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            (transaction.has_client_work, transaction.is_committing) = (false, true);
            let by_client = transaction.by_client.drain(..).map(|(_, settled)| settled);
            by_client.chain(transaction.own.drain(..)).for_each(Settled::finish);
        }
    }

    /// RabbitMQ has answered a commit. Tells whether it was the client's.
    pub fn committed(&mut self) -> bool {
        let Some(transaction) = &mut self.transaction else { return true };
        // The gateway never commits while the client does, so its own answers come first.
        if transaction.own_commits > 0 {
            transaction.own_commits -= 1;
            return false;
        }
        transaction.is_committing = false;
        true
    }

    pub fn roll_back(&mut self) {
        if let Some(transaction) = &mut self.transaction {
            transaction.has_client_work = false;
            let by_client = transaction.by_client.drain(..);
            self.held.extend(by_client.map(|(tag, settled)| (tag, settled.in_flight)));
            self.unsent.append(&mut transaction.own);
        }
    }

    pub fn is_committing(&self) -> bool {
        self.transaction.as_ref().is_some_and(|transaction| transaction.is_committing)
    }

    /// Sends the gateway's own. On a transacted channel they are committed with the client's open
    /// work, or else at once: until then they use up the prefetch count.
    pub fn flush(&mut self, out: &mut BytesMut, channel: u16) {
        if self.unsent.is_empty() {
            return;
        }
        self.unsent.iter().for_each(|settled| settled.by.write(out, channel));
        match &mut self.transaction {
            Some(open) if open.has_client_work => open.own.append(&mut self.unsent),
            Some(open) => {
                put_method(out, channel, tx::Commit {});
                open.own_commits += 1;
            }
            None => {}
        }
        self.unsent.drain(..).for_each(Settled::finish);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: Settlement = Settlement { method: id::ACK, tag: 0, bits: 1 };

    /// The methods that a flush sends.
    fn flushed(ledger: &mut Ledger) -> Vec<Kind> {
        let mut out = BytesMut::new();
        ledger.flush(&mut out, 1);
        Frame::all(&out).map(|frame| frame.kind).collect()
    }

    #[test]
    fn tag_0_covers_only_what_the_client_holds() {
        let mut ledger = Ledger::default();
        assert_eq!(ledger.settle(ALL), None);
        ledger.hold(1, None);
        ledger.hold(4, None);
        assert_eq!(ledger.settle(ALL), Some(Settlement { tag: 4, ..ALL }));
        assert_eq!(ledger.settle(ALL), None);
    }

    #[test]
    fn no_tag_from_before_a_recover_is_settled() {
        let mut ledger = Ledger::default();
        ledger.hold(1, None);
        ledger.settle_own(Settlement::ack(2), None);
        ledger.recover();
        assert_eq!((flushed(&mut ledger), ledger.settle(ALL)), (vec![], None));
    }

    #[test]
    fn the_gateway_commits_its_own_ack_and_hides_the_answer() {
        let mut ledger = Ledger::default();
        ledger.begin_transactions();
        ledger.settle_own(Settlement::ack(1), None);
        assert_eq!(flushed(&mut ledger), [id::ACK, id::COMMIT].map(Kind::Method));
        ledger.commit();
        assert_eq!([ledger.committed(), ledger.committed()], [false, true]);
    }

    #[test]
    fn the_gateway_never_commits_a_clients_work_and_repeats_what_a_rollback_undid() {
        let mut ledger = Ledger::default();
        ledger.begin_transactions();
        ledger.hold(1, None);
        ledger.settle(Settlement::ack(1));
        ledger.settle_own(Settlement::ack(2), None);
        assert_eq!(flushed(&mut ledger), [Kind::Method(id::ACK)]);
        ledger.roll_back();
        assert_eq!(flushed(&mut ledger), [id::ACK, id::COMMIT].map(Kind::Method));
        assert_eq!(ledger.settle(ALL), Some(Settlement { tag: 1, ..ALL }));
    }
}
