//! A topic's configuration. Its JSON form is part of the storage format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::config::{MAX_QUEUES, Settings, TopicMessageType};
use crate::error::Error;
use crate::gray::GrayQueues;
use crate::model::{GrayQueueRouting, TopicName};
use crate::route::{Permission, TopicQueues};

/// As many as a topic gets when a producer's send creates it.
const DEFAULT_QUEUES: u32 = 4;
/// The most bytes in the names and values of one topic's attributes.
const MAX_ATTRIBUTE_BYTES: usize = 16 * 1024;
const MESSAGE_TYPE_ATTRIBUTE: &str = "message.type";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct TopicConfig {
    pub read_queues: u32,
    pub write_queues: u32,
    pub permission: Permission,
    pub gray_queue_size: u32,
    pub gray_queue_routing: GrayQueueRouting,
    /// These four are kept for the tools that set and show them. Only the message type has an effect.
    pub ordered: bool,
    pub multi_tag: bool,
    #[serde(rename = "sys_flag")]
    pub unit_flags: i32,
    pub attributes: BTreeMap<String, String>,
}

impl TopicConfig {
    /// A readable and writable topic with no gray queues.
    pub fn plain(queues: u32) -> TopicConfig {
        TopicConfig {
            read_queues: queues,
            write_queues: queues,
            permission: Permission::READ_WRITE,
            gray_queue_size: 0,
            gray_queue_routing: GrayQueueRouting::default(),
            ordered: false,
            multi_tag: false,
            unit_flags: 0,
            attributes: BTreeMap::new(),
        }
    }

    /// A new topic. An application's gets as many of the default gray queues as leave one normal.
    pub fn new(name: &TopicName, queues: u32, settings: &Settings) -> TopicConfig {
        if name.is_retry() || name.is_dead_letter() {
            return TopicConfig::plain(queues);
        }
        TopicConfig {
            gray_queue_size: settings.gray_queue_size.min(queues.saturating_sub(1)),
            gray_queue_routing: settings.gray_queue_routing,
            ..TopicConfig::plain(queues)
        }
    }

    /// The `old` configuration or a new one, with this many queues if a number is given.
    pub fn resized(
        name: &TopicName,
        old: Option<&TopicConfig>,
        queues: Option<u32>,
        settings: &Settings,
    ) -> TopicConfig {
        match (old.cloned(), queues) {
            (Some(old), Some(queues)) => {
                TopicConfig { read_queues: queues, write_queues: queues, ..old }
            }
            (Some(old), None) => old,
            (None, queues) => TopicConfig::new(name, queues.unwrap_or(DEFAULT_QUEUES), settings),
        }
    }

    /// The type of the messages that gRPC producers may send, if the topic has one.
    pub fn message_type(&self) -> Option<TopicMessageType> {
        self.attributes.get(MESSAGE_TYPE_ATTRIBUTE)?.parse().ok()
    }

    pub fn queues(&self) -> u32 {
        self.read_queues.max(self.write_queues)
    }

    /// Checks the configuration, and lays its gray queues out.
    pub fn layout(&self) -> Result<GrayQueues, Error> {
        Error::check_limit("queues in one topic", self.queues() as usize, MAX_QUEUES as usize)?;
        let attributes = self.attributes.iter().map(|(name, value)| name.len() + value.len());
        Error::check_limit("bytes of topic attributes", attributes.sum(), MAX_ATTRIBUTE_BYTES)?;
        if self.queues() == 0 {
            return Err(Error::invalid("a topic needs at least one queue"));
        }
        if !Permission::ALL.allows(self.permission) {
            return Err(Error::Invalid(format!(
                "the permission must be 0 to 7, not {}",
                self.permission.0
            )));
        }
        Ok(GrayQueues::new(self.write_queues, self.gray_queue_size, self.gray_queue_routing)?)
    }
}

impl From<&TopicConfig> for TopicQueues {
    fn from(config: &TopicConfig) -> TopicQueues {
        TopicQueues {
            read: config.read_queues.cast_signed(),
            write: config.write_queues.cast_signed(),
            permission: config.permission.0.cast_signed(),
            unit_flags: config.unit_flags,
        }
    }
}
