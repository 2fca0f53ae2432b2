//! Record batches of format 2. A batch is edited in place of being encoded anew, so that its header
//! stays as it is. Idempotence, transactions and offsets all depend on that header.

use std::borrow::Cow;
use std::io;

use bytes::{Buf, BufMut};
use crc_fast::CrcAlgorithm;

use super::codec::Codec;

/// Where the fields of a batch's header begin.
mod at {
    pub const LENGTH: usize = 8;
    pub const LEADER_EPOCH: usize = 12;
    pub const FORMAT: usize = 16;
    pub const CHECKSUM: usize = 17;
    pub const ATTRIBUTES: usize = 21;
    pub const FLAGS: usize = 22;
    pub const LAST_OFFSET_DELTA: usize = 23;
    pub const PRODUCER: usize = 43;
    pub const COUNT: usize = 57;
    pub const RECORDS: usize = 61;
}

const FORMAT: u8 = 2;
const CODEC_MASK: u8 = 0x07;
const TRANSACTIONAL: u8 = 0x10;
const CONTROL: u8 = 0x20;
/// librdkafka fills a batch nearly to the broker's default limit, and cannot split one that is
/// refused. So a plain batch that grows past this is compressed.
const USUAL_LIMIT: usize = 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub(super) enum BadBatch {
    #[error("a batch has a message format before version 2")]
    OldFormat,
    #[error("a batch is damaged")]
    Damaged,
    #[error("a batch's records cannot be decompressed: {0}")]
    Codec(#[from] io::Error),
}

#[derive(Clone, Copy)]
pub(super) struct Batch<'a>(pub &'a [u8]);

impl<'a> Batch<'a> {
    /// The whole batches in `bytes`. Kafka may cut the last one of an answer short.
    pub fn all(mut bytes: &'a [u8]) -> impl Iterator<Item = Batch<'a>> + Clone {
        std::iter::from_fn(move || {
            let length = bytes.get(at::LENGTH..)?.try_get_u32().ok()? as usize;
            let batch = bytes.split_off(..at::LEADER_EPOCH.saturating_add(length))?;
            (batch.len() > at::FORMAT).then_some(Batch(batch))
        })
    }

    fn field(self, at: usize) -> &'a [u8] {
        &self.0[at..]
    }

    fn has_header(self) -> bool {
        self.0[at::FORMAT] == FORMAT && self.0.len() >= at::RECORDS
    }

    fn has_flag(self, flag: u8) -> bool {
        self.has_header() && self.0[at::FLAGS] & flag != 0
    }

    pub fn first_offset(self) -> i64 {
        self.field(0).get_i64()
    }

    /// In the older formats, the first field is the last offset.
    pub fn next_offset(self) -> i64 {
        let delta = if self.has_header() { self.field(at::LAST_OFFSET_DELTA).get_i32() } else { 0 };
        self.first_offset().saturating_add(i64::from(delta) + 1)
    }

    /// Whether it only ends a transaction.
    pub fn is_control(self) -> bool {
        self.has_flag(CONTROL)
    }

    /// Its producer, if it is a part of a transaction.
    pub fn transaction(self) -> Option<i64> {
        self.has_flag(TRANSACTIONAL).then(|| self.field(at::PRODUCER).get_i64())
    }

    /// How many records it has for a consumer.
    pub fn count(self) -> u64 {
        if self.has_header() && !self.is_control() {
            self.field(at::COUNT).get_u32().into()
        } else {
            0
        }
    }

    fn codec(self) -> Result<Codec, BadBatch> {
        Codec::ALL
            .get(usize::from(self.0[at::FLAGS] & CODEC_MASK))
            .copied()
            .ok_or(BadBatch::Damaged)
    }

    /// Checks the batch, so that an edit does not give damaged bytes a good checksum.
    pub fn unpack(self) -> Result<Records<'a>, BadBatch> {
        if self.0[at::FORMAT] < FORMAT {
            return Err(BadBatch::OldFormat);
        }
        if !self.has_header() || self.field(at::CHECKSUM).get_u32() != checksum(self.0) {
            return Err(BadBatch::Damaged);
        }
        let plain = self.codec()?.unpack(self.field(at::RECORDS))?;
        Ok(Records { first_offset: self.first_offset(), plain })
    }

    /// Writes the batch with each record as `edit` says. One that loses all of its records is
    /// written too, as after a compaction, so that a consumer goes past it.
    pub fn rewrite<'e>(
        self,
        out: &mut Vec<u8>,
        mut edit: impl FnMut(&Record<'_>) -> Edit<'e>,
    ) -> Result<(), BadBatch> {
        let records = self.unpack()?;
        let (mut plain, mut count, mut is_changed) =
            (Vec::with_capacity(records.plain.len()), 0, false);
        for record in records.iter() {
            let record = record?;
            let edit = edit(&record);
            is_changed |= !matches!(edit, Edit::Keep);
            match edit {
                Edit::Keep => put_bytes(&mut plain, record.bytes),
                Edit::Drop => continue,
                Edit::AddHeader(name, value) => {
                    put_bytes(&mut plain, &record.with_header(name, &value))
                }
            }
            count += 1;
        }
        if !is_changed {
            out.put_slice(self.0);
            return Ok(());
        }
        let has_outgrown = self.0.len() <= USUAL_LIMIT && at::RECORDS + plain.len() > USUAL_LIMIT;
        let codec = match self.codec()? {
            _ if count == 0 => Codec::Plain,
            Codec::Plain if has_outgrown => Codec::Lz4,
            codec => codec,
        };
        Ok(put_batch(out, &self.0[..at::RECORDS], codec, count, &plain)?)
    }
}

fn put_batch(
    out: &mut Vec<u8>,
    header: &[u8],
    codec: Codec,
    count: u32,
    plain: &[u8],
) -> io::Result<()> {
    let start = out.len();
    out.put_slice(header);
    codec.pack(plain, out)?;
    let batch = &mut out[start..];
    batch[at::FLAGS] = batch[at::FLAGS] & !CODEC_MASK | codec as u8;
    let length = (batch.len() - at::LEADER_EPOCH) as u32;
    (&mut batch[at::LENGTH..]).put_u32(length);
    (&mut batch[at::COUNT..]).put_u32(count);
    let checksum = checksum(batch);
    (&mut batch[at::CHECKSUM..]).put_u32(checksum);
    Ok(())
}

fn checksum(batch: &[u8]) -> u32 {
    crc_fast::checksum(CrcAlgorithm::Crc32Iscsi, &batch[at::ATTRIBUTES..]) as u32
}

pub(super) enum Edit<'a> {
    Keep,
    Drop,
    AddHeader(&'a str, String),
}

/// The records of one batch, decompressed.
pub(super) struct Records<'a> {
    first_offset: i64,
    plain: Cow<'a, [u8]>,
}

impl Records<'_> {
    /// It must not be used after an error.
    pub fn iter(&self) -> impl Iterator<Item = Result<Record<'_>, BadBatch>> {
        let mut rest = &self.plain[..];
        std::iter::from_fn(move || {
            (!rest.is_empty())
                .then(|| Record::read(&mut rest, self.first_offset).ok_or(BadBatch::Damaged))
        })
    }
}

pub(super) struct Record<'a> {
    pub offset: i64,
    pub key: Option<&'a [u8]>,
    /// All of it but its length.
    bytes: &'a [u8],
    /// Where the number of headers is in `bytes`.
    headers_at: usize,
    header_count: i64,
    headers: &'a [u8],
}

impl<'a> Record<'a> {
    fn read(rest: &mut &'a [u8], first_offset: i64) -> Option<Record<'a>> {
        let bytes = get_bytes(rest)??;
        let mut fields = bytes.get(1..)?;
        let (_time, offset_delta) = (get_number(&mut fields)?, get_number(&mut fields)?);
        let (key, _value) = (get_bytes(&mut fields)?, get_bytes(&mut fields)?);
        let headers_at = bytes.len() - fields.len();
        let header_count = get_number(&mut fields)?;
        let offset = first_offset.checked_add(offset_delta)?;
        let record = Record { offset, key, bytes, headers_at, header_count, headers: fields };
        (record.headers().count() as i64 == header_count).then_some(record)
    }

    /// A header without a value has an empty one here.
    pub fn headers(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut rest = self.headers;
        std::iter::from_fn(move || {
            Some((get_bytes(&mut rest)??, get_bytes(&mut rest)?.unwrap_or_default()))
        })
    }

    /// Of several headers with this name, the last one counts, as it does in Kafka's clients.
    pub fn header(&self, name: &str) -> Option<Cow<'a, str>> {
        let (_, value) = self.headers().filter(|&(each, _)| each == name.as_bytes()).last()?;
        Some(String::from_utf8_lossy(value))
    }

    fn with_header(&self, name: &str, value: &str) -> Vec<u8> {
        let mut bytes = self.bytes[..self.headers_at].to_vec();
        put_number(&mut bytes, self.header_count + 1);
        bytes.put_slice(self.headers);
        put_bytes(&mut bytes, name.as_bytes());
        put_bytes(&mut bytes, value.as_bytes());
        bytes
    }
}

/// A number in zigzag form, with 7 bits in each byte.
fn get_number(bytes: &mut &[u8]) -> Option<i64> {
    let mut number = 0;
    for shift in (0..u64::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((number >> 1).cast_signed() ^ -(number & 1).cast_signed());
        }
    }
    None
}

fn put_number(out: &mut Vec<u8>, number: i64) {
    let mut rest = ((number << 1) ^ (number >> 63)).cast_unsigned();
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}

/// The inner `None` is Kafka's null.
fn get_bytes<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match usize::try_from(get_number(bytes)?) {
        Ok(length) => bytes.split_off(..length).map(Some),
        Err(_) => Some(None),
    }
}

fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_number(out, bytes.len() as i64);
    out.put_slice(bytes);
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::codec::MAX_PLAIN_BYTES;
    use super::*;

    /// A transactional batch at offset 100, whose records have values of these sizes.
    fn batch(codec: Codec, sizes: &[usize]) -> Vec<u8> {
        let mut plain = Vec::new();
        for (delta, &size) in sizes.iter().enumerate() {
            let mut record = vec![0, 0];
            put_number(&mut record, delta as i64);
            put_number(&mut record, -1);
            put_bytes(&mut record, &vec![b'x'; size]);
            put_number(&mut record, 0);
            put_bytes(&mut plain, &record);
        }
        with_records(codec, sizes.len() as u32, &plain)
    }

    fn with_records(codec: Codec, count: u32, plain: &[u8]) -> Vec<u8> {
        let (mut header, mut out) = ([0; at::RECORDS], Vec::new());
        (header[7], header[at::FORMAT], header[at::FLAGS]) = (100, FORMAT, TRANSACTIONAL);
        (&mut header[at::LAST_OFFSET_DELTA..]).put_u32(count - 1);
        (&mut header[at::PRODUCER..]).put_i64(7);
        put_batch(&mut out, &header, codec, count, plain).unwrap();
        out
    }

    fn rewritten(batch: &[u8], edit: impl Fn(i64) -> Edit<'static>) -> Result<Vec<u8>, BadBatch> {
        let mut out = Vec::new();
        Batch(batch).rewrite(&mut out, |record| edit(record.offset)).map(|()| out)
    }

    fn stamp(_: i64) -> Edit<'static> {
        Edit::AddHeader("lane", "gray".to_owned())
    }

    #[test]
    fn an_edit_keeps_the_codec_the_offsets_and_the_producer() {
        for codec in Codec::ALL {
            let edit = |offset| {
                [Edit::Keep, stamp(offset), Edit::Drop]
                    .into_iter()
                    .nth(offset as usize - 100)
                    .unwrap()
            };
            let bytes = rewritten(&batch(codec, &[70_000; 3]), edit).unwrap();
            let batch = Batch::all(&bytes).next().unwrap();
            let header =
                (batch.codec().unwrap(), batch.next_offset(), batch.transaction(), batch.count());
            assert_eq!(header, (codec, 103, Some(7), 2));
            let records = batch.unpack().unwrap();
            let read =
                records.iter().map(Result::unwrap).map(|each| (each.offset, each.header("lane")));
            assert_eq!(Vec::from_iter(read), [(100, None), (101, Some("gray".into()))]);
        }
    }

    #[test]
    fn a_batch_that_loses_every_record_keeps_its_header() {
        let bytes = rewritten(&batch(Codec::Gzip, &[5; 3]), |_| Edit::Drop).unwrap();
        assert_eq!((bytes.len(), Batch(&bytes).next_offset(), Batch(&bytes).count()), (61, 103, 0));
    }

    #[test]
    fn a_plain_batch_that_outgrows_the_usual_limit_is_compressed() {
        let full = batch(Codec::Plain, &[USUAL_LIMIT - 75]);
        assert!(full.len() <= USUAL_LIMIT);
        assert_eq!(Batch(&rewritten(&full, stamp).unwrap()).codec().unwrap(), Codec::Lz4);
    }

    #[test]
    fn a_batch_that_is_damaged_old_or_inflates_too_far_is_refused() {
        let (mut damaged, mut old) = (batch(Codec::Plain, &[5]), batch(Codec::Plain, &[5]));
        damaged[at::RECORDS + 7] ^= 1;
        old[at::FORMAT] = 1;
        let cause = |batch: &[u8]| rewritten(batch, stamp).unwrap_err().to_string();
        assert_eq!(cause(&damaged), "a batch is damaged");
        assert_eq!(cause(&old), "a batch has a message format before version 2");
        for codec in [Codec::Lz4, Codec::Snappy] {
            assert!(cause(&batch(codec, &[MAX_PLAIN_BYTES])).ends_with("more than 32 MiB"));
        }
    }

    proptest! {
        #[test]
        fn any_records_are_refused_or_stay_readable(plain: Vec<u8>, codec in 0..5u8) {
            let mut bytes = with_records(Codec::Plain, 1, &plain);
            bytes[at::FLAGS] |= codec;
            let checksum = checksum(&bytes);
            (&mut bytes[at::CHECKSUM..]).put_u32(checksum);
            if let Ok(bytes) = rewritten(&bytes, stamp) {
                prop_assert!(Batch(&bytes).unpack().unwrap().iter().all(|record| record.is_ok()));
            }
        }
    }
}
