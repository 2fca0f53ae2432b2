//! Heartbeats, consumer lists and queue locks.

use std::collections::BTreeSet;

use graymq_remoting::messages::{
    self as wire, CheckClientConfig, ConsumerList, ConsumerListRequest, LockQueues, LockedQueues,
    UnregisterClientRequest,
};
use graymq_remoting::{Command, Reply, ResponseCode};

use super::context::RequestContext;
use crate::admin::members;
use crate::admission::Operation;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::decode::{self, PLACEHOLDER_MEMBER, queue_key};
use crate::front::remoting::failure::Failure;
use crate::group::MemberList;
use crate::groups::ConsumerRegistration;
use crate::model::{ClientId, excerpt};

pub(super) fn heartbeat(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let body: wire::Heartbeat = request.json()?;
    let (mut heartbeat, first_error) =
        decode::heartbeat(&cx.broker.settings, &body, &request.envelope)?;
    if body.without_sub {
        let listed = std::mem::take(&mut heartbeat.consumers).into_iter();
        heartbeat.consumers = listed.filter_map(|it| with_old_subscriptions(cx, it)).collect();
    }
    let joined = cx.broker.consumers.heartbeat(&cx.requester(request)?, heartbeat)?;
    if let Some(error) = first_error {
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

pub(super) fn check_client_config(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let CheckClientConfig { group, subscription: wanted, .. } = request.json()?;
    cx.admission.check(Operation::Consume { group: &group, topic: &wanted.topic })?;
    decode::subscription(&cx.broker.settings, &wanted)?;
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
