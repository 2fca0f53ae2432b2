//! Reading the topics, groups and filters that requests name.

use super::failure::Failure;
use super::wire::{Code, FilterExpression, FilterType, Resource};
use crate::filter::Filter;
use crate::live_settings::LiveSettings;
use crate::model::{GroupName, NameError, TopicName, system_topic};

/// Apache keeps the groups with this prefix for its own use.
const SYSTEM_GROUP_PREFIX: &str = "CID_RMQ_SYS_";

fn name(resource: Option<&Resource>) -> &str {
    resource.map_or("", |resource| &resource.name)
}

pub(super) fn topic(resource: Option<&Resource>) -> Result<TopicName, Failure> {
    let illegal = |cause: NameError| Failure::new(Code::IllegalTopic, cause);
    let topic: TopicName = name(resource).parse().map_err(illegal)?;
    if system_topic::is_reserved(topic.as_str()) {
        return Err(Failure::new(Code::IllegalTopic, format_args!("{topic} is a system topic")));
    }
    Ok(topic)
}

pub(super) fn group(resource: Option<&Resource>) -> Result<GroupName, Failure> {
    let illegal = |cause: NameError| Failure::new(Code::IllegalConsumerGroup, cause);
    let group: GroupName = name(resource).parse().map_err(illegal)?;
    if group.as_str().starts_with(SYSTEM_GROUP_PREFIX) {
        let cause = format_args!("{group} is a system group");
        return Err(Failure::new(Code::IllegalConsumerGroup, cause));
    }
    Ok(group)
}

pub(super) fn filter(
    expression: Option<&FilterExpression>,
    settings: &LiveSettings,
) -> Result<Filter, Failure> {
    let Some(expression) = expression else { return Ok(Filter::default()) };
    let kind = if expression.r#type() == FilterType::Sql { "SQL92" } else { "TAG" };
    Ok(settings.parse_filter(kind, &expression.expression)?)
}
