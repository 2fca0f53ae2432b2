//! Why a change to the policy is refused. A refused change leaves the policy as it was.

use crate::model::{TopicName, hide_secrets};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error("no stored flag matches {}", hide_secrets(.0))]
    NoSuchFlag(String),
    #[error("this needs a lane other than normal")]
    NormalLane,
    #[error("the rules of topic {topic} would mark {total}% of its messages; the most is 100%")]
    OverAHundredPercent { topic: TopicName, total: u32 },
    #[error("{size} gray queues leave none of {queues} for unmarked messages")]
    NoNormalQueue { queues: u32, size: u32 },
    #[error("too many {what}; the limit is {limit}")]
    Limit { what: &'static str, limit: usize },
}
