//! The requests of `mqadmin`, the dashboard and admin clients. [`handler`] is their table.
//! The commands themselves are in [`admin`](crate::admin).

mod connections;
mod groups;
mod progress;
mod queues;
mod read_modes;
mod relay;
mod replies;
mod reset;
mod settings;
mod statistics;
mod topic_changes;
mod topics;

use graymq_remoting::{Command, RequestCode};

use super::context::RequestContext;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::failure::Failure;

type Handler = fn(&RequestContext<'_>, &Command<'_>, &mut Answer<'_>) -> Handled;

pub(super) fn handler(code: RequestCode) -> Result<Handler, Failure> {
    use RequestCode as Code;

    Ok(match code {
        Code::GET_BROKER_CONFIG => settings::show_settings,
        Code::UPDATE_BROKER_CONFIG => settings::update_settings,
        Code::GET_BROKER_RUNTIME_INFO => statistics::runtime_info,
        Code::VIEW_BROKER_STATS_DATA => statistics::counter,

        Code::UPDATE_AND_CREATE_TOPIC => topic_changes::put_topic,
        Code::DELETE_TOPIC_IN_BROKER => topic_changes::delete_topic,
        Code::UPDATE_AND_CREATE_TOPIC_LIST => topics::put_topic_list,
        Code::GET_TOPIC_CONFIG => topics::show_topic,
        Code::GET_ALL_TOPIC_CONFIG => topics::list_topics,
        Code::GET_SYSTEM_TOPIC_LIST_FROM_BROKER => topics::list_system_topics,

        Code::GET_TOPIC_STATS_INFO => queues::topic_stats,
        Code::QUERY_CONSUME_QUEUE => queues::queue_index,
        Code::GET_ALL_DELAY_OFFSET => queues::delay_offsets,
        Code::RESUME_CHECK_HALF_MESSAGE => queues::resume_checks,
        Code::DELETE_EXPIRED_COMMITLOG | Code::CLEAN_EXPIRED_CONSUMEQUEUE => {
            queues::apply_retention
        }

        Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP => groups::put_group,
        Code::UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST => groups::put_group_list,
        Code::GET_SUBSCRIPTIONGROUP_CONFIG => groups::show_group,
        Code::GET_ALL_SUBSCRIPTIONGROUP_CONFIG => groups::list_groups,
        Code::DELETE_SUBSCRIPTIONGROUP => groups::delete_group,
        Code::SET_MESSAGE_REQUEST_MODE => read_modes::set_mode,
        Code::GET_ALL_MESSAGE_REQUEST_MODE => read_modes::modes,
        Code::QUERY_TOPIC_CONSUME_BY_WHO => groups::groups_of_topic,
        Code::QUERY_TOPICS_BY_CONSUMER => groups::topics_of_group,

        Code::GET_CONSUME_STATS => progress::consume_stats,
        Code::GET_BROKER_CONSUME_STATS => progress::broker_consume_stats,
        Code::QUERY_CONSUME_TIME_SPAN => progress::time_spans,
        Code::GET_ALL_CONSUMER_OFFSET => progress::all_offsets,
        Code::INVOKE_BROKER_TO_RESET_OFFSET => reset::reset_offsets,
        Code::CLONE_GROUP_OFFSET => reset::clone_offsets,

        Code::GET_CONSUMER_CONNECTION_LIST => connections::consumer_connections,
        Code::QUERY_SUBSCRIPTION_BY_CONSUMER => connections::group_subscription,
        Code::GET_PRODUCER_CONNECTION_LIST => connections::producer_connections,
        Code::GET_ALL_PRODUCER_INFO => connections::all_producers,

        Code::GET_CONSUMER_RUNNING_INFO => relay::relay_running_info,
        Code::CONSUME_MESSAGE_DIRECTLY => relay::relay_message,
        Code::INVOKE_BROKER_TO_GET_CONSUMER_STATUS => relay::gather_member_offsets,
        code => return Err(Failure::unsupported(code, "broker")),
    })
}
