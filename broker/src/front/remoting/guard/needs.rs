//! What each request needs of an account. A code that is not listed here needs an admin.
//!
//! A request is read with the same type that its handler uses. So however it spells or repeats a
//! field, the name that is checked is the name that is acted on.

use graymq_remoting::messages::{
    AckRequest, BatchAck, ChangeInvisibleRequest, CheckClientConfig, CommitOffsetRequest,
    ConsumerListRequest, EndTransactionRequest, Heartbeat, LockQueues, PopRequest, PullRequest,
    QueryAssignment, QueryMessageRequest, QueryOffsetRequest, QueueRequest, RecallRequest,
    SearchOffsetRequest, SendBackRequest, SendRequest, UnregisterClientRequest, ViewMessageRequest,
};
use graymq_remoting::{Command, RequestCode as Code};

use crate::auth::acl::Need;
use crate::core::{Broker, built_in};
use crate::front::remoting::failure::{Failure, unsigned};
use crate::model::{GroupName, LogPosition, TopicName, property};

type Checked = Result<(), Failure>;

/// The name server's requests that anybody may make. They only read, and clients rely on that
/// Apache's name server asks for no signature.
pub(super) fn is_public(code: Code) -> bool {
    matches!(
        code,
        Code::GET_ROUTEINFO_BY_TOPIC
            | Code::GET_BROKER_CLUSTER_INFO
            | Code::GET_BROKER_MEMBER_GROUP
            | Code::GET_ALL_TOPIC_LIST_FROM_NAMESERVER
            | Code::GET_TOPICS_BY_CLUSTER
            | Code::GET_SYSTEM_TOPIC_LIST_FROM_NS
            | Code::GET_UNIT_TOPIC_LIST
            | Code::GET_HAS_UNIT_SUB_TOPIC_LIST
            | Code::GET_HAS_UNIT_SUB_UNUNIT_TOPIC_LIST
            | Code::GET_KV_CONFIG
            | Code::GET_KVLIST_BY_NAMESPACE
    )
}

/// Calls `require` with each need of a request to the broker.
pub(super) fn check(
    broker: &Broker,
    request: &Command<'_>,
    require: &impl Fn(Need<'_>) -> Checked,
) -> Checked {
    let send = |topic: &str| match topic {
        built_in::TRACES => Ok(()),
        _ => require(Need::Publish(topic)),
    };
    // The broker's own topics hold the waiting messages of all others.
    let read = |topic: &str| {
        require(if built_in::is_internal(topic) { Need::Admin } else { Need::Subscribe(topic) })
    };
    let consume = |group: &str, topic: &str| require(Need::Group(group)).and_then(|()| read(topic));
    // A message that was popped again is acknowledged under the name of a retry topic.
    let settle = |group: &str, topic: &str| {
        let popped = group.parse::<GroupName>()?.popped_topic(&topic.parse()?);
        consume(group, popped.as_ref().map_or(topic, TopicName::as_str))
    };

    match request.code() {
        Code::SEND_MESSAGE | Code::SEND_MESSAGE_V2 | Code::SEND_BATCH_MESSAGE => {
            send(request.header::<SendRequest>()?.topic)
        }
        Code::SEND_REPLY_MESSAGE | Code::SEND_REPLY_MESSAGE_V2 => {
            let SendRequest { topic, .. } = request.header()?;
            let cluster = topic.strip_suffix(built_in::REPLIES_SUFFIX);
            if cluster == Some(&broker.settings().broker_cluster_name) {
                Ok(())
            } else {
                send(topic)
            }
        }
        Code::RECALL_MESSAGE => require(Need::Publish(request.header::<RecallRequest>()?.topic)),
        Code::END_TRANSACTION => {
            let EndTransactionRequest { log_position, .. } = request.header()?;
            send(&topic_at(broker, log_position)?)
        }
        // It copies any record that it is pointed to into a topic that the group can read.
        Code::CONSUMER_SEND_MSG_BACK => {
            let SendBackRequest { group, log_position, .. } = request.header()?;
            require(Need::Group(group))?;
            read(&topic_at(broker, log_position)?)
        }

        Code::PULL_MESSAGE | Code::LITE_PULL_MESSAGE => {
            let PullRequest { consumer_group, topic, .. } = request.header()?;
            consume(consumer_group, topic)
        }
        Code::QUERY_CONSUMER_OFFSET => {
            let QueryOffsetRequest { consumer_group, topic, .. } = request.header()?;
            consume(consumer_group, topic)
        }
        Code::UPDATE_CONSUMER_OFFSET => {
            let CommitOffsetRequest { consumer_group, topic, .. } = request.header()?;
            consume(consumer_group, topic)
        }
        Code::GET_MAX_OFFSET | Code::GET_MIN_OFFSET | Code::GET_EARLIEST_MSG_STORETIME => {
            require(Need::Inspect(request.header::<QueueRequest>()?.topic))
        }
        Code::SEARCH_OFFSET_BY_TIMESTAMP => {
            require(Need::Inspect(request.header::<SearchOffsetRequest>()?.topic))
        }
        Code::QUERY_MESSAGE => read(request.header::<QueryMessageRequest>()?.topic),
        Code::VIEW_MESSAGE_BY_ID => {
            read(&topic_at(broker, request.header::<ViewMessageRequest>()?.log_position)?)
        }

        Code::HEART_BEAT => {
            request.json::<Heartbeat>()?.consumers.iter().try_for_each(|consumer| {
                require(Need::Group(&consumer.group_name))?;
                consumer.subscriptions.iter().try_for_each(|wanted| read(&wanted.topic))
            })
        }
        Code::UNREGISTER_CLIENT => {
            let UnregisterClientRequest { consumer_group, .. } = request.header()?;
            consumer_group.map(Need::Group).map_or(Ok(()), require)
        }
        Code::CHECK_CLIENT_CONFIG => {
            let CheckClientConfig { group, subscription, .. } = request.json()?;
            consume(&group, &subscription.topic)
        }
        Code::GET_CONSUMER_LIST_BY_GROUP => {
            require(Need::Group(request.header::<ConsumerListRequest>()?.consumer_group))
        }
        Code::LOCK_BATCH_MQ | Code::UNLOCK_BATCH_MQ => {
            let LockQueues { consumer_group, queues, .. } = request.json()?;
            require(Need::Group(&consumer_group))?;
            queues.iter().try_for_each(|queue| read(&queue.topic))
        }

        Code::QUERY_ASSIGNMENT => {
            let QueryAssignment { consumer_group, topic, .. } = request.json()?;
            consume(&consumer_group, &topic)
        }
        Code::POP_MESSAGE => {
            let PopRequest { consumer_group, topic, .. } = request.header()?;
            consume(consumer_group, topic)
        }
        Code::ACK_MESSAGE => {
            let AckRequest { consumer_group, topic, .. } = request.header()?;
            settle(consumer_group, topic)
        }
        Code::CHANGE_MESSAGE_INVISIBLETIME => {
            let ChangeInvisibleRequest { consumer_group, topic, .. } = request.header()?;
            settle(consumer_group, topic)
        }
        Code::BATCH_ACK_MESSAGE => {
            let BatchAck { acks, .. } = request.json()?;
            acks.iter().try_for_each(|set| consume(&set.consumer_group, &set.topic))
        }
        _ => require(Need::Admin),
    }
}

/// The topic that the message at a position was sent to, whichever one the request claims.
fn topic_at(broker: &Broker, position: i64) -> Result<String, Failure> {
    let record = broker.record_by_position(LogPosition(unsigned("the offset", position)?))?;
    let waits_for =
        record.property(property::REAL_TOPIC).filter(|_| built_in::is_internal(record.topic()));
    Ok(waits_for.unwrap_or(record.topic()).to_owned())
}
