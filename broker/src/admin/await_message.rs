//! Waiting until a topic has a certain message.

use std::ops::ControlFlow;
use std::time::Duration;

use graymq_commitlog::properties;

use super::messages::{Message, MessageQuery, Messages, Peek};
use super::polling::{Checked, poll};
use super::{Cluster, ClusterTask, Error, Kind, Result, Task};
use crate::core::Broker;
use crate::filter::Filter;
use crate::model::{TopicName, excerpt};

/// Its answer is the oldest message that matches. The topic need not exist yet.
pub(crate) struct AwaitMessage {
    pub topic: TopicName,
    pub key: Option<String>,
    /// A SQL92 condition on the message's properties.
    pub condition: Option<Filter>,
    pub timeout: Duration,
}

impl AwaitMessage {
    /// Searches the topic once, and reads each page with `peek`.
    pub async fn search<F>(&self, peek: impl Fn(Peek) -> F) -> Result<Checked<Message>>
    where
        F: Future<Output = Result<Messages>>,
    {
        let mut query = MessageQuery { key: self.key.clone(), ..MessageQuery::default() };
        let mut others = 0;
        loop {
            let page = match peek(Peek { topic: self.topic.clone(), query: query.clone() }).await {
                Err(Error { kind: Kind::NotFound, cause }) => {
                    return Ok(ControlFlow::Continue(cause));
                }
                page => page?,
            };
            others += page.messages.len();
            if let Some(found) = page.messages.into_iter().find(|it| self.matches(it)) {
                return Ok(ControlFlow::Break(found));
            }
            match page.next {
                Some(next) => query.from = Some(next.to_string()),
                None => return Ok(ControlFlow::Continue(self.describe_miss(others))),
            }
        }
    }

    fn matches(&self, message: &Message) -> bool {
        self.condition.as_ref().is_none_or(|condition| {
            let mut text = String::new();
            for (name, value) in &message.properties {
                properties::push(&mut text, name, value);
            }
            condition.matches(&text)
        })
    }

    fn describe_miss(&self, others: usize) -> String {
        match &self.key {
            _ if others > 0 => format!("the condition is true for none of {others}"),
            Some(key) => format!("none has the key {}", excerpt(key)),
            None => "it is empty".to_owned(),
        }
    }

    async fn run<F>(&self, peek: impl Fn(Peek) -> F) -> Result<Message>
    where
        F: Future<Output = Result<Messages>>,
    {
        let awaited = format!("a message in topic {}", self.topic);
        poll(self.timeout, &awaited, || self.search(&peek)).await
    }
}

impl Task for AwaitMessage {
    type Output = Message;

    async fn on_broker(self, broker: &Broker) -> Result<Message> {
        self.run(|peek| peek.on_broker(broker)).await
    }
}

impl ClusterTask for AwaitMessage {
    async fn on_cluster(self, cluster: &Cluster) -> Result<Message> {
        self.run(|peek| peek.on_cluster(cluster)).await
    }
}
