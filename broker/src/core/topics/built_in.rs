//! The system topics of a broker. They follow from the settings, and are never stored.

use super::config::TopicConfig;
use crate::config::{MAX_QUEUES, Settings};
use crate::model::TopicName;
use crate::model::system_topic::{
    BENCHMARK, DELAYED, DISCARDS, HALF_MESSAGES, OFFSET_MOVED, REPLIES_SUFFIX, SELF_TEST, TEMPLATE,
    TIMERS, TRACES, UNDECIDED,
};
use crate::route::Permission;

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
