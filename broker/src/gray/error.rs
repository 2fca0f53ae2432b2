//! Why a change to the policy is refused. A refused change leaves the policy as it was.

use super::{ReleaseState, Share, Weight};
use crate::model::{GroupName, Lane, TopicName, hide_secrets};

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
    #[error("group {0} has no release; `graymq release start {0}` opens one")]
    NoRelease(GroupName),
    #[error(
        "group {group} already has an open release, in lane {lane} at weight {weight}; change it with `graymq release weight {group} N`, or abort or finish it first"
    )]
    ReleaseIsOpen { group: GroupName, lane: Lane, weight: Weight },
    #[error(
        "the release of group {group} is {state}, so it cannot be {command}; `graymq release start {group}` opens the next one"
    )]
    ReleaseHasEnded { group: GroupName, state: ReleaseState, command: &'static str },
    #[error("the release of group {0} is open; abort or finish it first")]
    ClearWhileOpen(GroupName),
    #[error("another release of group {0} has just started; see `graymq release show {0}`")]
    OtherRelease(GroupName),
    #[error(
        "group {group} consumes in order, so its weight cannot go below {present}; `graymq release abort {group}` gives all messages back to stable in order"
    )]
    OrderlyWeight { group: GroupName, present: Share },
    #[error(
        "lane {lane} of group {group} is the canary of an open release; end that with `graymq release finish {group}` or `graymq release abort {group}`"
    )]
    LaneInRelease { group: GroupName, lane: Lane },
    #[error("the gray switch is off; first run `graymq gray switch on`")]
    SwitchedOff,
    #[error("lane {lane} is strict; first run `graymq gray strict {group} --lane {lane} --off`")]
    Strict { group: GroupName, lane: Lane },
}
