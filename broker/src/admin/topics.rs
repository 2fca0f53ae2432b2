//! Listing, creating and deleting topics. In a cluster, every broker gets the same queues.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::error::BrokerResult;
use super::{Cluster, ClusterTask, Partial, Result, Task};
use crate::core::{Broker, TopicConfig};
use crate::error::Error as BrokerError;
use crate::groups::{GroupHandle, Groups};
use crate::model::{GrayQueueRouting, TopicName};
use crate::sys::blocking;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Topic {
    pub topic: TopicName,
    /// On each broker.
    pub queues: u32,
    pub gray_queues: u32,
    pub gray_routing: GrayQueueRouting,
    /// Whether it is the broker's own.
    pub system: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Topics {
    pub topics: Vec<Topic>,
}

/// What is absent stays as it is, or takes its default in a new topic.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct TopicChange {
    pub queues: Option<u32>,
    pub gray_queues: Option<u32>,
    pub gray_routing: Option<GrayQueueRouting>,
    pub force: bool,
}

/// Creates or updates topics. `configure` is given each one's present configuration, if it has one.
///
/// A change of the gray queues moves keys between queues, which reorders unconsumed messages. While
/// some group has any, that takes `force`.
pub(crate) fn put(
    broker: &Broker,
    names: &[TopicName],
    force: bool,
    configure: impl Fn(&TopicName, Option<&TopicConfig>) -> BrokerResult<TopicConfig>,
) -> BrokerResult<()> {
    if !force {
        for old in names.iter().filter_map(|name| broker.topics.get(name.as_str())) {
            let new = configure(&old.name, Some(&old.config))?;
            new.layout()?;
            if new.gray_queue_size != old.config.gray_queue_size {
                refuse_if_unconsumed(&broker.groups, &old.name)?;
            }
        }
    }
    broker.topics.put(names, configure)
}

fn refuse_if_unconsumed(groups: &Groups, topic: &TopicName) -> BrokerResult<()> {
    let has_lag = |handle: &Arc<GroupHandle>| {
        groups.inspect(handle, |group, cx| group.has_backlog(topic, cx))
    };
    match blocking(|| groups.all().into_iter().find(has_lag)) {
        None => Ok(()),
        Some(handle) => Err(BrokerError::Inapplicable(format!(
            "changing the gray queues of {topic} moves keys to other queues, and group {} has unread messages that they would overtake; let it catch up, or force it",
            handle.name,
        ))),
    }
}

/// Makes sure that topics exist, each with its number of queues if it names one.
pub(crate) fn declare(
    broker: &Broker,
    topics: &BTreeMap<TopicName, Option<u32>>,
) -> BrokerResult<()> {
    let settings = broker.settings.get();
    let names = Vec::from_iter(topics.keys().cloned());
    broker
        .topics
        .put(&names, |name, old| Ok(TopicConfig::resized(name, old, topics[name], &settings)))
}

/// Deletes a topic with its messages and every group's offsets. An unknown topic is no error.
pub(crate) fn delete(broker: &Broker, name: &TopicName) -> BrokerResult<()> {
    if broker.topics.is_system_topic(name.as_str()) {
        return Err(BrokerError::Invalid(format!(
            "{name} is a system topic and cannot be deleted"
        )));
    }
    let groups = &broker.groups;
    if !name.is_retry() {
        // Otherwise a pop of a new topic of this name would get the old one's retries.
        for handle in groups.all() {
            if let Ok(retries) = handle.name.pop_retry_topic(name)
                && broker.topics.get(retries.as_str()).is_some()
                && retries.retry_suffix().is_none_or(|group| groups.get(group).is_none())
            {
                delete(broker, &retries)?;
            }
        }
    }
    broker.topics.delete(name, || {
        for handle in groups.all() {
            groups.tell(&handle, |group, _| group.forget_topic(name));
        }
        groups.save()
    })
}

fn describe(broker: &Broker, topic: TopicName, config: &TopicConfig) -> Topic {
    Topic {
        system: broker.topics.is_system_topic(topic.as_str()),
        topic,
        queues: config.queues(),
        gray_queues: config.gray_queue_size,
        gray_routing: config.gray_queue_routing,
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct ListTopics;

impl Task for ListTopics {
    type Output = Partial<Topics>;

    async fn on_broker(self, broker: &Broker) -> Result<Self::Output> {
        let all = broker.topics.all();
        let topics =
            all.iter().map(|topic| describe(broker, topic.name.clone(), &topic.config)).collect();
        Ok(Topics { topics }.into())
    }
}

impl ClusterTask for ListTopics {
    /// Where brokers differ, the first one's is shown.
    async fn on_cluster(self, cluster: &Cluster) -> Result<Self::Output> {
        cluster.ask_all(&self).await.partial(|lists| {
            let all = lists.into_iter().rev().flat_map(|(_, list)| list.report.topics);
            let by_name: BTreeMap<_, _> = all.map(|topic| (topic.topic.clone(), topic)).collect();
            Topics { topics: by_name.into_values().collect() }
        })
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct PutTopic {
    pub topic: TopicName,
    pub change: TopicChange,
}

impl Task for PutTopic {
    type Output = Topic;

    async fn on_broker(self, broker: &Broker) -> Result<Topic> {
        let PutTopic { topic, change } = self;
        put(broker, std::slice::from_ref(&topic), change.force, |name, old| {
            let config = TopicConfig::resized(name, old, change.queues, &broker.settings.get());
            Ok(TopicConfig {
                gray_queue_size: change.gray_queues.unwrap_or(config.gray_queue_size),
                gray_queue_routing: change.gray_routing.unwrap_or(config.gray_queue_routing),
                ..config
            })
        })?;
        let config = broker.topics.require(topic.as_str())?.config.clone();
        Ok(describe(broker, topic, &config))
    }
}

impl ClusterTask for PutTopic {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Topic> {
        cluster.ask_all(&self).await.first()
    }
}

/// Answers with the topic as it was.
#[derive(Serialize, Deserialize)]
pub(crate) struct DeleteTopic(pub TopicName);

impl Task for DeleteTopic {
    type Output = Topic;

    async fn on_broker(self, broker: &Broker) -> Result<Topic> {
        let config = broker.topics.require(self.0.as_str())?.config.clone();
        delete(broker, &self.0)?;
        Ok(describe(broker, self.0, &config))
    }
}

impl ClusterTask for DeleteTopic {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Topic> {
        cluster.ask_all(&self).await.first()
    }
}
