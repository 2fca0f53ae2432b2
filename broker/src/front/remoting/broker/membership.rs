//! Heartbeats, consumer lists and queue locks.

use std::collections::BTreeSet;

use graymq_remoting::frame::Envelope;
use graymq_remoting::messages::{
    self as wire, CheckClientConfig, ConsumeFromWhere, ConsumerData, ConsumerList,
    ConsumerListRequest, LockQueues, LockedQueues, MessageModel, MessageQueue,
    UnregisterClientRequest,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::context::RequestContext;
use crate::admin::members;
use crate::admission::Operation;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;
use crate::group::{
    Capabilities, ClientLibrary, ConsumeFrom, ConsumeType, Consumer, MemberList, Protocol,
    Subscription,
};
use crate::groups::{ConsumerRegistration, Heartbeat};
use crate::model::{ClientId, QueueKey, TopicName, excerpt};
use graymq_remoting::Language;

/// The only member that a client between lanes is told of. An empty list would not do: Java and
/// C++ ignore it and keep their queues.
const PLACEHOLDER_MEMBER: &str = "graymq@changing-lane";

/// Collects what is valid in a heartbeat. A process has one heartbeat for all its clients, so one
/// bad name or expression must not keep the others out.
#[derive(Default)]
struct FirstError(Option<Error>);

impl FirstError {
    fn keep<T>(&mut self, outcome: Result<T, impl Into<Error>>) -> Option<T> {
        outcome.map_err(|error| _ = self.0.get_or_insert(error.into())).ok()
    }
}

pub(super) fn heartbeat(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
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
        .filter_map(|data| consumer(cx, data, &request.envelope, &mut first_error))
        .filter_map(|registration| {
            if body.without_sub {
                with_old_subscriptions(cx, registration)
            } else {
                Some(registration)
            }
        })
        .collect();
    let heartbeat = Heartbeat {
        client: body.client_id.parse()?,
        gray_flag: cx.broker.settings.parse_gray_flag(body.gray_flag.as_deref())?,
        library: library(&request.envelope),
        producer_groups,
        consumers,
    };
    let joined = cx.broker.consumers.heartbeat(&cx.requester(request)?, heartbeat)?;
    if let Some(error) = first_error.0 {
        // Go passes over the reply, and its pulls are only told that it has not subscribed.
        if cx.connections.refused_heartbeats.should_log(&error) {
            tracing::warn!(
                "a part of the heartbeat of client {} is refused: {error}",
                excerpt(&body.client_id)
            );
        }
        return answer.when_confirmed(joined, |(), _| Err(error.into()));
    }
    let fields = [("IS_SUPPORT_HEART_BEAT_V2", false), ("IS_SUB_CHANGE", body.without_sub)];
    answer.when_confirmed(joined, move |(), answer| answer.send(Reply::success().fields(fields)))
}

/// Completes a short heartbeat, which a client sends if Apache's broker once had this address.
/// The reply asks for a full one.
fn with_old_subscriptions(
    cx: &RequestContext<'_>,
    mut registration: ConsumerRegistration,
) -> Option<ConsumerRegistration> {
    let mut members =
        members::of_group(&cx.broker.groups, registration.group.as_str()).members.into_iter();
    let (_, member) = members.find(|(connection, _)| *connection == cx.session().info.id)?;
    registration.consumer.subscriptions = member.consumer.subscriptions;
    Some(registration)
}

fn consumer(
    cx: &RequestContext<'_>,
    data: &ConsumerData,
    sender: &Envelope,
    first_error: &mut FirstError,
) -> Option<ConsumerRegistration> {
    let consumer = Consumer {
        gray_flag: first_error
            .keep(cx.broker.settings.parse_gray_flag(data.gray_flag.as_deref()))?,
        subscriptions: data
            .subscriptions
            .iter()
            .filter_map(|wanted| first_error.keep(subscription(cx, wanted)))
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
        client_library: library(sender),
        // Java unlocks a queue that it has dropped. Go never does.
        capabilities: Capabilities {
            unlocks_dropped_queues: sender.language == Language::Java,
            ..Capabilities::default()
        },
    };
    Some(ConsumerRegistration { group: first_error.keep(data.group_name.parse())?, consumer })
}

fn subscription(
    cx: &RequestContext<'_>,
    wanted: &wire::Subscription,
) -> Result<(TopicName, Subscription), Error> {
    let filter = cx.broker.settings.parse_filter(&wanted.expression_type, &wanted.sub_string)?;
    Ok((wanted.topic.parse()?, Subscription { filter, version: wanted.sub_version }))
}

pub(super) fn check_client_config(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let CheckClientConfig { group, subscription: wanted, .. } = request.json()?;
    cx.admission.check(Operation::Consume { group: &group, topic: &wanted.topic })?;
    subscription(cx, &wanted)?;
    answer.done()
}

pub(super) fn unregister(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let UnregisterClientRequest { client_id, producer_group, consumer_group } = request.header()?;
    let from = cx.requester(request)?;
    if let Some(group) = consumer_group {
        cx.broker.membership.unregister_consumer(&from, group, &client_id.parse()?)?;
    }
    if let Some(group) = producer_group {
        cx.broker.membership.unregister_producer(&from, group);
    }
    answer.done()
}

pub(super) fn consumer_list(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ConsumerListRequest { consumer_group } = request.header()?;
    let members = cx.broker.membership.member_list(&cx.requester(request)?, consumer_group)?;
    let group = excerpt(consumer_group);
    answer.when_confirmed(members, move |members, answer| {
        let consumer_id_list: Vec<String> = match members {
            MemberList::Clients(clients) => clients.iter().map(ClientId::to_string).collect(),
            MemberList::Suspended => vec![PLACEHOLDER_MEMBER.to_owned()],
        };
        if consumer_id_list.is_empty() {
            return Err(Failure::new(
                ResponseCode::SYSTEM_ERROR,
                format_args!("group {group} has no member"),
            ));
        }
        answer.send(Reply::success().json(ConsumerList { consumer_id_list }))
    })
}

pub(super) fn lock(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let LockQueues { consumer_group, client_id, mut queues } = request.json()?;
    let wanted = queues.iter().filter_map(queue_key).collect();
    let held = cx.broker.membership.lock(
        &cx.requester(request)?,
        &consumer_group,
        &client_id.parse()?,
        wanted,
    )?;
    answer.when_confirmed(held, |held, answer| {
        let held = BTreeSet::from_iter(held);
        queues.retain(|queue| queue_key(queue).is_some_and(|queue| held.contains(&queue)));
        answer.send(Reply::success().json(LockedQueues { queues }))
    })
}

pub(super) fn unlock(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let LockQueues { consumer_group, client_id, queues } = request.json()?;
    let queues: Vec<_> = queues.iter().filter_map(queue_key).collect();
    cx.broker.membership.unlock(
        &cx.requester(request)?,
        &consumer_group,
        &client_id.parse()?,
        &queues,
    )?;
    answer.done()
}

/// Nothing, for a queue that cannot exist.
fn queue_key(queue: &MessageQueue) -> Option<QueueKey> {
    Some(QueueKey { topic: queue.topic.parse().ok()?, id: queue.queue_id.try_into().ok()? })
}

fn library(sender: &Envelope) -> ClientLibrary {
    ClientLibrary {
        language: sender.language.name(),
        version: sender.version,
        protocol: Protocol::Remoting,
    }
}
