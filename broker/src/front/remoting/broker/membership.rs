//! Heartbeats, consumer lists and queue locks.

use std::collections::BTreeSet;

use graymq_remoting::frame::Envelope;
use graymq_remoting::messages::{
    self as wire, CheckClientConfig, ConsumeFromWhere, ConsumerData, ConsumerList,
    ConsumerListRequest, LockQueues, LockedQueues, MessageModel, MessageQueue,
    UnregisterClientRequest,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::Link;
use crate::core::{ConsumerBeat, Heartbeat};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;
use crate::group::{ConsumeFrom, ConsumeType, Consumer, MemberList, Subscription};
use crate::model::{ClientId, QueueKey, TopicName, excerpt};

/// The only member that a client between lanes is told of. An empty list would not do: Java and
/// C++ ignore it and keep their queues.
const STAND_IN: &str = "graymq@changing-lane";

/// Collects what is valid in a heartbeat. A process has one heartbeat for all its clients, so one
/// bad name or expression must not keep the others out.
#[derive(Default)]
struct FirstError(Option<Error>);

impl FirstError {
    fn keep<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| _ = self.0.get_or_insert(error.into())).ok()
    }
}

impl Link<'_> {
    pub(super) fn heartbeat(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let body: wire::Heartbeat = request.json()?;
        let mut first_error = FirstError::default();
        let producer_groups = body
            .producers
            .iter()
            .filter_map(|producer| first_error.keep(producer.group_name.parse()))
            .collect();
        let consumers = body
            .consumers
            .iter()
            .filter_map(|data| self.consumer(data, &request.envelope, &mut first_error))
            .filter_map(|beat| {
                if body.without_sub { self.with_old_subscriptions(beat) } else { Some(beat) }
            })
            .collect();
        let heartbeat = Heartbeat {
            client: body.client_id.parse()?,
            gray_flag: self.broker.gray_flag(body.gray_flag.as_deref())?,
            language: request.envelope.language.name(),
            version: request.envelope.version,
            producer_groups,
            consumers,
        };
        self.broker.heartbeat(&self.requester(request)?, heartbeat)?;
        if let Some(error) = first_error.0 {
            // Go passes over the reply, and its pulls are only told that it has not subscribed.
            if self.front.refused_heartbeats.should_log(&error) {
                tracing::warn!(
                    "a part of the heartbeat of client {} is refused: {error}",
                    excerpt(&body.client_id)
                );
            }
            return Err(error.into());
        }
        answer.send(Reply::success().fields([("IS_SUB_CHANGE", body.without_sub.then_some(true))]))
    }

    /// Completes a short heartbeat, which a client sends if Apache's broker once had this address.
    /// The reply asks for a full one.
    fn with_old_subscriptions(&self, mut beat: ConsumerBeat) -> Option<ConsumerBeat> {
        let mut members = self.broker.membership(beat.group.as_str()).members.into_iter();
        let (_, member) = members.find(|(connection, _)| *connection == self.session.id)?;
        beat.consumer.subscriptions = member.consumer.subscriptions;
        Some(beat)
    }

    fn consumer(
        &self,
        data: &ConsumerData,
        sender: &Envelope,
        first_error: &mut FirstError,
    ) -> Option<ConsumerBeat> {
        let consumer = Consumer {
            gray_flag: first_error.keep(self.broker.gray_flag(data.gray_flag.as_deref()))?,
            subscriptions: data
                .subscriptions
                .iter()
                .filter_map(|wanted| first_error.keep(self.subscription(wanted)))
                .collect(),
            broadcasting: data.message_model == MessageModel::Broadcasting,
            consume_type: match data.consume_type {
                wire::ConsumeType::Push => ConsumeType::Push,
                wire::ConsumeType::Pull => ConsumeType::Pull,
                wire::ConsumeType::Pop => ConsumeType::Pop,
            },
            consume_from: match data.consume_from_where {
                ConsumeFromWhere::LastOffset => ConsumeFrom::Last,
                ConsumeFromWhere::FirstOffset => ConsumeFrom::First,
                ConsumeFromWhere::Timestamp => ConsumeFrom::Timestamp,
            },
            language: sender.language.name(),
            version: sender.version,
        };
        Some(ConsumerBeat { group: first_error.keep(data.group_name.parse())?, consumer })
    }

    fn subscription(
        &self,
        wanted: &wire::Subscription,
    ) -> Result<(TopicName, Subscription), Error> {
        let filter = self.broker.filter(&wanted.expression_type, &wanted.sub_string)?;
        Ok((wanted.topic.parse()?, Subscription { filter, version: wanted.sub_version }))
    }

    pub(super) fn check_client_config(
        &self,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        self.subscription(&request.json::<CheckClientConfig>()?.subscription)?;
        answer.done()
    }

    pub(super) fn unregister(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let UnregisterClientRequest { client_id, producer_group, consumer_group } =
            request.header()?;
        self.broker.unregister(
            &self.requester(request)?,
            &client_id.parse()?,
            producer_group,
            consumer_group,
        );
        answer.done()
    }

    pub(super) fn consumer_list(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let ConsumerListRequest { consumer_group } = request.header()?;
        let consumer_id_list: Vec<String> =
            match self.broker.member_list(&self.requester(request)?, consumer_group)? {
                MemberList::Clients(clients) => clients.iter().map(ClientId::to_string).collect(),
                MemberList::Suspended => vec![STAND_IN.to_owned()],
            };
        if consumer_id_list.is_empty() {
            return Err(Failure::new(
                ResponseCode::SYSTEM_ERROR,
                format_args!("group {} has no member", excerpt(consumer_group)),
            ));
        }
        answer.send(Reply::success().json(ConsumerList { consumer_id_list }))
    }

    pub(super) fn lock(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let LockQueues { consumer_group, client_id, mut queues } = request.json()?;
        let wanted = queues.iter().filter_map(queue_key).collect();
        let held = self.broker.lock(
            &self.requester(request)?,
            &consumer_group,
            &client_id.parse()?,
            wanted,
        )?;
        let held = BTreeSet::from_iter(held);
        queues.retain(|queue| queue_key(queue).is_some_and(|queue| held.contains(&queue)));
        answer.send(Reply::success().json(LockedQueues { queues }))
    }

    pub(super) fn unlock(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let LockQueues { consumer_group, client_id, queues } = request.json()?;
        let queues: Vec<_> = queues.iter().filter_map(queue_key).collect();
        self.broker.unlock(&consumer_group, &client_id.parse()?, &queues);
        answer.done()
    }
}

/// Nothing, for a queue that cannot exist.
fn queue_key(queue: &MessageQueue) -> Option<QueueKey> {
    Some(QueueKey { topic: queue.topic.parse().ok()?, id: queue.queue_id.try_into().ok()? })
}
