//! Which types of messages a topic takes from gRPC producers.

use super::wire::MessageType;
use crate::config::{Settings, TopicMessageType};
use crate::core::TopicConfig;

/// The types that a topic lists in its route. `config` is absent if only other brokers have it.
pub(super) fn accepted(
    config: Option<&TopicConfig>,
    settings: &Settings,
) -> &'static [MessageType] {
    use MessageType::{Delay, Fifo, Normal, Transaction};
    let declared = config
        .filter(|_| settings.enable_topic_message_type_check)
        .map(|config| config.message_type().unwrap_or(settings.default_topic_message_type));
    match declared {
        Some(TopicMessageType::Normal) => &[Normal],
        Some(TopicMessageType::Fifo) => &[Fifo],
        Some(TopicMessageType::Delay) => &[Delay],
        Some(TopicMessageType::Transaction) => &[Transaction],
        Some(TopicMessageType::Mixed) | None => &[Normal, Fifo, Delay, Transaction],
    }
}

/// As the topic attribute spells it.
pub(super) fn name(kind: MessageType) -> String {
    format!("{kind:?}").to_ascii_uppercase()
}
