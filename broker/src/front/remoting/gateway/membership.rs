//! Heartbeats, consumer lists, assignments and locks.
//!
//! Apache knows only normal's members, so no other lane can overwrite its subscription table. It
//! also lists and locks for them, so they share the queues with members that do not use the gateway.

use std::collections::BTreeSet;
use std::sync::Arc;

use graymq_remoting::frame::{Envelope, Kind};
use graymq_remoting::messages::{
    self as wire, Assignments, ConsumerList, ConsumerListRequest, LockQueues, LockedQueues,
    MessageModel, MessageQueue, QueryAssignment, UnregisterClientRequest, perm,
};
use graymq_remoting::signature::Credentials;
use graymq_remoting::{Command, Reply, Request, RequestCode, ResponseCode, fastjson};

use super::link::{Link, Sender};
use super::pipe::{Edited, Finish, Forwarded, finish, forward, forward_as, later, pass, relayed};
use crate::admission::Operation;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::assignment::{encode, strategy};
use crate::front::remoting::decode::{self, PLACEHOLDER_MEMBER, queue_key};
use crate::front::remoting::failure::Failure;
use crate::group::{AssignmentRequest, BrokerQueue, Group, MemberList, ReadMode};
use crate::groups::GroupHandle;
use crate::model::{ClientId, QueueKey, TopicName};

/// What Apache has been told of one client.
#[derive(Default)]
pub(super) struct Registration {
    /// The client's latest heartbeat, with what is needed to send a part of it in its name.
    heartbeat: Option<(wire::Heartbeat, Envelope, Option<Credentials>)>,
    groups: BTreeSet<String>,
}

impl Registration {
    /// Unregisters the consumers that have left normal. Returns the heartbeat for those that are in
    /// it, and whether one of them is new to Apache.
    fn update(&mut self, link: &Link) -> Result<Option<(wire::Heartbeat, bool)>, Failure> {
        let Some((heartbeat, envelope, keys)) = &self.heartbeat else { return Ok(None) };
        let is_normal = |group: &Group| {
            group
                .members()
                .any(|(session, it)| session == link.session.info.id && it.lane.is_normal())
        };
        let mut normal = heartbeat.clone();
        normal.consumers.retain(|it| {
            link.broker.groups.get(&it.group_name).is_some_and(|it| it.peek(is_normal))
        });
        let groups = BTreeSet::from_iter(normal.consumers.iter().map(|it| it.group_name.clone()));
        for group in self.groups.difference(&groups) {
            let request = Request::of(UnregisterClientRequest {
                client_id: &heartbeat.client_id,
                consumer_group: Some(group),
                producer_group: None,
            });
            forward_as(
                &link.upstream,
                &Envelope { kind: Kind::Oneway, ..*envelope },
                keys.as_ref(),
                request,
            )?;
        }
        let has_new = !groups.is_subset(&self.groups);
        self.groups = groups;
        Ok(Some((normal, has_new)))
    }
}

/// Tells Apache of a lane change at once, and not only with the client's next heartbeat.
pub(super) async fn follow_lane_changes(link: &Link) {
    loop {
        link.rebalanced.notified().await;
        let mut registration = link.registration.lock();
        if let Ok(Some((normal, true))) = registration.update(link)
            && let Some((_, envelope, keys)) = &registration.heartbeat
        {
            let (envelope, request) = (
                Envelope { kind: Kind::Oneway, ..*envelope },
                Request::new(RequestCode::HEART_BEAT),
            );
            _ = forward_as(&link.upstream, &envelope, keys.as_ref(), request.json(normal));
        }
    }
}

pub(super) fn heartbeat(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let (sender, mut body) = (link.sender(request)?, request.json::<wire::Heartbeat>()?);
    // The reply asks for a full heartbeat. It never offers short ones, which have no subscriptions.
    let is_short = std::mem::take(&mut body.without_sub);
    if is_short {
        body.consumers.clear();
    }
    let (heartbeat, first_error) =
        decode::heartbeat(&link.broker.shared.settings, &body, &request.envelope)?;
    let note_join = |handle: &GroupHandle| {
        if handle.peek(Group::has_claims) {
            link.broker.want_facts(&handle.name);
        }
    };
    let joined = link.broker.membership.heartbeat(&link.requester(&sender), heartbeat, note_join);
    if let Err(denial @ Error::Denied(_)) = joined {
        return Err(denial.into());
    }
    let forwarded = register(link, &sender, request, body, is_short)?;
    later(answer, async move {
        let reply = forwarded.reply().await?;
        joined?.confirmed().await?;
        first_error.map_or(Ok(()), Err)?;
        finish(move |answer| {
            let changes = [
                ("IS_SUPPORT_HEART_BEAT_V2", "false"),
                ("IS_SUB_CHANGE", if is_short { "true" } else { "false" }),
            ];
            let edited = Reply::new(reply.status())
                .remark(&reply.remark)
                .fields(Edited(&reply.fields, &changes));
            answer.forward(&reply.envelope, edited)
        })
    })
}

/// Sends Apache the producers of a heartbeat, and its consumers that are in normal.
fn register(
    link: &Link,
    sender: &Sender,
    request: &Command<'_>,
    body: wire::Heartbeat,
    is_short: bool,
) -> Result<Forwarded, Failure> {
    let consumers = body.consumers.len();
    let mut registration = link.registration.lock();
    let normal = if is_short {
        body
    } else {
        registration.heartbeat = Some((body, request.envelope, sender.keys.clone()));
        registration.update(link)?.map(|(normal, _)| normal).unwrap_or_default()
    };
    if !is_short && normal.consumers.len() == consumers {
        return forward(&link.upstream, request);
    }
    link.forward_edited(sender, request, &[], fastjson::Json(normal))
}

pub(super) fn unregister(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let UnregisterClientRequest { client_id, producer_group, consumer_group } = request.header()?;
    let sender = link.sender(request)?;
    let (membership, from) = (&link.broker.membership, link.requester(&sender));
    if let Some(group) = consumer_group {
        membership.unregister_consumer(&from, group, &client_id.parse()?)?;
        link.registration.lock().groups.remove(group);
    }
    if let Some(group) = producer_group {
        membership.unregister_producer(&from, group);
    }
    pass(&link.upstream, request, answer)
}

pub(super) fn consumer_list(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ConsumerListRequest { consumer_group: group } = request.header()?;
    let sender = link.sender(request)?;
    if link.broker.groups.get(group).is_none() {
        return pass(&link.upstream, request, answer);
    }
    let (handle, caller) = link.enter(&sender, group, Operation::UseGroup { group })?;
    let listed = link.broker.groups.update(&handle, |group, cx| {
        Ok((group.member_list(&caller, cx), group.relay(cx).lane_of(&caller)))
    })?;
    let (link, request) = (Arc::clone(link), request.clone().into_owned());
    later(answer, async move {
        let (MemberList::Clients(mut clients), lane) = listed.confirmed().await? else {
            return list(vec![PLACEHOLDER_MEMBER.to_owned()]);
        };
        if lane.is_normal() || clients.is_empty() {
            let reply = forward(&link.upstream, &request)?.reply().await?;
            let Ok(theirs) = link.broker.client.members_in(&reply) else { return relayed(reply) };
            let is_direct = |client: &ClientId| {
                handle.peek(|group| group.members().all(|(_, it)| it.client != *client))
            };
            clients.extend(theirs.into_iter().filter(is_direct));
            if clients.is_empty() {
                return relayed(reply);
            }
        }
        list(clients.iter().map(ClientId::to_string).collect())
    })
}

fn list(consumer_id_list: Vec<String>) -> Result<Finish, Failure> {
    finish(|answer| answer.send(Reply::success().json(ConsumerList { consumer_id_list })))
}

pub(super) fn assignment(
    link: &Arc<Link>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let query: QueryAssignment = request.json()?;
    let (group, sender) = (query.consumer_group.as_str(), link.sender(request)?);
    let (handle, caller) =
        link.enter(&sender, group, Operation::Consume { group, topic: &query.topic })?;
    let is_apaches = link.broker.groups.update(&handle, |group, cx| {
        let is_suspended = group.member_list(&caller, cx) == MemberList::Suspended;
        Ok(!is_suspended && group.relay(cx).lane_of(&caller).is_normal())
    })?;
    let (link, request) = (Arc::clone(link), request.clone().into_owned());
    later(answer, async move {
        if is_apaches.confirmed().await? || query.message_model == MessageModel::Broadcasting {
            return relayed(forward(&link.upstream, &request)?.reply().await?);
        }
        let route = link.broker.shared.name_servers.route(&query.topic).await?;
        let readable = route.queue_datas.iter().filter(|queues| queues.perm & perm::READ != 0);
        let queues = readable.flat_map(|it| {
            (0..it.read_queue_nums).map(|id| BrokerQueue {
                broker: it.broker_name.clone(),
                id: Some(id.cast_unsigned()),
            })
        });
        let wanted = AssignmentRequest {
            client: query.client_id.parse()?,
            topic: query.topic.parse()?,
            strategy: strategy(&query.strategy_name)?,
            queues: queues.collect(),
        };
        let assigned = link
            .broker
            .groups
            .update(&handle, |group, cx| Ok(group.assign(&caller, &wanted, ReadMode::Pull, cx)))?;
        let assignments = (assigned.confirmed().await?).map(|queues| {
            queues.into_iter().map(|queue| encode(&query.topic, queue, ReadMode::Pull)).collect()
        });
        finish(|answer| answer.send(Reply::success().json(Assignments { assignments })))
    })
}

pub(super) fn lock(link: &Arc<Link>, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
    let sender = link.sender(request)?;
    later(answer, take_locks(Arc::clone(link), sender, request.clone().into_owned()))
}

async fn take_locks(
    link: Arc<Link>,
    sender: Sender,
    request: Command<'static>,
) -> Result<Finish, Failure> {
    let mut body: LockQueues = request.json()?;
    let (broker, asked) = (&link.broker, body.queues.len());
    let (group, client): (&str, ClientId) = (&body.consumer_group.clone(), body.client_id.parse()?);
    let (handle, caller) = link.enter(&sender, group, Operation::UseGroup { group })?;
    let wanted = keys_of(&body.queues);
    let unknown = wanted.iter().filter(|queue| queue.id >= broker.queues.count(&queue.topic));
    for topic in unknown.map(|queue| queue.topic.clone()).collect::<BTreeSet<TopicName>>() {
        broker.queues_of(&topic).await?;
    }
    let held = broker.membership.lock(&link.requester(&sender), group, &client, wanted)?;
    let held = BTreeSet::from_iter(held.confirmed().await?);
    body.queues.retain(|queue| queue_key(queue).is_some_and(|queue| held.contains(&queue)));

    let is_normal =
        broker.groups.relay(&handle, |relay| relay.lane_of_client(&caller, &client).is_normal());
    if !is_normal || held.is_empty() {
        return finish(|answer| {
            answer.send(Reply::success().json(LockedQueues { queues: body.queues }))
        });
    }
    let forwarded = match body.queues.len() == asked {
        true => forward(&link.upstream, &request)?,
        false => link.forward_edited(&sender, &request, &[], fastjson::Json(&body))?,
    };
    let reply = forwarded.reply().await?;
    if reply.status() == ResponseCode::SUCCESS {
        let granted = BTreeSet::from_iter(keys_of(&reply.json::<LockedQueues>()?.queues));
        broker.membership.unlock(
            &link.requester(&sender),
            group,
            &client,
            &Vec::from_iter(&held - &granted),
        )?;
    }
    relayed(reply)
}

pub(super) fn unlock(link: &Arc<Link>, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
    let (LockQueues { consumer_group, client_id, queues }, sender) =
        (request.json()?, link.sender(request)?);
    link.broker.membership.unlock(
        &link.requester(&sender),
        &consumer_group,
        &client_id.parse()?,
        &keys_of(&queues),
    )?;
    // Apache ignores it unless this client has the lock, as it may from before a lane change.
    pass(&link.upstream, request, answer)
}

fn keys_of(queues: &[MessageQueue]) -> Vec<QueueKey> {
    queues.iter().filter_map(queue_key).collect()
}
