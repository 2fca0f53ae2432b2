//! One connection's part of `maxConnectionMemoryBytes`: the requests that it is reading or
//! serving, and the replies that its client has not taken yet.

use std::sync::Arc;

use bytes::Bytes;
use graymq_remoting::connection::{MemoryBudget, Reservation};
use parking_lot::Mutex;

/// At this many bytes, a connection's further calls are refused as busy.
const MAX_CONNECTION_BYTES: usize = 64 << 20;

struct Usage {
    bytes: usize,
    reservation: Reservation,
    /// The bytes that have been taken or given back since the last look at the progress.
    moved_bytes: usize,
}

#[derive(Clone)]
pub(super) struct ConnectionMemory(Arc<Mutex<Usage>>);

/// Counts some bytes until it is dropped.
pub(super) struct Counted {
    memory: ConnectionMemory,
    bytes: usize,
}

impl ConnectionMemory {
    pub fn new(budget: &MemoryBudget) -> ConnectionMemory {
        let usage = Usage { bytes: 0, reservation: Reservation::new(budget), moved_bytes: 0 };
        ConnectionMemory(Arc::new(Mutex::new(usage)))
    }

    /// It counts nothing yet.
    pub fn counter(&self) -> Counted {
        Counted { memory: self.clone(), bytes: 0 }
    }

    /// Counts a part of a reply until it has been written, whether or not there is room for it.
    pub fn until_sent(&self, data: Bytes) -> Bytes {
        let mut usage = self.0.lock();
        usage.bytes += data.len();
        let total = usage.bytes;
        usage.reservation.set(total);
        let counted = Counted { memory: self.clone(), bytes: data.len() };
        Bytes::from_owner(Unsent { data, _counted: counted })
    }

    /// Whether a reply of unknown size may be begun.
    pub fn has_room(&self) -> bool {
        let usage = self.0.lock();
        usage.bytes < MAX_CONNECTION_BYTES && !usage.reservation.is_over_budget()
    }

    /// Whether the connection takes from the shared memory, and fewer than `min_bytes` have moved
    /// since the last call.
    pub fn is_stalled(&self, min_bytes: usize) -> bool {
        let mut usage = self.0.lock();
        std::mem::take(&mut usage.moved_bytes) < min_bytes && usage.reservation.is_counted()
    }
}

impl Counted {
    /// Counts `more` bytes, if there is room for them.
    pub fn try_add(&mut self, more: usize) -> bool {
        let mut usage = self.memory.0.lock();
        let total = usage.bytes + more;
        let fits = total <= MAX_CONNECTION_BYTES
            && (total <= usage.reservation.bytes() || usage.reservation.try_grow(total));
        if fits {
            usage.bytes = total;
            usage.moved_bytes += more;
            self.bytes += more;
        }
        fits
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        let mut usage = self.memory.0.lock();
        usage.bytes -= self.bytes;
        usage.moved_bytes += self.bytes;
        let total = usage.bytes;
        usage.reservation.set(total);
    }
}

struct Unsent {
    data: Bytes,
    _counted: Counted,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.data
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: usize = 1 << 20;

    #[test]
    fn connections_share_the_budget_and_each_can_always_read_a_small_request() {
        let budget = MemoryBudget::new(64 * MIB);
        let (one, other) = (ConnectionMemory::new(&budget), ConnectionMemory::new(&budget));
        let (mut large, mut small) = (one.counter(), other.counter());
        assert!(large.try_add(48 * MIB) && !large.try_add(1));
        assert!(small.try_add(1000) && !small.try_add(MIB));
        drop(large);
        assert!(small.try_add(MIB));
        drop(small);
        assert_eq!(budget.used_bytes(), 0);
    }

    #[test]
    fn a_reply_counts_until_its_last_part_is_dropped() {
        let budget = MemoryBudget::new(1024 * MIB);
        let memory = ConnectionMemory::new(&budget);
        let rest = memory.until_sent(vec![0; 64 * MIB].into()).split_off(MIB);
        assert!(!memory.has_room() && memory.is_stalled(1));
        drop(rest);
        assert!(memory.has_room() && !memory.is_stalled(1));
        assert_eq!(budget.used_bytes(), 0);
    }
}
