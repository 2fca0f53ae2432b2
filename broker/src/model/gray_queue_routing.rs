//! How messages get into the gray queues of a topic.

use serde::{Deserialize, Serialize};

use super::words::words;

/// Who decides what goes into a topic's gray queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GrayQueueRouting {
    /// The broker moves an unmarked message out of a gray queue.
    #[default]
    Broker,
    /// The producer's choice of a gray queue marks the message.
    Client,
}

words!(GrayQueueRouting { Broker = "broker", Client = "client" });
