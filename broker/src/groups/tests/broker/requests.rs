//! The requests of consumers, other than pulls and pops.

use super::connections::requester;
use super::{Broker, group_name};
use crate::error::Error;
use crate::group::{
    AfterFailure, ClientLibrary, Committer, Content, Context, Failure, Group, GroupError, Log,
    MemberList,
};
use crate::groups::tests::client::Profile;
use crate::groups::tests::journal::Fact;
use crate::groups::tests::log::Message;
use crate::groups::{ConsumerRegistration, Heartbeat, MessageLog, Unconfirmed};
use crate::model::{Lane, QueueKey, QueueOffset};

impl Broker {
    pub(super) fn update<T>(
        &self,
        decide: impl FnOnce(&mut Group, &Context<'_>) -> Result<T, Error>,
    ) -> Result<Unconfirmed<T>, Error> {
        self.process().groups.update(&self.process().handle, decide)
    }

    /// What the client is told. It gets nothing if the save fails, and times out if that is late.
    pub(super) fn reply<T>(&mut self, outcome: Result<Unconfirmed<T>, Error>) -> Option<T> {
        self.save_if_urgent();
        match outcome {
            Ok(reply) => reply.into_ready().or_else(Unconfirmed::confirmed_now).ok(),
            Err(Error::Group(GroupError::CannotSave)) => None,
            Err(refusal) => panic!("{}\na request was refused: {refusal}", self.journal.trace()),
        }
    }

    pub fn heartbeat(&mut self, profile: &Profile) {
        let session = self.session(profile);
        if session.identity().is_none() {
            self.journal.note(format_args!("{} greets b{}", profile.id, self.index));
        }
        let consumer = ConsumerRegistration { group: group_name(), consumer: profile.consumer() };
        let heartbeat = Heartbeat {
            client: profile.id.clone(),
            gray_flag: None,
            library: ClientLibrary::default(),
            producer_groups: Vec::new(),
            consumers: vec![consumer],
        };
        let joined = self.process().membership.heartbeat(&requester(&session), heartbeat, |_| {});
        self.reply(joined);
    }

    pub fn unregister(&mut self, profile: &Profile) {
        let session = self.session(profile);
        let membership = &self.process().membership;
        membership
            .unregister_consumer(&requester(&session), group_name().as_str(), &profile.id)
            .unwrap();
        self.save_if_urgent();
    }

    pub fn member_list(&mut self, profile: &Profile) -> Option<MemberList> {
        let session = self.session(profile);
        let membership = &self.process().membership;
        let list =
            self.reply(membership.member_list(&requester(&session), group_name().as_str()))?;
        if list == MemberList::Suspended {
            self.journal.record(Fact::Paused(profile.id.clone()));
        }
        Some(list)
    }

    /// Whether the client is told that it holds the lock.
    pub fn lock(&mut self, profile: &Profile, queue: &QueueKey) -> bool {
        let session = self.session(profile);
        // A gateway asks the name server about a queue that it does not know.
        self.upstream.iter().for_each(|upstream| upstream.seen.note(queue, Default::default()));
        let locked = self.process().membership.lock(
            &requester(&session),
            group_name().as_str(),
            &profile.id,
            vec![queue.clone()],
        );
        self.reply(locked).is_some_and(|queues| !queues.is_empty())
    }

    pub fn unlock(&mut self, profile: &Profile, queue: &QueueKey) {
        let session = self.session(profile);
        let queues = std::slice::from_ref(queue);
        let membership = &self.process().membership;
        membership
            .unlock(&requester(&session), group_name().as_str(), &profile.id, queues)
            .unwrap();
    }

    /// The client's stored offset, and the lane that it is in as it asks.
    pub fn offset(
        &mut self,
        profile: &Profile,
        queue: &QueueKey,
    ) -> Option<(Option<QueueOffset>, Lane)> {
        let caller = self.caller(profile);
        let offset = if self.upstream.is_some() {
            if self.relay(|relay| relay.waits_for_split(queue)) {
                self.refresh_facts(true);
            }
            let own =
                self.reply(self.update(|group, cx| Ok(group.relay(cx).offset(&caller, queue))))?;
            own.or(self.upstream.as_ref()?.apache.offset(queue))
        } else {
            self.reply(self.update(|group, cx| Ok(group.offset(&caller, queue, cx))))?
        };
        if !self.can_save() && caller.client.is_some() && !self.rows().remembers(&profile.id) {
            return Some((offset, profile.port.clone()));
        }
        Some((offset, self.lane_of(profile, &caller)))
    }

    /// A consumer has failed the message at `offset`. Its retry is flushed, and due at once.
    pub fn send_back(
        &mut self,
        profile: &Profile,
        queue: &QueueKey,
        offset: QueueOffset,
        gives_up: bool,
    ) {
        let entry = self.log().entries(queue, offset..QueueOffset(offset.0 + 1)).next();
        let entry = entry.expect("the message is stored");
        let message = self.log.read(&entry);
        let failure = Failure { queue, properties: &message.properties(), gives_up };
        let caller = self.upstream.is_some().then(|| self.caller(profile));
        let (process, mut after) = (self.process(), AfterFailure::Retry);
        process.groups.tell(&process.handle, |group, cx| {
            after = match &caller {
                Some(caller) => group.relay(cx).send_back(
                    caller,
                    (entry, Content { properties: failure.properties, body: b"" }),
                    failure,
                ),
                None => group.send_back(&entry, failure, cx),
            };
        });
        if after == AfterFailure::DeadLetter {
            return self.journal.record(Fact::DeadLetter(message.id));
        }
        self.journal.record(Fact::SentBack(message.id));
        let retries = QueueKey::new(&group_name().retry_topic(), 0);
        let retry =
            self.log.append(&retries, Message { is_copy: false, is_retry: true, ..message });
        self.log.flush().unwrap();
        self.wake_pulls_for(&retries, &retry);
    }

    pub fn commit(
        &mut self,
        profile: &Profile,
        queue: &QueueKey,
        offset: QueueOffset,
        offset_of: &Lane,
    ) {
        let caller = self.caller(profile);
        let lane = self.lane_of(profile, &caller);
        let before = self.stored_offset(&lane, queue);
        let committed = self.update(|group, cx| {
            match &self.upstream {
                None => group.commit(&caller, Committer::Consumer, queue, offset, cx),
                Some(upstream) => {
                    if group.relay(cx).commit(&caller, Committer::Consumer, queue, offset) {
                        upstream.apache.commit(queue, offset);
                    }
                }
            }
            Ok(())
        });
        if self.stored_offset(&lane, queue) != before {
            self.journal.record(Fact::Committed {
                client: profile.id.clone(),
                place: self.place(queue),
                lane,
                offset_of: offset_of.clone(),
                offset,
            });
        }
        self.reply(committed);
    }
}
