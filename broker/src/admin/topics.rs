//! Listing, creating and deleting topics. In a cluster, every broker gets the same queues.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Cluster, Operation, Partial, Result, Task};
use crate::config::GrayQueueRouting;
use crate::core::{Broker, TopicConfig};
use crate::model::TopicName;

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

fn describe(broker: &Broker, topic: TopicName, config: &TopicConfig) -> Topic {
    Topic {
        system: broker.is_system_topic(topic.as_str()),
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
        let configs = broker.topic_configs().into_iter();
        let topics = configs.map(|(topic, config)| describe(broker, topic, &config)).collect();
        Ok(Topics { topics }.into())
    }
}

impl Operation for ListTopics {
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
        broker.put_topics(std::slice::from_ref(&topic), change.force, |name, old| {
            let config = TopicConfig::resized(name, old, change.queues, &broker.settings());
            Ok(TopicConfig {
                gray_queue_size: change.gray_queues.unwrap_or(config.gray_queue_size),
                gray_queue_routing: change.gray_routing.unwrap_or(config.gray_queue_routing),
                ..config
            })
        })?;
        let config = broker.topic_config(topic.as_str())?;
        Ok(describe(broker, topic, &config))
    }
}

impl Operation for PutTopic {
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
        let config = broker.topic_config(self.0.as_str())?;
        broker.delete_topic(&self.0)?;
        Ok(describe(broker, self.0, &config))
    }
}

impl Operation for DeleteTopic {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Topic> {
        cluster.ask_all(&self).await.first()
    }
}
