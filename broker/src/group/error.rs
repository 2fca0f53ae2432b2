//! Why a group refuses a request. A refusal changes nothing.

use crate::gray::{Difference, PolicyError};
use crate::model::{ClientId, GroupName, Lane, TopicName};

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum GroupError {
    #[error(
        "no heartbeat in lane {lane} of group {group} subscribes to topic {topic}; `graymq doctor` names members that disagree, and the broker's log a refused expression"
    )]
    NotSubscribed { group: GroupName, lane: Lane, topic: TopicName },
    #[error("the pull has a newer subscription than any heartbeat has brought")]
    StaleSubscription,
    #[error("the client's lane may have changed; it must ask for the queue's offset again")]
    MustAskForOffset,
    #[error("the client's lane may have changed; it must send a heartbeat, and pop again shortly")]
    ChangingLane,
    #[error(
        "a normal member also calls itself {0}, so the two would read the same queues and leave others unread; stop it first, or force it"
    )]
    SameId(ClientId),
    #[error("group {group} has no lane {lane}: it has no member and claims no topic")]
    UnknownLane { group: GroupName, lane: Lane },
    #[error("client {client} is not a member of lane {lane}")]
    NotAMember { client: ClientId, lane: Lane },
    #[error("lane {lane} still has members ({}); stop or promote them first", list(.clients))]
    HasMembers { lane: Lane, clients: Vec<ClientId> },
    #[error(
        "lane {lane} of group {group} still subscribes to topic {topic}, or has yet to hand it over"
    )]
    StillRead { group: GroupName, lane: Lane, topic: TopicName },
    #[error("the group's release has paused this client; `graymq doctor` says why")]
    Paused,
    /// Why the group's members rule a release command out.
    #[error("{0}")]
    Release(String),
    #[error(
        "filters cannot change during a release, and lane {lane} of group {group} does not read topic {topic} with this one"
    )]
    FilterIsFixed { group: GroupName, lane: Lane, topic: TopicName },
    #[error("normal member {client} subscribes differently (lane {lane} {}); they would overwrite each other's subscriptions, so stop the old build first, or force it", list(.differences))]
    SubscriptionsDiffer { client: ClientId, lane: Lane, differences: Vec<Difference> },
    #[error(
        "the group's lanes cannot change while the broker fails to save them; see the broker's log, and check whether its disk is full"
    )]
    CannotSave,
    #[error("too many {what}; the limit is {limit}")]
    Limit { what: &'static str, limit: usize },
    #[error(transparent)]
    Policy(#[from] PolicyError),
}

/// The items, separated by commas.
pub(crate) fn list<T: ToString>(items: &[T]) -> String {
    items.iter().map(T::to_string).collect::<Vec<_>>().join(", ")
}
