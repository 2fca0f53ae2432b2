//! The mistakes that make a RocketMQ group lose messages or pile them up without a word.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use super::{Filters, Wait, differences};
use crate::group::audience::OPEN_END;
use crate::group::error::list;
use crate::group::machine::count;
use crate::group::{ConsumeType, Context, Group, LogError};
use crate::model::{ClientId, GroupName, Lane, QueueKey, TopicName};

/// A stranded backlog is counted up to here. That it exists is what matters.
const COUNT_LIMIT: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum FindingKind {
    InconsistentSubscription,
    DuplicateClientId,
    StrandedBacklog,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Finding {
    pub kind: FindingKind,
    pub group: GroupName,
    pub lane: Lane,
    pub clients: Vec<ClientId>,
    /// The topic of a stranded backlog.
    pub topic: Option<TopicName>,
    pub problem: String,
    pub advice: String,
}

impl Group {
    pub fn diagnose(&self, cx: &Context<'_>) -> Result<Vec<Finding>, LogError> {
        let mut findings = Vec::new();
        for lane in [&Lane::NORMAL].into_iter().chain(self.live_lanes()) {
            findings.extend(self.inconsistent_subscriptions(lane));
            if !self.ledger.broadcasting {
                findings.extend(self.duplicate_ids(lane));
                for topic in self.topics_of(lane) {
                    findings.extend(self.stranded_backlog(lane, topic, cx)?);
                }
            }
        }
        Ok(findings)
    }

    fn finding(&self, kind: FindingKind, lane: &Lane, problem: String, advice: String) -> Finding {
        let (group, lane) = (self.name.clone(), lane.clone());
        Finding { kind, group, lane, clients: Vec::new(), topic: None, problem, advice }
    }

    /// One finding for each camp of members that disagrees with the longest connected one.
    fn inconsistent_subscriptions(&self, lane: &Lane) -> Vec<Finding> {
        let mut camps: Vec<(Filters, Vec<ClientId>)> = Vec::new();
        for member in self.roster.members_of(lane) {
            let filters = Filters::of_member(member);
            match camps.iter_mut().find(|(known, _)| *known == filters) {
                Some((_, clients)) => clients.push(member.client.clone()),
                // A consumer that picks its own queues names no topic, and brings its own filter.
                None if filters.is_empty() => {}
                None => camps.push((filters, vec![member.client.clone()])),
            }
        }
        let Some(((first_filters, first), others)) = camps.split_first() else { return Vec::new() };
        let finding = |(filters, clients): &(Filters, Vec<ClientId>)| {
            let problem = format!(
                "members overwrite each other's subscriptions, so messages are dropped or pile up: compared with {}, {} {}",
                list(first),
                list(clients),
                list(&differences(first_filters, filters)),
            );
            let advice = "give every member of a lane the same subscriptions; to try new ones, start that build in a lane of its own".to_owned();
            let clients = first.iter().chain(clients).cloned().collect();
            Finding {
                clients,
                ..self.finding(FindingKind::InconsistentSubscription, lane, problem, advice)
            }
        };
        others.iter().map(finding).collect()
    }

    fn duplicate_ids(&self, lane: &Lane) -> Vec<Finding> {
        let mut addresses: BTreeMap<&ClientId, Vec<SocketAddr>> = BTreeMap::new();
        for member in self.roster.members_of(lane) {
            addresses.entry(&member.client).or_default().push(member.address);
        }
        let finding = |(client, addresses): (&ClientId, Vec<SocketAddr>)| {
            let problem = format!(
                "the clients at {} all call themselves {client}, so they read the same queues and leave others unread",
                list(&addresses),
            );
            let advice = "give each process its own instanceName".to_owned();
            Finding {
                clients: vec![client.clone()],
                ..self.finding(FindingKind::DuplicateClientId, lane, problem, advice)
            }
        };
        addresses.into_iter().filter(|(_, addresses)| addresses.len() > 1).map(finding).collect()
    }

    fn stranded_backlog(
        &self,
        lane: &Lane,
        topic: &TopicName,
        cx: &Context<'_>,
    ) -> Result<Option<Finding>, LogError> {
        let stranding = if lane.is_normal() {
            self.what_strands_normal(topic)
        } else {
            self.what_strands(lane, topic, cx)
        };
        let Some((cause, advice)) = stranding else { return Ok(None) };
        let owed = (0..cx.log.queue_count(topic))
            .flat_map(|id| self.owed(lane, &QueueKey::new(topic, id), OPEN_END, cx));
        let amount = match count(owed.take(COUNT_LIMIT))? {
            0 => return Ok(None),
            1 => "1 message".to_owned(),
            owed if owed == COUNT_LIMIT as u64 => format!("at least {owed} messages"),
            owed => format!("{owed} messages"),
        };
        let problem = format!("nobody will consume {amount} of topic {topic}: {cause}");
        Ok(Some(Finding {
            topic: Some(topic.clone()),
            ..self.finding(FindingKind::StrandedBacklog, lane, problem, advice)
        }))
    }

    /// The cause and the advice, if nobody is going to read normal's part of `topic`.
    fn what_strands_normal(&self, topic: &TopicName) -> Option<(&'static str, String)> {
        let ledger = self.ledger.topics.get(topic)?;
        // A topic that a canary has added is meant to wait for its promotion.
        let was_read =
            ledger.tracks.values().any(|track| track.normal.committed.is_some() && !track.pinned);
        let mut normal = self.roster.members_of(&Lane::NORMAL).peekable();
        if !was_read || self.roster.members().next().is_none() {
            None
        } else if normal.peek().is_none() {
            Some((
                "only canaries are running",
                "start a normal member, or promote the canaries".to_owned(),
            ))
        } else if normal.all(|member| {
            member.consumer.consume_type != ConsumeType::Pull && member.filter(topic).is_none()
        }) {
            let advice = format!(
                "subscribe to it again; if it was dropped on purpose, run `graymq topic forget {topic} --group {}`",
                self.name
            );
            Some(("the group used to read it, but no member subscribes to it now", advice))
        } else {
            None
        }
    }

    fn what_strands(
        &self,
        lane: &Lane,
        topic: &TopicName,
        cx: &Context<'_>,
    ) -> Option<(&'static str, String)> {
        let group = &self.name;
        let rollback = || {
            format!(
                "start a member of the lane, or hand the messages to normal with `graymq gray rollback {group} --lane {lane}`"
            )
        };
        match self.wait_of(lane, topic, cx)? {
            Wait::StrictMember => Some((
                "the lane is strict and has no member",
                format!(
                    "start a member of the lane, or run `graymq gray strict {group} --lane {lane} --off`"
                ),
            )),
            Wait::NormalMember => Some(("neither the lane nor normal has a member", rollback())),
            Wait::MatchingSubscription => Some((
                "no member of the lane subscribes to it, and normal's subscription would drop some",
                rollback(),
            )),
            Wait::OtherTopics => Some((
                "the lane has no member, and retries stay in it while it claims other topics",
                rollback(),
            )),
            _ => None,
        }
    }
}
