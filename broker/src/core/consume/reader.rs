//! What pulls and pops share: checking that a group may read a topic, and counting what it gets.

use std::sync::mpsc::Sender;
use std::sync::{Arc, OnceLock};

use graymq_commitlog::Record;

use crate::admission::Operation;
use crate::core::messages::Messages;
use crate::core::topics::{Topic, Topics};
use crate::error::Error;
use crate::faults::Faults;
use crate::group::{Caller, Group};
use crate::groups::{GroupHandle, Groups, Requester};
use crate::live_settings::LiveSettings;
use crate::model::{ClientId, GroupName, Lane, LogPosition, TopicName};
use crate::route::Permission;
use crate::stats::{Counters, Stats};

/// The most that one answer holds. Its first message is delivered even if it is larger.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadLimits {
    pub messages: usize,
    pub bytes: u64,
}

/// The messages of one answer to a consumer.
#[derive(Clone, Debug)]
pub(crate) struct Delivered {
    pub group: GroupName,
    pub lane: Lane,
    /// Absent before the session's first heartbeat.
    pub client: Option<ClientId>,
    pub positions: Vec<LogPosition>,
}

pub(crate) struct Reader {
    pub(super) topics: Arc<Topics>,
    pub(super) messages: Arc<Messages>,
    pub(super) groups: Arc<Groups>,
    pub(super) faults: Arc<Faults>,
    settings: Arc<LiveSettings>,
    stats: Arc<Stats>,
    delivery_observer: OnceLock<Sender<Delivered>>,
}

impl Reader {
    pub(in crate::core) fn new(
        settings: &Arc<LiveSettings>,
        stats: &Arc<Stats>,
        faults: &Arc<Faults>,
        topics: &Arc<Topics>,
        messages: &Arc<Messages>,
        groups: &Arc<Groups>,
    ) -> Reader {
        Reader {
            topics: Arc::clone(topics),
            messages: Arc::clone(messages),
            groups: Arc::clone(groups),
            faults: Arc::clone(faults),
            settings: Arc::clone(settings),
            stats: Arc::clone(stats),
            delivery_observer: OnceLock::new(),
        }
    }

    /// Reports all that is delivered from now on, for a test runner that cannot look inside users'
    /// programs. Only the first observer counts.
    pub fn set_delivery_observer(&self, observer: Sender<Delivered>) {
        _ = self.delivery_observer.set(observer);
    }

    /// The group and the topic, if the account, the broker, the group and the topic allow reading.
    pub(super) fn admit(
        &self,
        from: &Requester<'_>,
        group: &str,
        topic: &str,
    ) -> Result<(Arc<GroupHandle>, Arc<Topic>), Error> {
        from.admission.check(Operation::Receive { group, topic })?;
        let handle = self.groups.for_client(group)?;
        let config = handle.config();
        let forbidden = |cause: String| Err(Error::Forbidden(cause));
        if !Permission(self.settings.get().broker_permission).allows(Permission::READ) {
            return forbidden("brokerPermission does not allow reading".to_owned());
        }
        if !config.consume_enabled {
            return forbidden(format!("consuming is switched off for group {group}"));
        }
        if !config.broadcast_enabled && handle.peek(Group::is_broadcasting) {
            return forbidden(format!("broadcasting is switched off for group {group}"));
        }
        let topic = self.topics.require(topic)?;
        if !topic.config.permission.allows(Permission::READ) {
            return forbidden(format!("topic {} is not readable", topic.name));
        }
        Ok((handle, topic))
    }

    /// Counts the answer to one pull or pop.
    pub(super) fn note_delivered<'a>(
        &self,
        handle: &GroupHandle,
        topic: &TopicName,
        lane: &Lane,
        caller: &Caller,
        records: impl Iterator<Item = &'a Record> + Clone,
    ) {
        if let Some(observer) = self.delivery_observer.get() {
            _ = observer.send(Delivered {
                group: handle.name.clone(),
                lane: lane.clone(),
                client: caller.client.clone(),
                positions: records.clone().map(Record::position).collect(),
            });
        }
        let mut count = Counters { batches: 1, ..Counters::default() };
        for record in records {
            count.messages += 1;
            count.bytes += record.bytes().len() as u64;
        }
        if count.messages == 0 {
            self.stats.add(&self.stats.empty_pulls, &Lane::NORMAL, count);
        } else {
            self.groups.note_delivery(handle);
            self.stats.add(&handle.delivered.get_or_insert(topic), lane, count);
            self.stats.add(&self.stats.delivered, &Lane::NORMAL, count);
        }
    }
}
