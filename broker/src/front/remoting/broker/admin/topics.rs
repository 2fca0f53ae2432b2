//! Listing topics, and changing many at once.

use std::collections::{BTreeMap, HashMap};

use graymq_remoting::messages::{
    self as wire, CreateTopicRequest, TopicConfigList, TopicFilterType, TopicList, TopicRequest,
    TopicTable,
};
use graymq_remoting::{Command, Reply};
use serde_json::json;

use super::replies::{WithKeys, data_version};
use super::topic_changes::configure;
use crate::admin::topics;
use crate::core::TopicConfig;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::model::TopicName;

pub(super) fn put_topic_list(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let TopicConfigList { topic_config_list } = request.json()?;
    let wanted = topic_config_list.iter().map(|wanted| Ok((wanted.topic_name.parse()?, wanted)));
    let wanted: HashMap<TopicName, _> = wanted.collect::<Result<_, crate::model::NameError>>()?;
    let names = Vec::from_iter(wanted.keys().cloned());
    let settings = cx.broker.settings.get();
    topics::put(cx.broker, &names, false, |name, old| {
        let wanted = wanted[name];
        let header = CreateTopicRequest {
            read_queue_nums: wanted.read_queue_nums,
            write_queue_nums: wanted.write_queue_nums,
            perm: wanted.perm,
            topic_filter_type: wanted.topic_filter_type,
            topic_sys_flag: wanted.topic_sys_flag,
            order: wanted.order,
            ..CreateTopicRequest::default()
        };
        // A name with no sign comes from a listing that is being loaded again.
        let changes = wanted.attributes.iter().map(|(name, value)| match name.chars().next() {
            Some('-') => name.clone(),
            Some('+') => format!("{name}={value}"),
            _ => format!("+{name}={value}"),
        });
        configure(name, old, &header, changes, &settings)
    })?;
    answer.done()
}

pub(super) fn show_topic(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let TopicRequest { topic } = request.header()?;
    answer.send(
        Reply::success().json(described(topic, cx.broker.topics.require(topic)?.config.clone())),
    )
}

pub(super) fn list_topics(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let topics = cx.broker.topics.all().into_iter();
    let topic_config_table: BTreeMap<_, _> = topics
        .map(|topic| (topic.name.to_string(), described(topic.name.as_str(), topic.config.clone())))
        .collect();
    let total = [("totalTopicNum", topic_config_table.len())];
    let body = TopicTable { data_version: data_version(cx), topic_config_table };
    // These describe static topics, of which there are none.
    let keys = json!({
        "mappingDataVersion": body.data_version,
        "topicQueueMappingDetailMap": {},
        "topicQueueMappingInfoMap": {},
    });
    answer.send(Reply::success().fields(total).json(WithKeys { body, keys }))
}

pub(super) fn list_system_topics(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let names = cx.broker.topics.all().into_iter().map(|topic| topic.name.to_string());
    let topic_list = names.filter(|name| cx.broker.topics.is_system_topic(name)).collect();
    answer.send(Reply::success().json(TopicList { topic_list, broker_addr: None }))
}

/// Gray queues show as the attributes that set them.
fn described(name: &str, config: TopicConfig) -> wire::TopicConfig {
    let mut attributes = config.attributes;
    if config.gray_queue_size > 0 {
        attributes.insert("grayQueueSize".to_owned(), config.gray_queue_size.to_string());
        attributes.insert("grayQueueRouting".to_owned(), config.gray_queue_routing.to_string());
    }
    wire::TopicConfig {
        attributes,
        order: config.ordered,
        perm: config.permission.0.cast_signed(),
        read_queue_nums: config.read_queues.cast_signed(),
        topic_filter_type: if config.multi_tag {
            TopicFilterType::MultiTag
        } else {
            TopicFilterType::SingleTag
        },
        topic_name: name.to_owned(),
        topic_sys_flag: config.unit_flags,
        write_queue_nums: config.write_queues.cast_signed(),
    }
}
