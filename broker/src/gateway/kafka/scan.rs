//! Reads a partition for the gateway itself, since Kafka has no index of headers.

use std::collections::BTreeSet;

use super::batch::{BadBatch, Batch};
use super::cluster::Cluster;
use super::fetching::batches;
use super::ledgers::PartitionId;
use crate::gateway::marking::MarkHeaders;
use crate::gateway::{Error, Result};
use crate::model::Lane;
use crate::route::Endpoint;
use crate::sys::blocking;

/// How much of one partition is read to count a lag. Every offset beyond that counts as one record.
const MAX_COUNTED_BYTES: usize = 16 * 1024 * 1024;

/// Whether a scan looks for the record with this offset and mark.
pub(super) type Wanted<'a> = &'a (dyn Fn(i64, &Lane) -> bool + Sync);

pub(super) struct Scan<'a> {
    pub cluster: &'a Cluster,
    pub marks: &'a MarkHeaders,
    pub id: &'a PartitionId,
    pub leader: Option<&'a Endpoint>,
}

impl Scan<'_> {
    fn leader(&self) -> Result<&Endpoint> {
        let (topic, index) = self.id;
        self.leader
            .ok_or_else(|| Error::Upstream(format!("partition {index} of {topic} has no leader")))
    }

    /// The offsets of the batch's wanted records, from `from` on.
    fn search(&self, batch: Batch<'_>, from: i64, wanted: Wanted<'_>) -> Result<Vec<i64>> {
        let search = || {
            let mut found = Vec::new();
            for record in batch.unpack()?.iter() {
                let record = record?;
                if record.offset >= from && wanted(record.offset, &self.marks.of_record(&record)) {
                    found.push(record.offset);
                }
            }
            Ok(found)
        };
        if batch.is_control() {
            return Ok(Vec::new());
        }
        let (topic, index) = self.id;
        search().map_err(|cause: BadBatch| {
            Error::Upstream(format!("in partition {index} of {topic}, {cause}"))
        })
    }

    /// The first wanted offset, or else one before which there is none. Also returns the log's end.
    /// Records of open and aborted transactions count, since some consumers read them.
    pub async fn first(&self, mut from: i64, wanted: Wanted<'_>) -> Result<(i64, i64)> {
        let mut log_end = None;
        while let Some(data) = self.cluster.fetch(self.id, self.leader()?, from, false).await? {
            let end = *log_end.get_or_insert(data.high_watermark);
            let mut found = batches(&data)
                .map(|batch| self.search(batch, from, wanted).map(|all| all.first().copied()));
            if let Some(first) = blocking(|| found.find_map(Result::transpose)) {
                return Ok((first?, end));
            }
            drop(found);
            let Some(last) = batches(&data).last() else {
                return Ok((from.max(data.log_start_offset), end));
            };
            from = last.next_offset();
            if from >= end {
                break;
            }
        }
        Ok((from, log_end.unwrap_or(from)))
    }

    /// How many wanted records a consumer of committed transactions has yet to read.
    pub async fn count(&self, mut from: i64, wanted: Wanted<'_>) -> Result<u64> {
        let (mut count, mut bytes) = (0, 0);
        while let Some(data) = self.cluster.fetch(self.id, self.leader()?, from, true).await? {
            let Some(next) = batches(&data).last().map(Batch::next_offset) else { break };
            let mut aborted = BTreeSet::from_iter(
                data.aborted_transactions
                    .iter()
                    .flatten()
                    .map(|each| (*each.producer_id, each.first_offset)),
            );
            blocking(|| {
                for batch in batches(&data) {
                    bytes += batch.0.len();
                    let producer = batch.transaction();
                    let own = producer.and_then(|id| {
                        aborted.range((id, i64::MIN)..=(id, batch.first_offset())).next().copied()
                    });
                    match own {
                        Some(transaction) if batch.is_control() => _ = aborted.remove(&transaction),
                        Some(_) => {}
                        None => count += self.search(batch, from, wanted)?.len() as u64,
                    }
                }
                Ok::<_, Error>(())
            })?;
            from = next;
            if from >= data.last_stable_offset || bytes >= MAX_COUNTED_BYTES {
                return Ok(count + (data.last_stable_offset - from).max(0).cast_unsigned());
            }
        }
        Ok(count)
    }

    pub async fn log_end(&self, from: i64) -> Result<i64> {
        let data = self.cluster.fetch(self.id, self.leader()?, from, true).await?;
        Ok(data.map_or(from, |data| data.last_stable_offset))
    }
}
