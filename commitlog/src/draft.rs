//! The input of an append.

use std::net::SocketAddr;

use crate::model::{Label, LogPosition};
use crate::queue::Queue;

/// A message to append. Times are milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug)]
pub struct Draft<'a> {
    /// The queue to append it to.
    pub queue: &'a Queue,
    /// The application's flag.
    pub flag: i32,
    /// RocketMQ's `sysFlag`. The store sets the two IPv6 bits from the hosts that it writes.
    pub sys_flag: i32,
    /// When the producer made it.
    pub born_time: i64,
    /// The producer's address.
    pub born_host: SocketAddr,
    /// The broker's address as clients know it.
    pub store_host: SocketAddr,
    /// How often it has been consumed before.
    pub reconsume_times: i32,
    /// The position of its half message, or 0.
    pub prepared_position: u64,
    /// The body, stored as given.
    pub body: &'a [u8],
    /// The properties, in the form that [`properties`](crate::properties) reads.
    pub properties: &'a str,
    /// The caller's label. Clients never see it.
    pub label: Label,
    /// An earlier record that this one completes, such as its half message. The store only keeps the link.
    pub settles: Option<LogPosition>,
    /// Whether [`Store::find_by_key`](crate::Store::find_by_key) finds it.
    pub keyed: bool,
}
