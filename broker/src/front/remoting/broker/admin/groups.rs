//! Configuring, listing and deleting groups.

use graymq_remoting::messages::{
    self as wire, DeleteGroupRequest, GroupConfigList, GroupList, GroupRequest, GroupTable,
    TopicList, TopicRequest,
};
use graymq_remoting::{Command, Reply};
use serde::Deserialize;

use crate::core::GroupConfig;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::Link;
use crate::front::remoting::failure::Failure;

impl Link<'_> {
    pub(super) fn put_group(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.put_groups(&[request.json()?])?;
        answer.done()
    }

    pub(super) fn put_group_list(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.put_groups(&request.json::<GroupConfigList>()?.group_config_list)?;
        answer.done()
    }

    fn put_groups(&self, wanted: &[wire::GroupConfig]) -> Result<(), Failure> {
        let names: Vec<_> =
            wanted.iter().map(|wanted| wanted.group_name.parse()).collect::<Result<_, _>>()?;
        Ok(self.broker.put_groups(&names, |place, old| configure(&wanted[place], old))?)
    }

    pub(super) fn show_group(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let GroupRequest { group } = request.header()?;
        answer.send(Reply::success().json(described(group, &*self.broker.group_config(group)?)))
    }

    pub(super) fn list_groups(&self, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let groups = self.broker.group_configs().into_iter();
        let subscription_group_table = groups
            .map(|(name, config)| (name.to_string(), described(name.as_str(), &config)))
            .collect();
        answer.send(
            Reply::success()
                .json(GroupTable { data_version: self.data_version(), subscription_group_table }),
        )
    }

    pub(super) fn delete_group(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let DeleteGroupRequest { group_name, clean_offset } = request.header()?;
        self.broker.delete_group(&group_name.parse()?, clean_offset)?;
        answer.done()
    }

    pub(super) fn groups_of_topic(
        &self,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        let TopicRequest { topic } = request.header()?;
        let group_list =
            self.broker.groups_of_topic(topic).iter().map(ToString::to_string).collect();
        answer.send(Reply::success().json(GroupList { group_list }))
    }

    pub(super) fn topics_of_group(
        &self,
        request: &Command<'_>,
        answer: &mut Answer<'_>,
    ) -> Handled {
        let GroupRequest { group } = request.header()?;
        let topic_list =
            self.broker.topics_of_group(group).iter().map(ToString::to_string).collect();
        answer.send(
            Reply::success()
                .json(TopicList { topic_list, broker_addr: Some(self.own_address().to_string()) }),
        )
    }
}

/// A request replaces every setting but the attributes, of which it holds changes.
fn configure(wanted: &wire::GroupConfig, old: &GroupConfig) -> Result<GroupConfig, Error> {
    let mut attributes = described(&wanted.group_name, old).attributes;
    for (name, value) in &wanted.attributes {
        match name.strip_prefix('-') {
            Some(name) => attributes.remove(name),
            None => {
                attributes.insert(name.strip_prefix('+').unwrap_or(name).to_owned(), value.clone())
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
    wire::GroupConfig {
        group_name: name.to_owned(),
        consume_enable: config.consume_enabled,
        consume_broadcast_enable: config.broadcast_enabled,
        retry_queue_nums: config.retry_queues.cast_signed(),
        retry_max_times: config.max_retries,
        // A group that no tool has configured has none of the rest.
        ..wire::GroupConfig::deserialize(&config.for_tools).unwrap_or_default()
    }
}
