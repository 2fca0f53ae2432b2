//! A consumer's requests other than pulls and pops, where they need this broker's topics:
//! heartbeats, offsets, assignments and acknowledgements.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::pop::refuse_retry_topic;
use crate::admission::{Admission, Operation};
use crate::config::RequestMode;
use crate::core::topics::{TopicConfig, Topics};
use crate::error::Error;
use crate::group::{AssignmentRequest, BrokerQueue, Committer, LeaseId, ReadMode, Renewal};
use crate::groups::{GroupHandle, Groups, Heartbeat, Membership, Requester, Unconfirmed};
use crate::live_settings::LiveSettings;
use crate::model::{QueueId, QueueKey, QueueOffset, TopicName};
use crate::route::Permission;

/// The most queues of one topic, on all brokers together, that are divided among members.
const MAX_QUEUES_TO_ASSIGN: usize = 32_768;

/// One queue, as a consumer group's request names it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GroupQueue<'a> {
    pub group: &'a str,
    pub topic: &'a str,
    pub queue: QueueId,
}

/// How a member is to read, and which queues.
pub(crate) type Assignment = (ReadMode, BTreeSet<BrokerQueue>);

pub(crate) struct Consumers {
    pub(in crate::core) settings: Arc<LiveSettings>,
    pub(in crate::core) topics: Arc<Topics>,
    pub(in crate::core) groups: Arc<Groups>,
    pub(in crate::core) membership: Arc<Membership>,
}

impl Consumers {
    /// Registers a client, and creates the retry topics that its groups lack.
    pub fn heartbeat(
        &self,
        from: &Requester<'_>,
        heartbeat: Heartbeat,
    ) -> Result<Unconfirmed<()>, Error> {
        let mut missing = BTreeMap::new();
        let joined = self.membership.heartbeat(from, heartbeat, |handle| {
            let topic = handle.name.retry_topic();
            if self.topics.get(topic.as_str()).is_none() {
                missing.insert(topic, TopicConfig::plain(handle.config().retry_queues.max(1)));
            }
        });
        if missing.is_empty() {
            return joined;
        }
        // This waits for the disk, so it runs beside the client's other requests.
        let topics = Arc::clone(&self.topics);
        let created = tokio::task::spawn_blocking(move || topics.create_missing(&missing));
        Ok(joined?.after(async {
            created.await.map_err(|cause| {
                Error::Inapplicable(format!("cannot create the retry topics: {cause}"))
            })?
        }))
    }

    /// The offset that the requester's lane has stored.
    pub fn stored_offset(
        &self,
        from: &Requester<'_>,
        at: GroupQueue<'_>,
    ) -> Result<Unconfirmed<Option<QueueOffset>>, Error> {
        from.admission.check(Operation::Consume { group: at.group, topic: at.topic })?;
        let (Some(handle), Ok(queue)) =
            (self.groups.get(at.group), self.topics.queue_key(at.topic, at.queue))
        else {
            return Ok(Unconfirmed::ready(None));
        };
        let caller = from.caller(&handle.name);
        self.groups.update(&handle, |group, cx| Ok(group.offset(&caller, &queue, cx)))
    }

    /// Where a queue began, unless retention has dropped its first message.
    pub fn first_offset(&self, topic: &str, queue: QueueId) -> Option<QueueOffset> {
        let queue = self.topics.queue_key(topic, queue).ok()?;
        self.groups.with_context(|cx| {
            let first = cx.log.first_offset(&queue);
            (cx.log.bounds(&queue).start == first).then_some(first)
        })
    }

    pub fn commit(
        &self,
        from: &Requester<'_>,
        committer: Committer,
        at: GroupQueue<'_>,
        offset: QueueOffset,
    ) -> Result<Unconfirmed<()>, Error> {
        from.admission.check(Operation::Consume { group: at.group, topic: at.topic })?;
        let handle = self.groups.require(at.group)?;
        let queue = self.topics.queue_key(at.topic, at.queue)?;
        let caller = from.caller(&handle.name);
        self.groups.update(&handle, |group, cx| {
            group.commit(&caller, committer, &queue, offset, cx);
            Ok(())
        })
    }

    /// Sets whether the members that ask for an assignment are to pull or pop `topic`.
    pub fn set_read_mode(&self, group: &str, topic: &str, mode: ReadMode) -> Result<(), Error> {
        refuse_retry_topic(&topic.parse()?)?;
        let topic = self.topics.require(topic)?;
        let handle = self.groups.for_client(group)?;
        if mode != ReadMode::Pull {
            // The name of the retry topic may be too long.
            handle.name.pop_retry_topic(&topic.name)?;
        }
        self.groups.update_and_save(&handle, |group, _| {
            group.set_read_mode(&topic.name, mode);
            Ok(())
        })
    }

    /// The queues of `topic` that `group` may read, on all brokers.
    pub fn readable_queues(
        &self,
        admission: Admission<'_>,
        group: &str,
        topic: &TopicName,
    ) -> Result<impl Future<Output = Result<BTreeSet<BrokerQueue>, Error>> + use<>, Error> {
        admission.check(Operation::Consume { group, topic: topic.as_str() })?;
        let by_broker = self.topics.find_queues(topic);
        Ok(async {
            let mut all = BTreeSet::new();
            for (broker, queues) in by_broker.await {
                if Permission(queues.permission.cast_unsigned()).allows(Permission::READ) {
                    let count = u32::try_from(queues.read).unwrap_or(0);
                    Error::check_limit(
                        "queues to assign",
                        all.len() + count as usize,
                        MAX_QUEUES_TO_ASSIGN,
                    )?;
                    all.extend(
                        (0..count).map(|id| BrokerQueue { broker: broker.clone(), id: Some(id) }),
                    );
                }
            }
            Ok(all)
        })
    }

    /// A member's share of the readable queues. With `None` it should keep those that it has.
    pub fn assign(
        &self,
        from: &Requester<'_>,
        group: &str,
        request: &AssignmentRequest,
    ) -> Result<Unconfirmed<Option<Assignment>>, Error> {
        from.admission.check(Operation::Consume { group, topic: request.topic.as_str() })?;
        let Some(handle) = self.groups.get(group) else { return Ok(Unconfirmed::ready(None)) };
        let default = match self.settings.get().default_message_request_mode {
            RequestMode::Pop if !request.topic.is_retry() => ReadMode::Pop { sharing: 0 },
            _ => ReadMode::Pull,
        };
        let caller = from.caller(&handle.name);
        self.groups.update(&handle, |group, cx| {
            let mode = group.read_mode(&request.topic).unwrap_or(default);
            Ok(group.assign(&caller, request, mode, cx).map(|queues| (mode, queues)))
        })
    }

    /// The queue that an acknowledgement or a change of invisible time names.
    pub fn popped_queue(
        &self,
        admission: Admission<'_>,
        at: GroupQueue<'_>,
    ) -> Result<PoppedFrom, Error> {
        admission.check(Operation::Acknowledge { group: at.group, topic: at.topic })?;
        let queue = self.topics.queue_key(at.topic, at.queue)?;
        Ok(PoppedFrom { queue, handle: self.groups.require(at.group)? })
    }

    /// Finishes with popped messages of one queue.
    pub fn acknowledge(
        &self,
        from: &PoppedFrom,
        leases: impl IntoIterator<Item = LeaseId>,
    ) -> Result<Unconfirmed<()>, Error> {
        self.groups.update(&from.handle, |group, _| {
            leases.into_iter().for_each(|lease| group.acknowledge(&from.queue, lease));
            Ok(())
        })
    }

    /// Changes how long a popped message stays invisible.
    pub fn renew_lease(
        &self,
        from: &PoppedFrom,
        lease: LeaseId,
        renewal: Renewal,
    ) -> Result<Unconfirmed<()>, Error> {
        self.groups.update(&from.handle, |group, cx| {
            group.renew(&from.queue, lease, renewal, cx);
            Ok(())
        })
    }
}

/// A queue whose popped messages the requester is allowed to acknowledge.
pub(crate) struct PoppedFrom {
    pub queue: QueueKey,
    pub(super) handle: Arc<GroupHandle>,
}
