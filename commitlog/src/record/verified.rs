//! A record as the store hands it out.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use bytes::{BufMut, Bytes};

use super::layout::{self, BORN_HOST_V6, Layout, STORE_HOST_V6, at, checked_field};
use super::trailer::{TRAILER_BYTES, Trailer};
use crate::error::Error;
use crate::model::{Label, LogPosition, QueueOffset};
use crate::properties;

/// A verified record. It shares its segment's memory, and stays readable after the segment expires.
#[derive(Clone)]
pub struct Record {
    pub(super) bytes: Bytes,
    pub(super) layout: Layout,
    pub(super) trailer: Trailer,
}

impl Record {
    /// The record as clients get it.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The topic that it was appended to.
    pub fn topic(&self) -> &str {
        self.layout.topic(&self.bytes)
    }

    /// The queue that it was appended to.
    pub fn queue_id(&self) -> u32 {
        u32::from_be_bytes(self.field(at::QUEUE_ID))
    }

    /// Its place in that queue.
    pub fn queue_offset(&self) -> QueueOffset {
        QueueOffset(u64::from_be_bytes(self.field(at::QUEUE_OFFSET)))
    }

    /// Its place in the log.
    pub fn position(&self) -> LogPosition {
        LogPosition(u64::from_be_bytes(self.field(at::POSITION)))
    }

    /// The position just past it, where the next record starts.
    pub fn end(&self) -> LogPosition {
        LogPosition(self.position().0 + (self.bytes.len() + TRAILER_BYTES) as u64)
    }

    /// The application's flag.
    pub fn flag(&self) -> i32 {
        i32::from_be_bytes(self.field(at::FLAG))
    }

    /// RocketMQ's `sysFlag`.
    pub fn sys_flag(&self) -> i32 {
        i32::from_be_bytes(self.field(at::SYS_FLAG))
    }

    /// When the producer made it, in milliseconds since the Unix epoch.
    pub fn born_time(&self) -> i64 {
        i64::from_be_bytes(self.field(at::BORN_TIME))
    }

    /// The producer's address.
    pub fn born_host(&self) -> SocketAddr {
        self.host(at::BORN_HOST, BORN_HOST_V6)
    }

    /// When it was stored, in milliseconds since the Unix epoch.
    pub fn store_time(&self) -> i64 {
        i64::from_be_bytes(self.field(self.layout.store_time))
    }

    /// The broker's address.
    pub fn store_host(&self) -> SocketAddr {
        self.host(self.layout.store_time + 8, STORE_HOST_V6)
    }

    /// How often it had been consumed before it was stored.
    pub fn reconsume_times(&self) -> i32 {
        i32::from_be_bytes(self.field(self.layout.reconsume_times))
    }

    /// The position of its half message, or 0.
    pub fn prepared_position(&self) -> u64 {
        u64::from_be_bytes(self.field(self.layout.reconsume_times + 4))
    }

    /// The body, as it was given.
    pub fn body(&self) -> &[u8] {
        &self.bytes[self.layout.body..self.layout.body_end]
    }

    /// The property text, as it was given.
    pub fn properties(&self) -> &str {
        self.layout.properties(&self.bytes)
    }

    /// The value of one property.
    pub fn property(&self, name: &str) -> Option<&str> {
        properties::get(self.properties(), name)
    }

    /// The label that it was appended with.
    pub fn label(&self) -> Label {
        self.trailer.label
    }

    /// The earlier record that this one completes, such as its half message.
    pub fn settles(&self) -> Option<LogPosition> {
        self.trailer.settles
    }

    /// Whether it is in the key index.
    pub fn keyed(&self) -> bool {
        self.trailer.keyed
    }

    /// A copy of [`Self::bytes`] under another topic, queue and properties.
    pub fn readdressed(
        &self,
        topic: &str,
        queue_id: u32,
        properties: &str,
    ) -> Result<Bytes, Error> {
        let size = self.layout.body_end + layout::ending_len(topic, properties)?;
        let mut copy = Vec::with_capacity(size);
        copy.put_u32(size as u32);
        copy.put_u32(layout::magic(topic));
        copy.put_slice(&self.bytes[at::BODY_CRC..at::QUEUE_ID]);
        copy.put_u32(queue_id);
        copy.put_slice(&self.bytes[at::FLAG..self.layout.body_end]);
        copy.resize(size, 0);
        layout::put_ending(
            &mut layout::Cursor(&mut copy[self.layout.body_end..]),
            topic,
            properties,
        );
        Ok(copy.into())
    }

    pub(crate) fn queue_serial(&self) -> u64 {
        self.trailer.queue_serial
    }

    fn field<const N: usize>(&self, at: usize) -> [u8; N] {
        checked_field(&self.bytes, at)
    }

    fn host(&self, at: usize, v6_bit: i32) -> SocketAddr {
        let (ip, port_at) = match self.sys_flag() & v6_bit {
            0 => (IpAddr::from(self.field::<4>(at)), at + 4),
            _ => (IpAddr::from(self.field::<16>(at)), at + 16),
        };
        SocketAddr::new(ip, u32::from_be_bytes(self.field(port_at)) as u16)
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Record")
            .field("topic", &self.topic())
            .field("queue_id", &self.queue_id())
            .field("queue_offset", &self.queue_offset())
            .field("position", &self.position())
            .finish_non_exhaustive()
    }
}
