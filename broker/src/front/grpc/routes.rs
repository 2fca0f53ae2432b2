//! Routes and assignments. They decide where a client makes all its later calls.

use std::net::IpAddr;

use super::call::{Call, Handled};
use super::connection::Connection;
use super::failure::Failure;
use super::wire::{
    self, Address, AddressScheme, Assignment, Code, Endpoints, MessageQueue,
    QueryAssignmentRequest, QueryAssignmentResponse, QueryRouteRequest, QueryRouteResponse,
    Resource, Status,
};
use super::{message_types, names};
use crate::admission::Operation;
use crate::error::Error;
use crate::model::TopicName;
use crate::route::{Endpoint, Permission, TopicQueues};

/// The queue id that stands for all queues of a broker.
const ALL_QUEUES: i32 = -1;
/// The most queues of one topic, on all brokers together.
const MAX_QUEUES: usize = 32_768;
/// The limits of a client's endpoints, which a route repeats for each queue.
const MAX_ADDRESSES: usize = 32;
const MAX_HOST_BYTES: usize = 255;

/// One broker's part of a route.
struct BrokerRoute {
    broker: wire::Broker,
    readable: i32,
    writable: i32,
    /// How many queues it lists, of which the last ones may have no permission.
    listed: i32,
}

impl BrokerRoute {
    fn new(name: String, endpoints: Endpoints, queues: TopicQueues) -> BrokerRoute {
        let permission = Permission(queues.permission.cast_unsigned());
        let allowed = |wanted, count| if permission.allows(wanted) { count } else { 0 };
        let readable = allowed(Permission::READ, queues.read);
        let writable = allowed(Permission::WRITE, queues.write);
        let broker = wire::Broker { name, endpoints: Some(endpoints) };
        // The SDKs take no route without queues.
        BrokerRoute { broker, readable, writable, listed: readable.max(writable).max(1) }
    }

    fn queue(&self, topic: Option<&Resource>, id: i32, types: &[i32]) -> MessageQueue {
        let permission = match (id.max(0) < self.readable, id.max(0) < self.writable) {
            (true, true) => wire::Permission::ReadWrite,
            (true, false) => wire::Permission::Read,
            (false, true) => wire::Permission::Write,
            (false, false) => wire::Permission::None,
        };
        MessageQueue {
            topic: topic.cloned(),
            id,
            permission: permission.into(),
            broker: Some(self.broker.clone()),
            accept_message_types: types.to_vec(),
        }
    }
}

pub(super) async fn route(call: &Call, request: QueryRouteRequest) -> Handled {
    let topic = names::topic(request.topic.as_ref())?;
    call.admit(Operation::Route { topic: topic.as_str() }).await?;
    let brokers = find(call, &topic, request.endpoints).await?;
    let types = accepted_types(call, &topic);
    let mut message_queues = Vec::new();
    for broker in &brokers {
        let queues = (0..broker.listed).map(|id| broker.queue(request.topic.as_ref(), id, &types));
        message_queues.extend(queues);
    }
    call.reply(QueryRouteResponse { status: Some(Status::ok()), message_queues })
}

/// Nothing is divided: every member pops from every broker. A FIFO consumer works through one
/// queue's messages one by one, so it is given each queue, and can work on all at once.
pub(super) async fn assignment(call: &Call, request: QueryAssignmentRequest) -> Handled {
    let topic = names::topic(request.topic.as_ref())?;
    let group = names::group(request.group.as_ref())?;
    // Permissions are left to the receive, whose refusal the SDKs report. Go hides this one's.
    let is_fifo = call.broker().groups.get(group.as_str()).is_some_and(|it| it.config().is_fifo());
    let brokers = find(call, &topic, request.endpoints).await?;
    let types = accepted_types(call, &topic);
    let mut assignments = Vec::new();
    for broker in brokers.iter().filter(|broker| broker.readable > 0) {
        let ids = if is_fifo { 0..broker.readable } else { ALL_QUEUES..0 };
        let queues = ids.map(|id| broker.queue(request.topic.as_ref(), id, &types));
        assignments.extend(queues.map(|queue| Assignment { message_queue: Some(queue) }));
    }
    call.reply(QueryAssignmentResponse { status: Some(Status::ok()), assignments })
}

fn accepted_types(call: &Call, topic: &TopicName) -> Vec<i32> {
    let topic = call.broker().topics.get(topic.as_str());
    let settings = call.broker().settings.get();
    let types = message_types::accepted(topic.as_ref().map(|topic| &topic.config), &settings);
    types.iter().map(|&kind| kind.into()).collect()
}

/// The brokers of `topic` that serve gRPC, in the order of their names.
///
/// If this is the only one, it is named as the client has named it, which keeps port mappings and
/// the client's lane. Otherwise that name may stand for any of them, as a load balancer's does.
async fn find(
    call: &Call,
    topic: &TopicName,
    asked_at: Option<Endpoints>,
) -> Result<Vec<BrokerRoute>, Failure> {
    let asked_at = asked_at.unwrap_or_default();
    let is_valid = |address: &Address| (1..=MAX_HOST_BYTES).contains(&address.host.len());
    if !(1..=MAX_ADDRESSES).contains(&asked_at.addresses.len())
        || !asked_at.addresses.iter().all(is_valid)
    {
        let cause = format_args!(
            "the request must name 1 to {MAX_ADDRESSES} addresses, with hosts of 1 to {MAX_HOST_BYTES} bytes"
        );
        return Err(Failure::new(Code::BadRequest, cause));
    }
    let mut route = call.front.directory.route(topic).await;
    let settings = call.broker().settings.get();
    let own_name = &settings.broker_name;
    match call.broker().topics.get(topic.as_str()) {
        Some(own) if !route.contains_key(own_name) => {
            let mut queues = TopicQueues::from(&own.config);
            queues.permission &= settings.broker_permission.cast_signed();
            route.insert(own_name.clone(), (queues, None));
        }
        _ => {}
    }
    route.retain(|name, (_, address)| address.is_some() || name == own_name);
    if route.is_empty() {
        let error = Error::NoSuchTopic(topic.clone());
        // Python's SDK says only that it could not fetch the route.
        call.warn(&error);
        return Err(error.into());
    }
    let queues = route.values().map(|(queues, _)| queues.read.max(queues.write).max(1) as usize);
    Error::check_limit("queues in one route", queues.sum(), MAX_QUEUES)?;

    let is_alone = route.len() == 1 && route.contains_key(own_name);
    let Connection { lane, local_endpoint, .. } = &*call.connection;
    let brokers = route.into_iter().map(|(name, (queues, address))| {
        let address = address.filter(|_| !is_alone);
        let endpoint = address.and_then(|address| address.endpoint(lane, *local_endpoint));
        BrokerRoute::new(name, endpoint.map_or_else(|| asked_at.clone(), endpoints), queues)
    });
    Ok(brokers.collect())
}

fn endpoints(Endpoint { host, port }: Endpoint) -> Endpoints {
    let scheme = match host.parse() {
        Ok(IpAddr::V4(_)) => AddressScheme::Ipv4,
        Ok(IpAddr::V6(_)) => AddressScheme::Ipv6,
        Err(_) => AddressScheme::DomainName,
    };
    Endpoints { scheme: scheme.into(), addresses: vec![Address { host, port: port.into() }] }
}
