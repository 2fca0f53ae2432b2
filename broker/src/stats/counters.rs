//! The three things that are counted.

use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Counters {
    pub messages: u64,
    /// Of whole records.
    pub bytes: u64,
    /// The appends or pulls that the messages came in.
    pub batches: u64,
}

impl Counters {
    fn combine(self, other: Counters, by: fn(u64, u64) -> u64) -> Counters {
        Counters {
            messages: by(self.messages, other.messages),
            bytes: by(self.bytes, other.bytes),
            batches: by(self.batches, other.batches),
        }
    }
}

impl Add for Counters {
    type Output = Counters;

    fn add(self, other: Counters) -> Counters {
        self.combine(other, u64::saturating_add)
    }
}

impl Sub for Counters {
    type Output = Counters;

    fn sub(self, other: Counters) -> Counters {
        self.combine(other, u64::saturating_sub)
    }
}
