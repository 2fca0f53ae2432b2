//! Configuring, listing and deleting groups.

use std::collections::BTreeMap;

use graymq_remoting::messages::{
    self as wire, DeleteGroupRequest, GroupConfigList, GroupList, GroupRequest, GroupTable,
    TopicList, TopicRequest,
};
use graymq_remoting::{Command, Reply};
use serde::Deserialize;
use serde_json::json;

use super::replies::{WithKeys, data_version, own_address};
use crate::admin::{group_configs, members};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::Failure;
use crate::group::Group;
use crate::groups::GroupConfig;

pub(super) fn put_group(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    put_groups(cx, &[request.json()?])?;
    answer.done()
}

pub(super) fn put_group_list(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    put_groups(cx, &request.json::<GroupConfigList>()?.group_config_list)?;
    answer.done()
}

fn put_groups(cx: &RequestContext<'_>, wanted: &[wire::GroupConfig]) -> Result<(), Failure> {
    let names: Vec<_> =
        wanted.iter().map(|wanted| wanted.group_name.parse()).collect::<Result<_, _>>()?;
    Ok(group_configs::put(&cx.broker.groups, &names, |index, old| configure(&wanted[index], old))?)
}

pub(super) fn show_group(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let GroupRequest { group } = request.header()?;
    answer.send(
        Reply::success().json(described(group, &cx.broker.groups.for_client(group)?.config())),
    )
}

pub(super) fn list_groups(
    cx: &RequestContext<'_>,
    _: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let groups = cx.broker.groups.listed().into_iter();
    let subscription_group_table: BTreeMap<_, _> = groups
        .map(|handle| (handle.name.to_string(), described(handle.name.as_str(), &handle.config())))
        .collect();
    let total = [("totalGroupNum", subscription_group_table.len())];
    let body = GroupTable { data_version: data_version(cx), subscription_group_table };
    let keys = json!({ "forbiddenTable": {} });
    answer.send(Reply::success().fields(total).json(WithKeys { body, keys }))
}

pub(super) fn delete_group(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let DeleteGroupRequest { group_name, clean_offset } = request.header()?;
    group_configs::delete(&cx.broker.groups, &group_name.parse()?, clean_offset)?;
    answer.done()
}

pub(super) fn groups_of_topic(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let TopicRequest { topic } = request.header()?;
    let group_list = members::groups_of_topic(&cx.broker.groups, topic)
        .iter()
        .map(ToString::to_string)
        .collect();
    answer.send(Reply::success().json(GroupList { group_list }))
}

pub(super) fn topics_of_group(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let GroupRequest { group } = request.header()?;
    let topics = |group: &Group| group.topics_with_offsets().map(ToString::to_string).collect();
    let topic_list =
        cx.broker.groups.get(group).map(|handle| handle.peek(topics)).unwrap_or_default();
    answer.send(
        Reply::success()
            .json(TopicList { topic_list, broker_addr: Some(own_address(cx).to_string()) }),
    )
}

/// A request replaces every setting but the attributes, of which it holds changes.
fn configure(wanted: &wire::GroupConfig, old: &GroupConfig) -> Result<GroupConfig, Error> {
    let mut attributes = described(&wanted.group_name, old).attributes;
    for (name, value) in &wanted.attributes {
        match name.strip_prefix('-') {
            Some(name) => attributes.remove(name),
            None => {
                let name = name.strip_prefix('+').unwrap_or(name);
                if name == "lite.bind.topic" {
                    return Err(Error::invalid(
                        "lite topics (the group attribute lite.bind.topic) are not supported",
                    ));
                }
                attributes.insert(name.to_owned(), value.clone())
            }
        };
    }
    let for_tools = serde_json::to_value(wire::GroupConfig { attributes, ..wanted.clone() });
    Ok(GroupConfig {
        consume_enabled: wanted.consume_enable,
        broadcast_enabled: wanted.consume_broadcast_enable,
        // To Apache, any number below 1 means no retries.
        retry_queues: wanted.retry_queue_nums.try_into().unwrap_or(0),
        max_retries: wanted.retry_max_times,
        for_tools: for_tools.map_err(Error::invalid)?,
        deleted: false,
    })
}

fn described(name: &str, config: &GroupConfig) -> wire::GroupConfig {
    // A group that no tool has configured has the defaults.
    let mut stored = wire::GroupConfig::deserialize(&config.for_tools).unwrap_or_default();
    stored.group_retry_policy.kind.get_or_insert_with(|| "CUSTOMIZED".to_owned());
    wire::GroupConfig {
        group_name: name.to_owned(),
        consume_enable: config.consume_enabled,
        consume_broadcast_enable: config.broadcast_enabled,
        retry_queue_nums: config.retry_queues.cast_signed(),
        retry_max_times: config.max_retries,
        ..stored
    }
}
