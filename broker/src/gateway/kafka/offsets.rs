//! The requests that read and commit a group's offsets. A lane's are those of its own group.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::messages::{
    AddOffsetsToTxnRequest, EndTxnRequest, EndTxnResponse, OffsetCommitRequest,
    OffsetCommitResponse, OffsetFetchRequest, OffsetFetchResponse, TxnOffsetCommitRequest,
    TxnOffsetCommitResponse,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;
use super::ledgers::Offsets;
use super::membership::lane_of;
use super::wire::{Call, Exchange, Result, group_id, invalid};
use crate::gateway::GroupLane;

/// Kafka's longest transaction, by default.
const TRANSACTION_MEMORY: Duration = Duration::from_mins(15);

/// The offsets of a request that Kafka's answer has accepted. Both kinds of commit have these fields.
macro_rules! accepted {
    ($request:expr, $answer:expr) => {{
        let mut offsets = Offsets::from_iter($request.topics.iter().flat_map(|topic| {
            let partitions = topic.partitions.iter();
            partitions
                .map(|each| ((topic.name.to_string(), each.partition_index), each.committed_offset))
        }));
        for topic in &$answer.topics {
            for refused in topic.partitions.iter().filter(|each| each.error_code != 0) {
                offsets.remove(&(topic.name.to_string(), refused.partition_index));
            }
        }
        offsets
    }};
}

struct Commit {
    key: GroupLane,
    /// See [`Seat::joined`](super::roster::Seat::joined).
    joined: Option<Instant>,
    offsets: Offsets,
}

/// A producer's id and epoch. The epoch rises when a transaction is abandoned.
type Producer = (i64, i16);

/// The commits that count only when their transactions do.
#[derive(Default)]
pub(super) struct Transactions(Mutex<HashMap<Producer, (Instant, Vec<Commit>)>>);

impl Transactions {
    fn add(&self, producer: Producer, commit: Commit) {
        self.0
            .lock()
            .entry(producer)
            .or_insert_with(|| (Instant::now(), Vec::new()))
            .1
            .push(commit);
    }

    fn take(&self, producer: Producer) -> Vec<Commit> {
        self.0.lock().remove(&producer).map(|(_, commits)| commits).unwrap_or_default()
    }

    pub fn prune(&self) {
        self.0.lock().retain(|_, (began, _)| began.elapsed() < TRANSACTION_MEMORY);
    }
}

pub(super) fn fetch(connection: Arc<Connection>, call: &Call) -> Result<Exchange> {
    let mut request: OffsetFetchRequest = call.decode()?;
    let Some(key) = connection.lane_in(&request.group_id) else { return Ok(call.pass()) };
    request.group_id = group_id(&key);
    Ok(call.send(&request)?.edit(async move |mut answer: OffsetFetchResponse| {
        let (mut stored, mut parts) = (Vec::new(), Vec::new());
        for topic in answer.topics.iter_mut().filter(|_| answer.error_code == 0) {
            for part in topic.partitions.iter_mut().filter(|part| part.error_code == 0) {
                let offset = Some(part.committed_offset).filter(|&offset| offset >= 0);
                stored.push(((topic.name.to_string(), part.partition_index), offset));
                parts.push(part);
            }
        }
        let told = connection.shared.ledgers.tell_offsets(&key, stored).map_err(invalid)?;
        for (part, told) in parts.into_iter().zip(told) {
            if let Some(told) = told.filter(|&told| told != part.committed_offset) {
                // With the epoch of another offset, a client could take the log to be truncated.
                (part.committed_offset, part.committed_leader_epoch) = (told, -1);
            }
        }
        Ok(Some(answer))
    }))
}

pub(super) fn commit(connection: Arc<Connection>, call: &Call) -> Result<Exchange> {
    let mut request: OffsetCommitRequest = call.decode()?;
    let Some((key, seat)) = lane_of(&connection, call, &request.group_id, &request.member_id)
    else {
        return Ok(call.pass());
    };
    request.group_id = group_id(&key);
    Ok(call.send(&request)?.edit(async move |answer: OffsetCommitResponse| {
        let joined = seat.and_then(|seat| seat.joined);
        connection
            .shared
            .ledgers
            .commit(&key, joined, accepted!(request, answer))
            .map_err(invalid)?;
        Ok(None)
    }))
}

pub(super) fn add_to_transaction(connection: &Connection, call: &Call) -> Result<Exchange> {
    let mut request: AddOffsetsToTxnRequest = call.decode()?;
    if let Some(key) = connection.lane_in(&request.group_id) {
        request.group_id = group_id(&key);
    }
    call.send(&request)
}

/// It comes from a producer, which has a client id of its own. Kafka refuses a member of another lane.
pub(super) fn commit_in_transaction(connection: Arc<Connection>, call: &Call) -> Result<Exchange> {
    let mut request: TxnOffsetCommitRequest = call.decode()?;
    let Some(key) = connection.lane_in(&request.group_id) else { return Ok(call.pass()) };
    // An older producer does not name the member, so it may be any.
    let seats = connection.shared.roster.seats(&key.group).into_iter();
    let own = seats.filter(|(id, seat)| {
        seat.lane == key.lane && (request.member_id.is_empty() || request.member_id == **id)
    });
    let joined = own.map(|(_, seat)| seat.joined).min().flatten();
    request.group_id = group_id(&key);
    Ok(call.send(&request)?.edit(async move |answer: TxnOffsetCommitResponse| {
        let offsets = accepted!(request, answer);
        if !offsets.is_empty() {
            let producer = (*request.producer_id, request.producer_epoch);
            connection.shared.transactions.add(producer, Commit { key, joined, offsets });
        }
        Ok(None)
    }))
}

pub(super) fn end_transaction(connection: Arc<Connection>, call: &Call) -> Result<Exchange> {
    let request: EndTxnRequest = call.decode()?;
    // They are taken now, so that a lost answer cannot leave them to the next transaction.
    let commits =
        connection.shared.transactions.take((*request.producer_id, request.producer_epoch));
    Ok(call.pass().edit(async move |answer: EndTxnResponse| {
        if request.committed && answer.error_code == 0 {
            for Commit { key, joined, offsets } in commits {
                connection.shared.ledgers.commit(&key, joined, offsets).map_err(invalid)?;
            }
        }
        Ok(None)
    }))
}
