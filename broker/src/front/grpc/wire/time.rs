//! Protobuf's times, to and from the broker's.

use std::time::Duration;

use crate::model::Timestamp;

pub fn to_timestamp(Timestamp(millis): Timestamp) -> prost_types::Timestamp {
    let nanos = millis.rem_euclid(1000) as i32 * 1_000_000;
    prost_types::Timestamp { seconds: millis.div_euclid(1000), nanos }
}

pub fn from_timestamp(time: prost_types::Timestamp) -> Timestamp {
    Timestamp(time.seconds.saturating_mul(1000).saturating_add((time.nanos / 1_000_000).into()))
}

pub fn to_duration(duration: Duration) -> prost_types::Duration {
    let seconds = duration.as_secs().try_into().unwrap_or(i64::MAX);
    prost_types::Duration { seconds, nanos: duration.subsec_nanos().cast_signed() }
}

/// `None` if it is negative.
pub fn from_duration(duration: prost_types::Duration) -> Option<Duration> {
    duration.try_into().ok()
}
