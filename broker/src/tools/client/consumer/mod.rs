//! A push consumer: it heartbeats, takes its share of the queues, holds a pull on each, and commits.
//!
//! It has no task of its own. Its owner calls [`Consumer::turn`] in a loop, and so knows when it has
//! nothing left to do, which is what lets a scenario run without sleeping.

mod fresh_starts;
mod reader;
mod rebalance;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use graymq_remoting::messages::{MessageQueue, QueueRequest, Record, UnregisterClientRequest};
use graymq_remoting::{Request, RequestCode};
use tokio::time::Instant;

use self::fresh_starts::FreshStarts;
use self::reader::Reader;
use super::Error;
use super::connections::Connections;
use crate::filter::Filter;
use crate::model::{ClientId, GroupName, TopicName};

/// How long it waits before it repeats something that failed.
const RETRY_PAUSE: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) struct Plan {
    pub name_server: String,
    pub client: ClientId,
    pub group: GroupName,
    pub subscriptions: BTreeMap<TopicName, Filter>,
    /// It locks its queues, and repeats a failed message before it goes on.
    pub orderly: bool,
    pub broadcast: bool,
    pub max_retries: i32,
}

/// What a listener made of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Consumed,
    Failed,
    /// It is not done with it. The message is offered again at the next turn.
    Busy,
}

pub(crate) struct Consumer {
    plan: Plan,
    connections: Connections,
    readers: BTreeMap<MessageQueue, Reader>,
    next_heartbeat: Instant,
    next_rebalance: Instant,
    /// Its last rebalance left something to be done shortly.
    unbalanced: bool,
    fresh_starts: FreshStarts,
    trouble: Option<Error>,
}

impl Consumer {
    /// Returns once every broker has listed it.
    pub async fn start(mut plan: Plan) -> Result<Consumer, Error> {
        if !plan.broadcast {
            plan.subscriptions.insert(plan.group.retry_topic(), Filter::default());
        }
        let (connections, now) = (Connections::new(plan.name_server.clone()), Instant::now());
        let mut consumer = Consumer {
            plan,
            connections,
            readers: BTreeMap::new(),
            next_heartbeat: now,
            next_rebalance: now,
            unbalanced: true,
            fresh_starts: FreshStarts::default(),
            trouble: None,
        };
        consumer.introduce_itself().await?;
        Ok(consumer)
    }

    pub fn client(&self) -> &ClientId {
        &self.plan.client
    }

    /// Does what can be done without waiting, and tells whether that came to anything.
    pub async fn turn(&mut self, listener: &mut impl FnMut(&Record<'_>) -> Verdict) -> bool {
        // Unconstrained, or tokio would pretend after a while that nothing is ready.
        tokio::task::coop::unconstrained(async {
            self.poll_arrivals(&mut Context::from_waker(Waker::noop()))
        })
        .await;
        let mut progress = false;
        if Instant::now() >= self.next_rebalance {
            if self.readers.values().any(Reader::is_void) {
                self.fresh_starts.note();
            }
            progress = self.rebalance().await && !self.fresh_starts.are_frequent();
        }
        for reader in self.readers.values_mut() {
            match reader.advance(&self.plan, listener).await {
                Ok(advanced) => progress |= advanced,
                Err(error) => self.trouble = Some(error),
            }
        }
        if !self.unbalanced && self.readers.values().any(Reader::is_void) {
            self.unbalanced = self.fresh_starts.are_frequent();
            progress |= !self.unbalanced;
            self.next_rebalance = Instant::now() + self.fresh_starts.pause();
        }
        progress
    }

    /// Waits until a turn may have something to do.
    pub async fn idle(&mut self) {
        let deadline = self
            .readers
            .values()
            .filter_map(Reader::paused_until)
            .fold(self.next_rebalance, Instant::min);
        let arrival =
            poll_fn(|cx| if self.poll_arrivals(cx) { Poll::Ready(()) } else { Poll::Pending });
        _ = tokio::time::timeout_at(deadline, arrival).await;
    }

    /// Waits for whatever its brokers have already decided to send it, by asking each something.
    pub async fn hear_brokers_out(&self) {
        for broker in self.connections.brokers() {
            let anything = QueueRequest { topic: self.plan.group.as_str(), queue_id: 0 };
            // A connection that has ended is noticed at the next turn.
            _ = broker.call(Request::new(RequestCode::GET_MAX_OFFSET).fields(anything)).await;
        }
    }

    fn poll_arrivals(&mut self, cx: &mut Context<'_>) -> bool {
        let news = self.connections.poll_news(cx);
        if news {
            self.next_rebalance =
                self.next_rebalance.min(Instant::now() + self.fresh_starts.pause());
        }
        self.readers.values_mut().fold(news, |arrived, reader| reader.poll_reply(cx) | arrived)
    }

    /// Whether it is waiting to repeat something, and not just for messages.
    pub fn is_retrying(&self) -> bool {
        self.unbalanced
            || self.fresh_starts.are_frequent()
            || self.readers.values().any(|reader| reader.paused_until().is_some())
    }

    /// The latest failure since the last call. The consumer carries on by itself.
    pub fn take_trouble(&mut self) -> Option<Error> {
        self.trouble.take()
    }

    /// Gives its queues up and leaves the group. Dropping it instead is a crash.
    pub async fn stop(mut self) -> Result<(), Error> {
        for reader in std::mem::take(&mut self.readers).into_values() {
            reader.close(&self.plan).await?;
        }
        let (client_id, consumer_group) =
            (self.plan.client.as_str(), Some(self.plan.group.as_str()));
        for broker in self.connections.brokers() {
            broker
                .call(Request::of(UnregisterClientRequest {
                    client_id,
                    consumer_group,
                    producer_group: None,
                }))
                .await?
                .success()?;
        }
        Ok(())
    }
}
