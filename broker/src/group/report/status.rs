//! A group's lanes: their members, what they are owed and what they wait for.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::Difference;
use crate::group::audience::OPEN_END;
use crate::group::machine::{ClaimState, count};
use crate::group::passage::{Passage, Passenger};
use crate::group::track::Gate;
use crate::group::{ConsumeType, Context, Group, LogError, Member};
use crate::model::{ClientId, GroupName, Lane, QueueId, QueueKey, QueueOffset, TopicName};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct GroupStatus {
    pub group: GroupName,
    /// A broadcasting group's members keep their own offsets, so nothing shows as owed.
    pub broadcasting: bool,
    /// Normal first.
    pub lanes: Vec<LaneStatus>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneStatus {
    pub lane: Lane,
    pub strict: bool,
    pub members: Vec<MemberStatus>,
    pub topics: Vec<TopicStatus>,
    pub owed: u64,
    /// Failed messages whose retry is not owed yet. They are parked where a group cannot see them,
    /// so the broker fills this in.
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
    pub consume_type: ConsumeType,
    pub subscriptions: BTreeMap<TopicName, String>,
    /// It is being made to let go of its old lane's queues.
    pub changing_lane: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct TopicStatus {
    pub topic: TopicName,
    pub filter: String,
    pub claimed: bool,
    pub owed: u64,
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
    pub owed: u64,
}

/// Why a lane is not simply consuming a topic.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Wait {
    /// Normal is owed messages, and nobody subscribes.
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

impl Group {
    pub fn status(&self, cx: &Context<'_>) -> Result<GroupStatus, LogError> {
        let lanes = self.reported_lanes(cx);
        let lanes =
            lanes.into_iter().map(|lane| self.lane_status(lane, cx)).collect::<Result<_, _>>()?;
        Ok(GroupStatus { group: self.name.clone(), broadcasting: self.ledger.broadcasting, lanes })
    }

    /// Normal, and every lane that is live or strict.
    pub(super) fn reported_lanes<'a>(&'a self, cx: &Context<'a>) -> BTreeSet<&'a Lane> {
        let mut lanes = self.live_lanes();
        lanes.extend(cx.policy.strict_lanes(&self.name).chain([&Lane::NORMAL]));
        lanes
    }

    fn lane_status(&self, lane: &Lane, cx: &Context<'_>) -> Result<LaneStatus, LogError> {
        let topics =
            self.topics_of(lane).into_iter().map(|topic| self.topic_status(lane, topic, cx));
        let topics: Vec<TopicStatus> = topics.collect::<Result<_, _>>()?;
        Ok(LaneStatus {
            lane: lane.clone(),
            strict: cx.policy.is_strict(&self.name, lane),
            members: self
                .roster
                .members_of(lane)
                .map(|member| self.member_status(member))
                .collect(),
            owed: topics.iter().map(|topic| topic.owed).sum(),
            waiting_retries: 0,
            topics,
            differences: self.differences_from_normal(lane),
        })
    }

    /// The topics that a lane subscribes to, claims, or has offsets on.
    pub(super) fn topics_of<'a>(&'a self, lane: &'a Lane) -> BTreeSet<&'a TopicName> {
        let subscribed =
            self.roster.members_of(lane).flat_map(|member| member.consumer.subscriptions.keys());
        let tracked = self.ledger.topics.iter().filter(|(_, ledger)| {
            let has_offset = ledger
                .tracks
                .values()
                .any(|track| track.cursor(lane).is_some_and(|cursor| cursor.committed.is_some()));
            has_offset || ledger.claims.contains_key(lane)
        });
        subscribed.chain(tracked.map(|(topic, _)| topic)).collect()
    }

    fn member_status(&self, member: &Member) -> MemberStatus {
        let subscriptions = member.consumer.subscriptions.iter();
        let passage = self.passages.get(&Passenger::Client(member.client.clone()));
        MemberStatus {
            client_id: member.client.clone(),
            address: member.address,
            language: member.consumer.language.to_owned(),
            consume_type: member.consumer.consume_type,
            subscriptions: subscriptions
                .map(|(topic, subscription)| (topic.clone(), subscription.filter.to_string()))
                .collect(),
            changing_lane: passage.is_some_and(Passage::is_sidelined),
        }
    }

    fn topic_status(
        &self,
        lane: &Lane,
        topic: &TopicName,
        cx: &Context<'_>,
    ) -> Result<TopicStatus, LogError> {
        let queue_count = if self.ledger.broadcasting { 0 } else { cx.log.queue_count(topic) };
        let queue_status = |id| {
            let queue = QueueKey::new(topic, id);
            let offset = self.ledger.track(&queue).and_then(|track| track.cursor(lane)?.committed);
            let owed = count(self.owed(lane, &queue, OPEN_END, cx))?;
            Ok(QueueStatus {
                broker: None,
                queue: id,
                offset,
                end: cx.log.bounds(&queue).end,
                owed,
            })
        };
        let queues: Vec<QueueStatus> =
            (0..queue_count).map(queue_status).collect::<Result<_, LogError>>()?;
        let owed = queues.iter().map(|queue| queue.owed).sum();
        let unattended =
            owed > 0 && self.roster.members_of(lane).all(|member| member.filter(topic).is_none());
        Ok(TopicStatus {
            topic: topic.clone(),
            filter: self.filter_of(lane, topic).to_string(),
            claimed: self.ledger.claim(topic, lane).is_some(),
            owed,
            waits_for: if lane.is_normal() {
                unattended.then_some(Wait::Subscriber)
            } else {
                self.wait_of(lane, topic, cx)
            },
            queues,
        })
    }

    /// What a lane other than normal waits for on `topic`.
    pub(super) fn wait_of(&self, lane: &Lane, topic: &TopicName, cx: &Context<'_>) -> Option<Wait> {
        let ledger = self.ledger.topics.get(topic)?;
        let ranges =
            || ledger.tracks.iter().filter_map(|(&id, track)| Some((id, track.open.get(lane)?)));
        let Some(claim) = ledger.claims.get(lane) else {
            let holder = ranges().find_map(|(id, _)| {
                self.locks.holder(&QueueKey::new(topic, id), lane, cx.now.wall)
            });
            let unlock = holder.map(|holder| Wait::Unlock { holder: holder.clone() });
            return unlock.or_else(|| ranges().next().map(|_| Wait::Merge));
        };
        Some(match self.claim_state(lane, topic, claim, cx) {
            ClaimState::InUse => {
                let queues: Vec<_> = ranges()
                    .filter(|(_, range)| range.gate == Gate::Waiting)
                    .map(|(id, _)| id)
                    .collect();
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
}
