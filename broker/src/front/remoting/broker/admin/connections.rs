//! The connected clients, of all lanes together.

use std::net::SocketAddr;

use graymq_remoting::messages::{
    self as wire, ClientConnection, ConsumeFromWhere, ConsumerConnections,
    ConsumerConnectionsRequest, GroupSubscription, GroupTopicRequest, MessageModel,
    ProducerConnections, ProducerConnectionsRequest, ProducerInfo, ProducerTable,
};
use graymq_remoting::{Command, Language, Reply, ResponseCode};
use serde::Deserialize;
use serde::de::value::{Error as NotALanguage, StrDeserializer};

use crate::admin::members;
use crate::admin::members::GroupMembers;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::Failure;
use crate::group::{ClientLibrary, ConsumeFrom, ConsumeType, Member, Subscription};
use crate::groups::Identity;
use crate::model::{ClientId, excerpt};

pub(super) fn consumer_connections(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ConsumerConnectionsRequest { consumer_group } = request.header()?;
    let GroupMembers { members, subscriptions } =
        members::of_group(&cx.broker.groups, consumer_group);
    let Some((_, Member { consumer, .. })) = members.first() else {
        let cause = format_args!("the consumer group {} is not online", excerpt(consumer_group));
        return Err(Failure::new(ResponseCode::CONSUMER_NOT_ONLINE, cause));
    };
    let connections = members.iter().map(|(_, Member { client, address, consumer, .. })| {
        connection(client, *address, consumer.client_library)
    });
    let subscriptions = subscriptions
        .iter()
        .map(|(topic, wanted)| (topic.to_string(), described(topic.as_str(), wanted)));
    answer.send(Reply::success().json(ConsumerConnections {
        connection_set: connections.collect(),
        consume_from_where: match consumer.consume_from {
            ConsumeFrom::Last => ConsumeFromWhere::LastOffset,
            ConsumeFrom::First => ConsumeFromWhere::FirstOffset,
            ConsumeFrom::Timestamp => ConsumeFromWhere::Timestamp,
        },
        consume_type: match consumer.consume_type {
            ConsumeType::Push => wire::ConsumeType::Push,
            ConsumeType::Pull => wire::ConsumeType::Pull,
            ConsumeType::Pop => wire::ConsumeType::Pop,
        },
        message_model: if consumer.broadcasting {
            MessageModel::Broadcasting
        } else {
            MessageModel::Clustering
        },
        subscription_table: subscriptions.collect(),
    }))
}

pub(super) fn group_subscription(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let GroupTopicRequest { group, topic } = request.header()?;
    let subscription_data = members::of_group(&cx.broker.groups, group)
        .subscriptions
        .get(topic)
        .map(|wanted| described(topic, wanted));
    answer.send(Reply::success().json(GroupSubscription {
        group: group.to_owned(),
        subscription_data,
        topic: topic.to_owned(),
    }))
}

pub(super) fn producer_connections(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let ProducerConnectionsRequest { producer_group } = request.header()?;
    let connection_set: Vec<_> =
        producers(cx, producer_group).map(|(connection, _)| connection).collect();
    if connection_set.is_empty() {
        let cause = format_args!("the producer group {} is not online", excerpt(producer_group));
        return Err(Failure::new(ResponseCode::SYSTEM_ERROR, cause));
    }
    answer.send(Reply::success().json(ProducerConnections { connection_set }))
}

pub(super) fn all_producers(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let info =
        |(ClientConnection { client_addr, client_id, language, version }, heard)| ProducerInfo {
            client_id,
            language,
            last_update_timestamp: heard,
            remote_ip: client_addr,
            version,
        };
    let groups = cx.broker.sessions.producer_groups().into_iter();
    let data = groups
        .map(|group| (group.to_string(), producers(cx, group.as_str()).map(info).collect()))
        .collect();
    answer.send(Reply::success().json(ProducerTable { data }))
}

/// A producer group's connections, each with the time of its last heartbeat.
fn producers(
    cx: &RequestContext<'_>,
    group: &str,
) -> impl Iterator<Item = (ClientConnection, i64)> + use<> {
    let now = cx.broker.clock.now();
    cx.broker.membership.producers(group).into_iter().filter_map(move |session| {
        let Identity { client, library, last_heartbeat, .. } = session.identity()?;
        let heard = now.wall - now.steady.since(last_heartbeat);
        Some((connection(&client, session.info.address, library), heard.0))
    })
}

fn connection(
    client: &ClientId,
    address: SocketAddr,
    ClientLibrary { language, version, .. }: ClientLibrary,
) -> ClientConnection {
    ClientConnection {
        client_addr: address.to_string(),
        client_id: client.to_string(),
        language: Language::deserialize(StrDeserializer::<NotALanguage>::new(language))
            .unwrap_or_default(),
        version: version.max(0),
    }
}

pub(super) fn described(
    topic: &str,
    Subscription { filter, version }: &Subscription,
) -> wire::Subscription {
    wire::Subscription {
        topic: topic.to_owned(),
        sub_string: filter.to_string(),
        expression_type: filter.expression_type().to_owned(),
        sub_version: *version,
        tags_set: filter.tags().map(str::to_owned).collect(),
        code_set: filter.tags().map(|tag| graymq_commitlog::tag_hash(tag).into()).collect(),
        class_filter_mode: false,
    }
}
