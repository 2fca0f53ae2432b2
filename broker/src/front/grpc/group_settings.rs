//! The settings of a group that only gRPC consumers follow. `mqadmin updateSubGroup` sets them.

use std::time::Duration;

use graymq_remoting::messages as remoting;
use serde::Deserialize;

use super::wire::{CustomizedBackoff, ExponentialBackoff, RetryPolicy, to_duration};
use crate::groups::GroupConfig;

/// Apache's delays before each retry, unless the group has its own.
const DEFAULT_DELAY_SECONDS: [u64; 18] =
    [1, 5, 10, 30, 60, 120, 180, 240, 300, 360, 420, 480, 540, 600, 1200, 1800, 3600, 7200];

/// How often a message is delivered before it becomes a dead letter.
pub(super) fn max_attempts(config: &GroupConfig) -> i32 {
    config.max_retries.max(0).saturating_add(1)
}

pub(super) fn retry_policy(config: &GroupConfig) -> RetryPolicy {
    let stored = &config.for_tools["groupRetryPolicy"];
    let stored = remoting::RetryPolicy::deserialize(stored).unwrap_or_default();
    let millis = |millis: i64| to_duration(Duration::from_millis(millis.try_into().unwrap_or(0)));
    let mut policy = RetryPolicy { max_attempts: max_attempts(config), ..RetryPolicy::default() };
    if stored.kind.as_deref() == Some("EXPONENTIAL") {
        let numbers = stored.exponential_retry_policy.unwrap_or_default();
        let number = |name, default| numbers.get(name).copied().unwrap_or(default);
        policy.exponential_backoff = Some(ExponentialBackoff {
            initial: Some(millis(number("initial", 5000))),
            max: Some(millis(number("max", 7_200_000))),
            multiplier: number("multiplier", 2) as f32,
        });
    } else {
        let delays = stored.customized_retry_policy.and_then(|mut lists| lists.remove("next"));
        let next = match delays.filter(|delays| !delays.is_empty()) {
            Some(delays) => delays.into_iter().map(millis).collect(),
            None => DEFAULT_DELAY_SECONDS.map(Duration::from_secs).map(to_duration).into(),
        };
        policy.customized_backoff = Some(CustomizedBackoff { next });
    }
    policy
}
