//! Reads the records in the body of a pull, pop or lookup, borrowing from it.

use std::net::SocketAddr;

use super::offset_id::read_host;
use super::{OffsetId, properties};
use crate::cursor::Cursor;

const MAGIC: u32 = 0xDAA3_20A7;
/// Marks a record whose topic has a two-byte length.
const MAGIC_LONG_TOPIC: u32 = 0xDAA3_20AB;
const BORN_HOST_IPV6: i32 = 0x10;
const STORE_HOST_IPV6: i32 = 0x20;

/// A stored message, as clients get it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Record<'a> {
    /// The body's CRC-32 without its top bit, as the broker noted it; it is not checked here.
    pub body_crc32: i32,
    /// Its queue.
    pub queue_id: i32,
    /// The application's own flag.
    pub flag: i32,
    /// Its place in the queue.
    pub queue_offset: i64,
    /// Its place in the broker's log.
    pub log_position: i64,
    /// Compression, transaction state and address families.
    pub sys_flag: i32,
    /// When the producer made it.
    pub born_timestamp: i64,
    /// Where it came from.
    pub born_host: SocketAddr,
    /// When the broker stored it.
    pub store_timestamp: i64,
    /// The broker's advertised address.
    pub store_host: SocketAddr,
    /// How often it has been retried.
    pub reconsume_times: i32,
    /// For a committed message, where its half message is in the log.
    pub prepared_position: i64,
    /// The body as it was sent, so compressed if bit 0 of `sys_flag` is set.
    pub body: &'a [u8],
    /// Its topic.
    pub topic: &'a str,
    /// See [`properties`].
    pub properties: &'a str,
}

impl<'a> Record<'a> {
    /// The value of one property.
    pub fn property(&self, name: &str) -> Option<&'a str> {
        properties::get(self.properties, name)
    }

    /// The id that the broker gave it.
    pub fn offset_id(&self) -> OffsetId {
        OffsetId { store_host: self.store_host, log_position: self.log_position.cast_unsigned() }
    }
}

/// Bytes that are not a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the record at byte {at} of the body is cut short or damaged")]
pub struct RecordError {
    /// Where it starts.
    pub at: usize,
}

/// The records of a body, ending at the first error.
pub fn records(body: &[u8]) -> impl Iterator<Item = Result<Record<'_>, RecordError>> + Clone {
    let mut rest = body;
    std::iter::from_fn(move || {
        let mut cursor = Cursor(Some(rest).filter(|rest| !rest.is_empty())?);
        let record = read_record(&mut cursor).ok_or(RecordError { at: body.len() - rest.len() });
        rest = if record.is_ok() { cursor.0 } else { &[] };
        Some(record)
    })
}

#[inline]
fn read_record<'a>(cursor: &mut Cursor<'a>) -> Option<Record<'a>> {
    let available = cursor.0.len();
    let size = usize::try_from(cursor.i32()?).ok()?;
    let magic = cursor.i32()?.cast_unsigned();
    let body_crc32 = cursor.i32()?;
    let queue_id = cursor.i32()?;
    let flag = cursor.i32()?;
    let queue_offset = cursor.i64()?;
    let log_position = cursor.i64()?;
    let sys_flag = cursor.i32()?;
    let record = Record {
        body_crc32,
        queue_id,
        flag,
        queue_offset,
        log_position,
        sys_flag,
        born_timestamp: cursor.i64()?,
        born_host: read_host(cursor, sys_flag & BORN_HOST_IPV6 != 0)?,
        store_timestamp: cursor.i64()?,
        store_host: read_host(cursor, sys_flag & STORE_HOST_IPV6 != 0)?,
        reconsume_times: cursor.i32()?,
        prepared_position: cursor.i64()?,
        body: cursor.prefixed(Cursor::i32)?,
        topic: match magic {
            MAGIC => str::from_utf8(cursor.prefixed(Cursor::u8)?).ok()?,
            MAGIC_LONG_TOPIC => str::from_utf8(cursor.prefixed(Cursor::i16)?).ok()?,
            _ => return None,
        },
        properties: str::from_utf8(cursor.prefixed(Cursor::i16)?).ok()?,
    };
    // Clients read field by field and ignore the size. If the two disagree, they misread all later records.
    (available - cursor.0.len() == size).then_some(record)
}
