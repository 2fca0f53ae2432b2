//! A group's lanes: their members, their lag, and what they wait for.

use std::collections::BTreeMap;
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::filter::Filter;
use crate::gray::Difference;
use crate::group::lane_filter::OPEN_END;
use crate::group::members::{ConsumeType, Member, Protocol};
use crate::group::offsets::Gate;
use crate::group::release::PausedMember;
use crate::group::view::{ClaimState, View};
use crate::model::{ClientId, GroupName, Lane, QueueId, QueueKey, QueueOffset, TopicName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GroupStatus {
    pub group: GroupName,
    /// A broadcasting group's members keep their own offsets, so it shows no lag.
    pub broadcasting: bool,
    /// Normal first.
    pub lanes: Vec<LaneStatus>,
    /// The members that a release keeps out of all lanes.
    #[serde(default)]
    pub paused: Vec<PausedMember>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneStatus {
    pub lane: Lane,
    pub strict: bool,
    pub members: Vec<MemberStatus>,
    pub topics: Vec<TopicStatus>,
    #[serde(rename = "owed")]
    pub lag: u64,
    /// Failed messages whose retry is not due yet. A group cannot see them, so the broker fills
    /// this in.
    #[serde(default)]
    pub waiting_retries: u64,
    /// How its subscriptions differ from normal's.
    pub differences: Vec<Difference>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct MemberStatus {
    pub client_id: ClientId,
    pub address: SocketAddr,
    pub language: String,
    #[serde(default)]
    pub protocol: Protocol,
    pub consume_type: ConsumeType,
    pub subscriptions: BTreeMap<TopicName, String>,
    /// It is suspended, so that it drops its old lane's queues.
    pub changing_lane: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicStatus {
    pub topic: TopicName,
    pub filter: String,
    pub claimed: bool,
    #[serde(rename = "owed")]
    pub lag: u64,
    pub waits_for: Option<Wait>,
    pub queues: Vec<QueueStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct QueueStatus {
    /// In a cluster, the broker that has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub broker: Option<String>,
    pub queue: QueueId,
    pub offset: Option<QueueOffset>,
    pub end: QueueOffset,
    #[serde(rename = "owed")]
    pub lag: u64,
}

/// Why a lane is not simply consuming a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Wait {
    /// Normal has lag, and nobody subscribes.
    Subscriber,
    GracePeriod {
        seconds_left: u64,
    },
    StrictMember,
    NormalMember,
    MatchingSubscription,
    OtherTopics,
    /// An orderly lane must not overtake marked messages that normal has yet to finish.
    NormalToFinish {
        queues: Vec<QueueId>,
    },
    /// A merge must not overtake a member that may still be consuming.
    Unlock {
        holder: ClientId,
    },
    Merge,
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Wait::Subscriber => write!(f, "a member that subscribes"),
            Wait::GracePeriod { seconds_left } => {
                write!(f, "a member, for {seconds_left} s of grace")
            }
            Wait::StrictMember => write!(f, "a member, as the lane is strict"),
            Wait::NormalMember => write!(f, "a member, or a normal one to take over"),
            Wait::MatchingSubscription => {
                write!(f, "a member or a rollback, as normal subscribes differently")
            }
            Wait::OtherTopics => write!(f, "the lane's other topics to end"),
            Wait::NormalToFinish { queues } => {
                write!(f, "normal to finish earlier marks on queues {queues:?}")
            }
            Wait::Unlock { holder } => write!(f, "{holder} to unlock, then the merge"),
            Wait::Merge => write!(f, "the merge into normal"),
        }
    }
}

pub(in crate::group) fn status(view: View<'_>) -> GroupStatus {
    GroupStatus {
        group: view.routing.group.clone(),
        broadcasting: view.is_broadcasting(),
        lanes: view.all_lanes().into_iter().map(|lane| lane_status(view, lane)).collect(),
        paused: view.paused_members().collect(),
    }
}

fn lane_status(view: View<'_>, lane: &Lane) -> LaneStatus {
    let topics: Vec<TopicStatus> =
        view.topics_of(lane).into_iter().map(|topic| topic_status(view, lane, topic)).collect();
    LaneStatus {
        lane: lane.clone(),
        strict: view.is_strict(lane),
        members: view.members.of_lane(lane).map(|member| member_status(view, member)).collect(),
        lag: topics.iter().map(|topic| topic.lag).sum(),
        waiting_retries: 0,
        topics,
        differences: view.differences_from_normal(lane),
    }
}

fn member_status(view: View<'_>, member: &Member) -> MemberStatus {
    let subscriptions = member.consumer.subscriptions.iter();
    MemberStatus {
        client_id: member.client.clone(),
        address: member.address,
        language: member.consumer.client_library.language.to_owned(),
        protocol: member.consumer.client_library.protocol,
        consume_type: member.consumer.consume_type,
        subscriptions: subscriptions
            .map(|(topic, subscription)| (topic.clone(), subscription.filter.to_string()))
            .collect(),
        changing_lane: view.callers.is_changing_lanes(&member.client),
    }
}

fn topic_status(view: View<'_>, lane: &Lane, topic: &TopicName) -> TopicStatus {
    let queues: Vec<QueueStatus> = if view.is_broadcasting() {
        Vec::new()
    } else {
        view.cx.queues(topic).map(|queue| queue_status(view, lane, &queue)).collect()
    };
    let lag = queues.iter().map(|queue| queue.lag).sum();
    let waits_for = if lane.is_normal() {
        (lag > 0 && !view.members.has_subscriber(lane, topic)).then_some(Wait::Subscriber)
    } else {
        wait_of(view, lane, topic)
    };
    TopicStatus {
        topic: topic.clone(),
        filter: shown_filter(view, lane, topic).to_string(),
        claimed: view.routing.claims.has(lane, topic),
        lag,
        waits_for,
        queues,
    }
}

/// While members disagree, the lane's table may lack a topic, or have a filter that has been left
/// behind. A member's own filter is shown then.
fn shown_filter(view: View<'_>, lane: &Lane, topic: &TopicName) -> Filter {
    let in_table = view.routing.filter_of(view.members, lane, topic);
    let of_members = || view.members.of_lane(lane).filter_map(|member| member.filter(topic));
    of_members().find(|it| **it == in_table).or(of_members().next()).cloned().unwrap_or(in_table)
}

fn queue_status(view: View<'_>, lane: &Lane, queue: &QueueKey) -> QueueStatus {
    QueueStatus {
        broker: None,
        queue: queue.id,
        offset: view.routing.offsets.committed(lane, queue),
        lag: view.unconsumed(lane, queue, OPEN_END).count() as u64,
        end: view.cx.log.bounds(queue).end,
    }
}

/// What a lane other than normal waits for on `topic`.
fn wait_of(view: View<'_>, lane: &Lane, topic: &TopicName) -> Option<Wait> {
    let offsets = &view.routing.offsets;
    let with_range = offsets.on_topic(topic).filter(|(_, row)| row.open.contains_key(lane));
    let queues: Vec<&QueueKey> = with_range.map(|(queue, _)| queue).collect();
    let Some(claim) = view.routing.claims.get(lane, topic.as_str()) else {
        let holder =
            queues.iter().find_map(|queue| view.locks.holder(queue, lane, view.cx.now.steady));
        return match holder {
            Some(holder) => Some(Wait::Unlock { holder: holder.clone() }),
            None => (!queues.is_empty()).then_some(Wait::Merge),
        };
    };
    Some(match view.claim_state(lane, topic, claim) {
        ClaimState::InUse => {
            let waiting =
                queues.iter().filter(|queue| matches!(offsets.gate(lane, queue), Gate::Waiting(_)));
            let queues: Vec<QueueId> = waiting.map(|queue| queue.id).collect();
            return (!queues.is_empty()).then_some(Wait::NormalToFinish { queues });
        }
        ClaimState::Grace { left } => {
            Wait::GracePeriod { seconds_left: left.as_secs_f64().ceil() as u64 }
        }
        ClaimState::Strict => Wait::StrictMember,
        ClaimState::NoNormalMember => Wait::NormalMember,
        ClaimState::NormalDiffers => Wait::MatchingSubscription,
        ClaimState::OtherClaimsRemain => Wait::OtherTopics,
        ClaimState::Lapsed => Wait::Merge,
    })
}
