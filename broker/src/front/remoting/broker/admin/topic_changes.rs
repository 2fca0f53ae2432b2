//! Creating, changing and deleting topics.

use graymq_remoting::Command;
use graymq_remoting::messages::{CreateTopicRequest, TopicFilterType, TopicRequest};

use crate::admin::topics;
use crate::config::Settings;
use crate::core::TopicConfig;
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::context::RequestContext;
use crate::front::remoting::failure::unsigned;
use crate::model::{TopicName, excerpt};
use crate::route::Permission;

pub(super) fn put_topic(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let header: CreateTopicRequest = request.header()?;
    let settings = cx.broker.settings.get();
    topics::put(cx.broker, &[header.topic.parse()?], false, |name, old| {
        let changes = header.attributes.unwrap_or_default().split(',').map(str::trim);
        configure(name, old, &header, changes.filter(|change| !change.is_empty()), &settings)
    })?;
    answer.done()
}

pub(super) fn delete_topic(
    cx: &RequestContext<'_>,
    request: &Command<'_>,
    answer: &mut Answer<'_>,
) -> Handled {
    let TopicRequest { topic } = request.header()?;
    topics::delete(cx.broker, &topic.parse()?)?;
    answer.done()
}

/// The `old` configuration or a new one, as `header` and the changes to its attributes want it.
pub(super) fn configure(
    name: &TopicName,
    old: Option<&TopicConfig>,
    header: &CreateTopicRequest<'_>,
    mut changes: impl Iterator<Item: AsRef<str>>,
    settings: &Settings,
) -> Result<TopicConfig, Error> {
    let write_queues = unsigned("writeQueueNums", header.write_queue_nums)?;
    let mut config = TopicConfig {
        read_queues: unsigned("readQueueNums", header.read_queue_nums)?,
        write_queues,
        permission: Permission(unsigned("perm", header.perm)?),
        ordered: header.order,
        multi_tag: header.topic_filter_type == TopicFilterType::MultiTag,
        unit_flags: header.topic_sys_flag,
        ..old.cloned().unwrap_or_else(|| TopicConfig::new(name, write_queues, settings))
    };
    changes.try_for_each(|change| change_attribute(&mut config, change.as_ref()))?;
    Ok(config)
}

/// Applies `+name=value` or `-name`. Apache's tools can set a topic's gray queues this way.
fn change_attribute(config: &mut TopicConfig, change: &str) -> Result<(), Error> {
    let bad = |expected: &str| {
        Error::Invalid(format!("the topic attribute {} must be {expected}", excerpt(change)))
    };
    match (change.strip_prefix('+').and_then(|set| set.split_once('=')), change.strip_prefix('-')) {
        (Some(("grayQueueSize", size)), _) => {
            config.gray_queue_size = size.parse().map_err(|_| bad("a whole number"))?
        }
        (Some(("grayQueueRouting", routing)), _) => {
            config.gray_queue_routing = routing.parse().map_err(|_| bad("broker or client"))?
        }
        (Some((name, value)), _) => {
            if let Some(feature) = unsupported_feature(name, value) {
                let change = excerpt(change);
                return Err(Error::Invalid(format!(
                    "the topic attribute {change} asks for {feature}, which graymq does not support"
                )));
            }
            config.attributes.insert(name.to_owned(), value.to_owned());
        }
        (None, Some("grayQueueSize")) => config.gray_queue_size = 0,
        (None, Some("grayQueueRouting")) => config.gray_queue_routing = Default::default(),
        (None, Some(name)) => _ = config.attributes.remove(name),
        (None, None) => return Err(bad("+name=value or -name")),
    }
    Ok(())
}

/// What Apache would do for this attribute and graymq would not.
fn unsupported_feature(name: &str, value: &str) -> Option<&'static str> {
    match (name, value.to_ascii_uppercase().as_str()) {
        ("message.type", "PRIORITY") => Some("message priorities"),
        ("message.type", "LITE") => Some("lite topics"),
        ("cleanup.policy", "COMPACTION") => Some("compaction"),
        ("queue.type", "BATCHCQ") => Some("batch consume queues"),
        ("lite.topic.expiration" | "reserve.time", "-1") => None,
        ("lite.topic.expiration", _) => Some("lite topics"),
        ("reserve.time", _) => Some("a retention time for one topic"),
        _ => None,
    }
}
