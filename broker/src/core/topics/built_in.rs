//! The topics that every broker has, under Apache's names. They follow from the settings and are
//! never stored.

use super::TopicConfig;
use crate::config::{MAX_QUEUES, Settings};
use crate::model::TopicName;
use crate::route::Permission;

/// The template of automatically created topics.
pub(in crate::core) const TEMPLATE: &str = "TBW102";
/// Delayed messages wait here, in one queue for each level.
pub(in crate::core) const DELAYED: &str = "SCHEDULE_TOPIC_XXXX";
pub(in crate::core) const TIMERS: &str = "rmq_sys_wheel_timer";
pub(in crate::core) const HALF_MESSAGES: &str = "RMQ_SYS_TRANS_HALF_TOPIC";
/// A record here says that a parked message will never be delivered.
pub(in crate::core) const DISCARDS: &str = "RMQ_SYS_TRANS_OP_HALF_TOPIC";
/// Half messages end here when nobody has answered their check-backs.
pub(in crate::core) const UNDECIDED: &str = "TRANS_CHECK_MAX_TIME_TOPIC";
pub(crate) const TRACES: &str = "RMQ_SYS_TRACE_TOPIC";
/// Follows the cluster's name in the topic for replies to requests.
pub(crate) const REPLIES_SUFFIX: &str = "_REPLY_TOPIC";
const SELF_TEST: &str = "SELF_TEST_TOPIC";
const OFFSET_MOVED: &str = "OFFSET_MOVED_EVENT";
/// The default topic of Apache's benchmark programs. Unlike the others, it takes marks.
pub(super) const BENCHMARK: &str = "BenchmarkTest";

/// Whether only the broker may write to `topic`.
pub(crate) fn is_internal(topic: &str) -> bool {
    matches!(
        topic,
        DELAYED | TIMERS | HALF_MESSAGES | DISCARDS | UNDECIDED | SELF_TEST | OFFSET_MOVED
    )
}

/// Whether the name is reserved, even while the settings leave that topic out.
pub(super) fn is_reserved(topic: &str) -> bool {
    is_internal(topic)
        || matches!(topic, TEMPLATE | TRACES | BENCHMARK)
        // C++ clients create their own trace topics, which have this prefix too.
        || topic.starts_with("rmq_sys_") && !topic.starts_with("rmq_sys_TRACE_DATA_")
}

pub(super) fn all(settings: &Settings) -> Vec<(TopicName, TopicConfig)> {
    let template =
        |queues| TopicConfig { permission: Permission::ALL, ..TopicConfig::plain(queues) };
    let levels = u32::try_from(settings.message_delay_level.len()).unwrap_or(u32::MAX);
    let replies = format!("{}{REPLIES_SUFFIX}", settings.broker_cluster_name);
    let mut topics = vec![
        (settings.broker_cluster_name.as_str(), template(16)),
        (settings.broker_name.as_str(), template(1)),
        (DELAYED, TopicConfig::plain(levels.min(MAX_QUEUES))),
        (BENCHMARK, TopicConfig::plain(1024)),
    ];
    let single = [&replies, TIMERS, HALF_MESSAGES, DISCARDS, UNDECIDED, SELF_TEST, OFFSET_MOVED];
    topics.extend(single.map(|topic| (topic, TopicConfig::plain(1))));
    topics.extend(settings.trace_topic_enable.then(|| (TRACES, TopicConfig::plain(1))));
    topics.extend(
        settings
            .auto_create_topic_enable
            .then(|| (TEMPLATE, template(settings.default_topic_queue_nums))),
    );
    // A broker or cluster may have a name that no topic can have.
    topics.into_iter().filter_map(|(topic, config)| Some((topic.parse().ok()?, config))).collect()
}
