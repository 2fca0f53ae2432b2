//! The names of the topics that every broker has. They are Apache's.

/// The template of automatically created topics.
pub(crate) const TEMPLATE: &str = "TBW102";
/// Delayed messages wait here, in one queue for each level.
pub(crate) const DELAYED: &str = "SCHEDULE_TOPIC_XXXX";
pub(crate) const TIMERS: &str = "rmq_sys_wheel_timer";
pub(crate) const HALF_MESSAGES: &str = "RMQ_SYS_TRANS_HALF_TOPIC";
/// A record here says that a pending message will never be delivered.
pub(crate) const DISCARDS: &str = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
/// Half messages end here when nobody has answered their check-backs.
pub(crate) const UNDECIDED: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
pub(crate) const TRACES: &str = "RMQ_SYS_TRACE_TOPIC";
/// Follows the cluster's name in the topic for replies to requests.
pub(crate) const REPLIES_SUFFIX: &str = "_REPLY_TOPIC";
pub(crate) const SELF_TEST: &str = "SELF_TEST_TOPIC";
pub(crate) const OFFSET_MOVED: &str = "OFFSET_MOVED_EVENT";
/// The default topic of Apache's benchmark programs. Unlike the others, it takes marks.
pub(crate) const BENCHMARK: &str = "BenchmarkTest";

/// Whether only the broker may write to `topic`.
pub(crate) fn is_internal(topic: &str) -> bool {
    matches!(
        topic,
        DELAYED | TIMERS | HALF_MESSAGES | DISCARDS | UNDECIDED | SELF_TEST | OFFSET_MOVED
    )
}

/// Whether the name is reserved, even while the settings leave that topic out.
pub(crate) fn is_reserved(topic: &str) -> bool {
    is_internal(topic)
        || matches!(topic, TEMPLATE | TRACES | BENCHMARK)
        // C++ clients create their own trace topics, which have this prefix too.
        || topic.starts_with("rmq_sys_") && !topic.starts_with("rmq_sys_TRACE_DATA_")
}
