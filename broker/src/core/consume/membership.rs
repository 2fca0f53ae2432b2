//! Heartbeats, leaving, consumer lists and queue locks.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::core::groups::GroupCell;
use crate::core::session::Identity;
use crate::core::{Broker, Requester, TopicConfig};
use crate::error::Error;
use crate::group::{Consumer, MemberList};
use crate::model::{ClientId, GroupName, Lane, QueueKey};

/// The most producer groups on one connection.
const MAX_PRODUCER_GROUPS: usize = 10_000;
/// The most consumers in one heartbeat.
const MAX_CONSUMERS: usize = 10_000;
/// The most topics that one consumer subscribes to.
const MAX_SUBSCRIPTIONS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Heartbeat {
    pub client: ClientId,
    /// The flag at the top of the heartbeat, for all of the client's producers and consumers.
    pub gray_flag: Option<Lane>,
    pub language: &'static str,
    pub version: i32,
    pub producer_groups: Vec<GroupName>,
    pub consumers: Vec<ConsumerBeat>,
}

#[derive(Clone, Debug)]
pub(crate) struct ConsumerBeat {
    pub group: GroupName,
    pub consumer: Consumer,
}

impl Broker {
    /// Registers a client's producers and consumers. One consumer that is refused does not keep
    /// the client's others out; the first refusal is returned at the end.
    pub fn heartbeat(&self, from: &Requester<'_>, heartbeat: Heartbeat) -> Result<(), Error> {
        let Heartbeat { client, gray_flag, language, version, producer_groups, consumers } =
            heartbeat;
        Error::check_limit("consumers in one heartbeat", consumers.len(), MAX_CONSUMERS)?;
        let gray_flag = gray_flag.or_else(|| from.gray_flag.clone());
        from.session.identify(Identity {
            client: client.clone(),
            gray_flag,
            language,
            version,
            heard: self.now().wall,
        });
        for group in producer_groups {
            if self.sessions.add_producer(from.session, group.clone()) > MAX_PRODUCER_GROUPS {
                self.sessions.remove_producer(from.session, group.as_str());
                return Err(Error::Limit {
                    what: "producer groups on one connection",
                    limit: MAX_PRODUCER_GROUPS,
                });
            }
        }
        let (mut outcome, mut admitted) = (Ok(()), Vec::new());
        for beat in consumers {
            match self.group_to_join(&beat) {
                Ok(cell) => admitted.push((cell, beat.consumer)),
                // As on Apache, it is the consumer's pulls that are told.
                Err(Error::NoSuchGroup(_)) => {}
                Err(refusal) => outcome = outcome.and(Err(refusal)),
            }
        }
        let routed = self.ensure_retry_topics(admitted.iter().map(|(cell, _)| &**cell));
        if routed.is_err() {
            admitted
                .retain(|(cell, _)| self.topics.get(cell.name.retry_topic().as_str()).is_some());
        }
        let join = |(cell, consumer): (Arc<GroupCell>, Consumer)| {
            let caller = from.caller(&cell.name);
            self.with_group(&cell, |group, cx| Ok(group.heartbeat(&caller, &client, consumer, cx)?))
        };
        admitted.into_iter().map(join).fold(outcome.and(routed), Result::and)
    }

    fn group_to_join(&self, beat: &ConsumerBeat) -> Result<Arc<GroupCell>, Error> {
        let subscriptions = beat.consumer.subscriptions.len();
        Error::check_limit("subscriptions in one consumer", subscriptions, MAX_SUBSCRIPTIONS)?;
        self.group_for_client(beat.group.as_str())
    }

    /// Creates the missing ones together, since each change copies the table and syncs the disk.
    fn ensure_retry_topics<'a>(
        &self,
        groups: impl Iterator<Item = &'a GroupCell>,
    ) -> Result<(), Error> {
        let missing: BTreeMap<_, _> = groups
            .map(|cell| (cell.name.retry_topic(), cell.config().retry_queues.max(1)))
            .filter(|(topic, _)| self.topics.get(topic.as_str()).is_none())
            .collect();
        if missing.is_empty() {
            return Ok(());
        }
        self.put_topics(&Vec::from_iter(missing.keys().cloned()), false, |name, old| {
            Ok(old.cloned().unwrap_or_else(|| TopicConfig::plain(missing[name])))
        })
    }

    pub fn unregister(
        &self,
        from: &Requester<'_>,
        client: &ClientId,
        producer_group: Option<&str>,
        consumer_group: Option<&str>,
    ) {
        if let Some(group) = producer_group {
            self.sessions.remove_producer(from.session, group);
        }
        if let Some(cell) = consumer_group.and_then(|group| self.groups.get(group)) {
            self.tell_group(&cell, |group, cx| group.unregister(from.session.id, client, cx));
        }
    }

    pub fn member_list(&self, from: &Requester<'_>, group: &str) -> Result<MemberList, Error> {
        let Some(cell) = self.groups.get(group) else { return Ok(MemberList::Clients(Vec::new())) };
        let caller = from.caller(&cell.name);
        self.with_group(&cell, |group, cx| Ok(group.member_list(&caller, cx)))
    }

    /// Takes or renews locks, and returns the queues that `client` now holds.
    pub fn lock(
        &self,
        from: &Requester<'_>,
        group: &str,
        client: &ClientId,
        mut queues: Vec<QueueKey>,
    ) -> Result<Vec<QueueKey>, Error> {
        let cell = self.group_for_client(group)?;
        let caller = from.caller(&cell.name);
        self.with_group(&cell, |group, cx| {
            queues.retain(|queue| queue.id < cx.log.queue_count(&queue.topic));
            Ok(group.lock(&caller, client, queues, cx))
        })
    }

    pub fn unlock(&self, group: &str, client: &ClientId, queues: &[QueueKey]) {
        if let Some(cell) = self.groups.get(group) {
            self.tell_group(&cell, |group, _| group.unlock(client, queues));
        }
    }
}
