//! The requests of `mqadmin`, the dashboard and admin clients. [`handler`] is their table.

mod connections;
mod groups;
mod progress;
mod queues;
mod relay;
mod reset;
mod settings;
mod statistics;
mod topics;

use graymq_remoting::messages::{DataVersion, MessageQueue};
use graymq_remoting::{Command, RequestCode};

use super::Link;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;
use crate::model::{Lane, QueueKey, QueueOffset};
use crate::route::Endpoint;

type Handler<'a> = fn(&Link<'a>, &Command<'_>, &mut Answer<'_>) -> Handled;

pub(super) fn handler<'a>(code: RequestCode) -> Result<Handler<'a>, Failure> {
    use RequestCode as Code;

    Ok(match code {
        Code::GET_BROKER_CONFIG => Link::show_settings,
        Code::UPDATE_BROKER_CONFIG => Link::update_settings,
        Code::GET_BROKER_RUNTIME_INFO => Link::runtime_info,
        Code::VIEW_BROKER_STATS_DATA => Link::counter,

        Code::UPDATE_AND_CREATE_TOPIC_LIST => Link::put_topic_list,
        Code::GET_TOPIC_CONFIG => Link::show_topic,
        Code::GET_ALL_TOPIC_CONFIG => Link::list_topics,
        Code::GET_SYSTEM_TOPIC_LIST_FROM_BROKER => Link::list_system_topics,

        Code::GET_TOPIC_STATS_INFO => Link::topic_stats,
        Code::QUERY_CONSUME_QUEUE => Link::queue_index,
        Code::GET_ALL_DELAY_OFFSET => Link::delay_offsets,
        Code::RESUME_CHECK_HALF_MESSAGE => Link::resume_checks,
        Code::DELETE_EXPIRED_COMMITLOG | Code::CLEAN_EXPIRED_CONSUMEQUEUE => Link::apply_retention,

        Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => Link::put_group,
        Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST => Link::put_group_list,
        Code::GET_SUBSCRIPTIONGROUP_CONFIG => Link::show_group,
        Code::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => Link::list_groups,
        Code::DELETE_SUBSCRIPTIONGROUP => Link::delete_group,
        Code::QUERY_TOPIC_CONSUME_BY_WHO => Link::groups_of_topic,
        Code::QUERY_TOPICS_BY_CONSUMER => Link::topics_of_group,

        Code::GET_CONSUME_STATS => Link::consume_stats,
        Code::GET_BROKER_CONSUME_STATS => Link::broker_consume_stats,
        Code::QUERY_CONSUME_TIME_SPAN => Link::time_spans,
        Code::GET_ALL_CONSUMER_OFFSET => Link::all_offsets,
        Code::INVOKE_BROKER_TO_RESET_OFFSET => Link::reset_offsets,
        Code::CLONE_GROUP_OFFSET => Link::clone_offsets,

        Code::GET_CONSUMER_CONNECTION_LIST => Link::consumer_connections,
        Code::QUERY_SUBSCRIPTION_BY_CONSUMER => Link::group_subscription,
        Code::GET_PRODUCER_CONNECTION_LIST => Link::producer_connections,
        Code::GET_ALL_PRODUCER_INFO => Link::all_producers,

        Code::GET_CONSUMER_RUNNING_INFO => Link::relay_running_info,
        Code::CONSUME_MESSAGE_DIRECTLY => Link::relay_message,
        Code::INVOKE_BROKER_TO_GET_CONSUMER_STATUS => Link::gather_member_offsets,
        code => return Err(Failure::unsupported(code, "broker")),
    })
}

impl Link<'_> {
    fn message_queue(&self, queue: &QueueKey) -> MessageQueue {
        MessageQueue {
            broker_name: self.broker.settings().broker_name.clone(),
            queue_id: queue.id.cast_signed(),
            topic: queue.topic.to_string(),
        }
    }

    /// The broker's address, as the cluster's listing gives it to this client.
    fn own_address(&self) -> Endpoint {
        self.broker.advertiser().endpoint(&Lane::NORMAL, self.session.local_endpoint)
    }

    /// Changes to tables are not numbered, so each listing is a version of its own.
    fn data_version(&self) -> DataVersion {
        DataVersion { timestamp: self.broker.now().wall.0, ..DataVersion::default() }
    }

    /// When the message at `offset` was stored, if it is still kept.
    fn store_time(&self, queue: &QueueKey, offset: QueueOffset) -> Result<Option<i64>, Failure> {
        let record = self.broker.record_at(queue.topic.as_str(), queue.id.cast_signed(), offset)?;
        Ok(record.map(|record| record.store_time()))
    }

    /// The same for the message before `offset`.
    fn store_time_before(
        &self,
        queue: &QueueKey,
        offset: QueueOffset,
    ) -> Result<Option<i64>, Failure> {
        offset
            .0
            .checked_sub(1)
            .map_or(Ok(None), |before| self.store_time(queue, QueueOffset(before)))
    }
}
