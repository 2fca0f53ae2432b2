//! Where the fields of Apache's record layout are.

use std::net::{IpAddr, SocketAddr};

use crate::error::Error;
use crate::properties;

const MAX_TOPIC_BYTES: usize = 255;
const MAX_V1_TOPIC_BYTES: usize = 127;
pub(super) const MAGIC_V1: u32 = 0xDAA3_20A7;
/// Has a two-byte topic length. Only Java 5.x clients read it, so only long topics get it.
pub(super) const MAGIC_V2: u32 = 0xDAA3_20AB;
pub(crate) const BORN_HOST_V6: i32 = 0x10;
pub(crate) const STORE_HOST_V6: i32 = 0x20;

/// Where the fields before the first host are. Later ones move with the hosts' lengths.
pub(super) mod at {
    pub const MAGIC: usize = 4;
    pub const BODY_CRC: usize = 8;
    pub const QUEUE_ID: usize = 12;
    pub const FLAG: usize = 16;
    pub const QUEUE_OFFSET: usize = 20;
    pub const POSITION: usize = 28;
    pub const SYS_FLAG: usize = 36;
    pub const BORN_TIME: usize = 40;
    pub const BORN_HOST: usize = 48;
}

/// The `N` bytes at `at`, if they are there.
pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// Where the movable parts of one record start.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub store_time: usize,
    pub reconsume_times: usize,
    pub body: usize,
    pub body_end: usize,
    pub topic: usize,
    pub topic_end: usize,
}

impl Layout {
    /// The layout of `record`, if its lengths add up to exactly its size.
    pub fn of(record: &[u8]) -> Option<Self> {
        let sys_flag = i32::from_be_bytes(field(record, at::SYS_FLAG)?);
        let host_len = |v6_bit: i32| if sys_flag & v6_bit == 0 { 8 } else { 20 };
        let store_time = at::BORN_HOST + host_len(BORN_HOST_V6);
        let reconsume_times = store_time + 8 + host_len(STORE_HOST_V6);
        let body = reconsume_times + 16;
        let body_end = body.checked_add(u32::from_be_bytes(field(record, body - 4)?) as usize)?;
        let (topic_len, topic) = match u32::from_be_bytes(field(record, at::MAGIC)?) {
            MAGIC_V1 => (u16::from(*record.get(body_end)?), body_end + 1),
            MAGIC_V2 => (u16::from_be_bytes(field(record, body_end)?), body_end + 2),
            _ => return None,
        };
        let topic_end = topic + usize::from(topic_len);
        let properties_len = usize::from(u16::from_be_bytes(field(record, topic_end)?));
        (topic_end + 2 + properties_len == record.len()).then_some(Self {
            store_time,
            reconsume_times,
            body,
            body_end,
            topic,
            topic_end,
        })
    }

    pub fn topic<'a>(&self, record: &'a [u8]) -> &'a str {
        text(&record[self.topic..self.topic_end])
    }

    pub fn properties<'a>(&self, record: &'a [u8]) -> &'a str {
        text(&record[self.topic_end + 2..])
    }
}

/// The properties and the body of a record that may be damaged.
pub(crate) fn unverified_content(record: &[u8]) -> Option<(&str, &[u8])> {
    // The properties are at the end. Loading that now overlaps its cache miss with the header's.
    std::hint::black_box(record.last().copied());
    let layout = Layout::of(record)?;
    Some((layout.properties(record), &record[layout.body..layout.body_end]))
}

/// A field of a record whose layout has been checked.
pub(super) fn checked_field<const N: usize>(record: &[u8], at: usize) -> [u8; N] {
    field(record, at).expect("the layout was checked")
}

/// Text in a verified record, which was written from a `str`.
fn text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

pub(crate) fn check_topic(topic: &str) -> Result<(), Error> {
    Error::check_size("a topic name", topic.len(), MAX_TOPIC_BYTES)
}

pub(crate) fn magic(topic: &str) -> u32 {
    if topic.len() > MAX_V1_TOPIC_BYTES { MAGIC_V2 } else { MAGIC_V1 }
}

/// The length of what follows a record's body.
pub(crate) fn ending_len(topic: &str, properties: &str) -> Result<usize, Error> {
    check_topic(topic)?;
    Error::check_size("a property text", properties.len(), properties::MAX_BYTES)?;
    let topic_prefix = if magic(topic) == MAGIC_V2 { 2 } else { 1 };
    Ok(topic_prefix + topic.len() + 2 + properties.len())
}

#[inline]
pub(crate) fn put_ending(out: &mut Cursor<'_>, topic: &str, properties: &str) {
    match magic(topic) {
        MAGIC_V2 => out.put(&(topic.len() as u16).to_be_bytes()),
        _ => out.put(&[topic.len() as u8]),
    }
    out.put(topic.as_bytes());
    out.put(&(properties.len() as u16).to_be_bytes());
    out.put(properties.as_bytes());
}

/// The part of a buffer that is still to be filled.
pub(crate) struct Cursor<'a>(pub &'a mut [u8]);

impl Cursor<'_> {
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) {
        let (filled, rest) = std::mem::take(&mut self.0).split_at_mut(bytes.len());
        filled.copy_from_slice(bytes);
        self.0 = rest;
    }

    /// The C++ client cannot read IPv6 hosts, so an IPv4 peer of a dual-stack socket is unmapped.
    #[inline(always)]
    pub fn put_host(&mut self, host: SocketAddr) {
        match host.ip().to_canonical() {
            IpAddr::V4(ip) => self.put(&ip.octets()),
            IpAddr::V6(ip) => self.put(&ip.octets()),
        }
        self.put(&u32::from(host.port()).to_be_bytes());
    }
}
