//! Writes a draft as a frame, directly into the log's buffer.

use std::net::SocketAddr;

use crate::draft::Draft;
use crate::error::Error;
use crate::record::{
    BORN_HOST_V6, Cursor, STORE_HOST_V6, Salt, TRAILER_BYTES, Trailer, ending_len, magic,
    put_ending,
};

/// All that comes before the body, with two IPv4 hosts.
const HEADER_BYTES: usize = 88;
const V6_EXTRA_BYTES: usize = 12;

/// What the store adds to a draft.
pub(crate) struct AssignedFields {
    pub position: u64,
    pub queue_offset: u64,
    pub store_time: i64,
    pub body_crc: u32,
    pub starts_batch: bool,
    pub ends_batch: bool,
}

/// The room that `draft` takes in the log, if the format can hold it.
pub(crate) fn frame_len(draft: &Draft<'_>) -> Result<usize, Error> {
    Ok(header_len(draft)
        + draft.body.len()
        + ending_len(draft.queue.topic(), draft.properties)?
        + TRAILER_BYTES)
}

/// Fills `frame`, which is [`frame_len`] bytes long.
pub(crate) fn encode(frame: &mut [u8], draft: &Draft<'_>, assigned: &AssignedFields, salt: Salt) {
    let topic = draft.queue.topic();
    let size = frame.len() - TRAILER_BYTES;
    let mut out = Cursor(frame);
    out.put(&(size as u32).to_be_bytes());
    out.put(&magic(topic).to_be_bytes());
    // Apache keeps the CRC positive as a Java int.
    out.put(&(assigned.body_crc & 0x7FFF_FFFF).to_be_bytes());
    out.put(&draft.queue.id().to_be_bytes());
    out.put(&draft.flag.to_be_bytes());
    out.put(&assigned.queue_offset.to_be_bytes());
    out.put(&assigned.position.to_be_bytes());
    out.put(&(draft.sys_flag & !(BORN_HOST_V6 | STORE_HOST_V6) | v6_bits(draft)).to_be_bytes());
    out.put(&draft.born_time.to_be_bytes());
    out.put_host(draft.born_host);
    out.put(&assigned.store_time.to_be_bytes());
    out.put_host(draft.store_host);
    out.put(&draft.reconsume_times.to_be_bytes());
    out.put(&draft.prepared_position.to_be_bytes());
    out.put(&(draft.body.len() as u32).to_be_bytes());
    out.put(draft.body);
    put_ending(&mut out, topic, draft.properties);
    let trailer = Trailer {
        label: draft.label,
        settles: draft.settles,
        queue_serial: draft.queue.serial(),
        keyed: draft.keyed,
        starts_batch: assigned.starts_batch,
        ends_batch: assigned.ends_batch,
    };
    trailer.put(&mut out);

    let body = header_len(draft);
    let (covered, crc) = frame.split_at_mut(frame.len() - 4);
    let sum = salt.frame_crc(
        assigned.position,
        assigned.body_crc,
        &covered[..body],
        &covered[body + draft.body.len()..],
    );
    crc.copy_from_slice(&sum.to_be_bytes());
}

fn v6_bits(draft: &Draft<'_>) -> i32 {
    let bit_if_v6 =
        |host: SocketAddr, bit: i32| if host.ip().to_canonical().is_ipv6() { bit } else { 0 };
    bit_if_v6(draft.born_host, BORN_HOST_V6) | bit_if_v6(draft.store_host, STORE_HOST_V6)
}

fn header_len(draft: &Draft<'_>) -> usize {
    HEADER_BYTES + V6_EXTRA_BYTES * v6_bits(draft).count_ones() as usize
}
