//! Clients coming and going: sessions, heartbeats, consumer lists and queue locks.

use std::sync::Arc;

use super::handle::GroupHandle;
use super::sessions::{ClientCallbacks, Identity, Requester, Session, SessionInfo};
use super::table::Groups;
use super::unconfirmed::Unconfirmed;
use crate::admission::Operation;
use crate::error::Error;
use crate::group::{ClientLibrary, Consumer, MemberList};
use crate::model::{ClientId, GroupName, Lane, ProducerGroup, QueueKey};

/// The most consumers in one heartbeat.
const MAX_CONSUMERS: usize = 10_000;
/// The most topics that one consumer subscribes to.
const MAX_SUBSCRIPTIONS: usize = 10_000;

#[derive(Clone, Debug)]
pub(crate) struct Heartbeat {
    pub client: ClientId,
    /// The flag at the top of the heartbeat, for all of the client's producers and consumers.
    pub gray_flag: Option<Lane>,
    pub library: ClientLibrary,
    pub producer_groups: Vec<ProducerGroup>,
    pub consumers: Vec<ConsumerRegistration>,
}

#[derive(Clone, Debug)]
pub(crate) struct ConsumerRegistration {
    pub group: GroupName,
    pub consumer: Consumer,
}

pub(crate) struct Membership {
    groups: Arc<Groups>,
}

impl Membership {
    pub fn new(groups: Arc<Groups>) -> Membership {
        Membership { groups }
    }

    /// [`close_session`](Self::close_session) must follow.
    pub fn open_session(
        &self,
        mut info: SessionInfo,
        callbacks: Box<dyn ClientCallbacks>,
    ) -> Arc<Session> {
        if !self.groups.env.settings.get().gray_enable {
            info.port_lane = Lane::NORMAL;
        }
        info.address.set_ip(info.address.ip().to_canonical());
        self.groups.env.sessions.open(info, callbacks)
    }

    /// Takes a session out of all its groups. Some clients leave in no other way.
    pub fn close_session(&self, session: &Session) {
        let (client, groups) = self.groups.env.sessions.close(session);
        for handle in groups.iter().filter_map(|name| self.groups.get(name.as_str())) {
            let id = session.info.id;
            self.groups.tell(&handle, |group, cx| group.disconnect(id, client.as_ref(), cx));
        }
    }

    /// Registers a client's producers and consumers, and calls `joined` for each consumer's group.
    /// One consumer that is refused does not keep the others out. The first refusal is returned.
    pub fn heartbeat(
        &self,
        from: &Requester<'_>,
        heartbeat: Heartbeat,
        mut joined: impl FnMut(&GroupHandle),
    ) -> Result<Unconfirmed<()>, Error> {
        let Heartbeat { client, gray_flag, library, producer_groups, consumers } = heartbeat;
        Error::check_limit("consumers in one heartbeat", consumers.len(), MAX_CONSUMERS)?;
        for ConsumerRegistration { group, consumer } in &consumers {
            let group = group.as_str();
            from.admission.check(Operation::UseGroup { group })?;
            for topic in consumer.subscriptions.keys() {
                from.admission.check(Operation::Consume { group, topic: topic.as_str() })?;
            }
        }
        let identity = Identity {
            client: client.clone(),
            gray_flag: gray_flag.or_else(|| from.gray_flag.clone()),
            library,
            last_heartbeat: self.groups.env.clock.now().steady,
        };
        self.groups.env.sessions.identify(from.session, identity, producer_groups)?;

        let mut joins = Vec::new();
        let mut first_refusal = None;
        for registration in consumers {
            match self.join(from, &client, registration) {
                Ok((handle, join)) => {
                    joined(&handle);
                    joins.push(join);
                }
                // As on Apache, it is the consumer's pulls that are told.
                Err(Error::NoSuchGroup(_)) => {}
                Err(refusal) => _ = first_refusal.get_or_insert(refusal),
            }
        }
        first_refusal.map_or_else(|| Ok(Unconfirmed::all(joins)), Err)
    }

    fn join(
        &self,
        from: &Requester<'_>,
        client: &ClientId,
        ConsumerRegistration { group, consumer }: ConsumerRegistration,
    ) -> Result<(Arc<GroupHandle>, Unconfirmed<()>), Error> {
        let subscriptions = consumer.subscriptions.len();
        Error::check_limit("subscriptions in one consumer", subscriptions, MAX_SUBSCRIPTIONS)?;
        let handle = self.groups.for_client(group.as_str())?;
        let caller = from.caller(&group);
        let join = self
            .groups
            .update(&handle, |group, cx| Ok(group.heartbeat(&caller, client, consumer, cx)?))?;
        Ok((handle, join))
    }

    pub fn unregister_producer(&self, from: &Requester<'_>, group: &str) {
        self.groups.env.sessions.remove_producer(from.session, group);
    }

    pub fn unregister_consumer(
        &self,
        from: &Requester<'_>,
        group: &str,
        client: &ClientId,
    ) -> Result<(), Error> {
        from.admission.check(Operation::UseGroup { group })?;
        if let Some(handle) = self.groups.get(group) {
            self.groups
                .tell(&handle, |group, cx| group.unregister(from.session.info.id, client, cx));
        }
        Ok(())
    }

    pub fn member_list(
        &self,
        from: &Requester<'_>,
        group: &str,
    ) -> Result<Unconfirmed<MemberList>, Error> {
        from.admission.check(Operation::UseGroup { group })?;
        let Some(handle) = self.groups.get(group) else {
            return Ok(Unconfirmed::ready(MemberList::Clients(Vec::new())));
        };
        let caller = from.caller(&handle.name);
        self.groups.update(&handle, |group, cx| Ok(group.member_list(&caller, cx)))
    }

    /// Takes or renews locks, and returns the queues that `client` now holds.
    pub fn lock(
        &self,
        from: &Requester<'_>,
        group: &str,
        client: &ClientId,
        mut queues: Vec<QueueKey>,
    ) -> Result<Unconfirmed<Vec<QueueKey>>, Error> {
        check_access(from, group, &queues)?;
        let handle = self.groups.for_client(group)?;
        let caller = from.caller(&handle.name);
        self.groups.update(&handle, |group, cx| {
            queues.retain(|queue| queue.id < cx.log.queue_count(&queue.topic));
            Ok(group.lock(&caller, client, queues, cx))
        })
    }

    pub fn unlock(
        &self,
        from: &Requester<'_>,
        group: &str,
        client: &ClientId,
        queues: &[QueueKey],
    ) -> Result<(), Error> {
        check_access(from, group, queues)?;
        if let Some(handle) = self.groups.get(group) {
            self.groups.tell(&handle, |group, _| group.unlock(client, queues));
        }
        Ok(())
    }

    /// The sessions whose recent heartbeats have named a producer group.
    pub fn producers(&self, group: &str) -> Vec<Arc<Session>> {
        let env = &self.groups.env;
        let since = env.clock.now().steady - env.settings.get().channel_expired_timeout;
        env.sessions.producers(group, since)
    }
}

fn check_access(from: &Requester<'_>, group: &str, queues: &[QueueKey]) -> Result<(), Error> {
    from.admission.check(Operation::UseGroup { group })?;
    queues.iter().try_for_each(|queue| {
        from.admission.check(Operation::Consume { group, topic: queue.topic.as_str() })
    })
}
