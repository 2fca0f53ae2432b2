//! Heartbeats, and working out which queues are this member's.

use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use graymq_remoting::messages::{
    ConsumeFromWhere, ConsumerData, ConsumerList, ConsumerListRequest, Heartbeat, MessageModel,
    Subscription,
};
use graymq_remoting::{Request, RequestCode};
use tokio::time::Instant;

use super::{Consumer, Plan, RETRY_PAUSE, Reader};
use crate::model::{Timestamp, TopicName};
use crate::tools::client::Error;
use crate::tools::client::connections::{Queues, Use};

/// How often it heartbeats and rebalances unasked, which also renews its locks.
const PERIOD: Duration = Duration::from_secs(20);

impl Consumer {
    /// Sends a heartbeat to each broker that is new to it, or to all if it is time to.
    pub(super) async fn introduce_itself(&mut self) -> Result<(), Error> {
        let due = Instant::now() >= self.next_heartbeat;
        for address in self.connections.broker_addresses().await? {
            if due || !self.connections.is_open(&address) {
                let request = Request::new(RequestCode::HEART_BEAT).json(heartbeat(&self.plan));
                self.connections.to(&address).await?.call(request).await?.success()?;
            }
        }
        if due {
            self.next_heartbeat = Instant::now() + PERIOD;
        }
        Ok(())
    }

    /// Tells whether it took or gave up a queue.
    pub(super) async fn rebalance(&mut self) -> bool {
        let held = |consumer: &Consumer| {
            consumer
                .readers
                .iter()
                .map(|(queue, reader)| (queue.clone(), reader.is_void()))
                .collect::<Vec<_>>()
        };
        let before = held(self);
        self.unbalanced = false;
        if let Err(error) = self.introduce_itself().await {
            (self.unbalanced, self.trouble) = (true, Some(error));
        }
        for topic in self.plan.subscriptions.keys().cloned().collect::<Vec<_>>() {
            if let Err(error) = self.rebalance_topic(&topic).await {
                (self.unbalanced, self.trouble) = (true, Some(error));
            }
        }
        self.next_rebalance =
            if self.unbalanced { Instant::now() + RETRY_PAUSE } else { self.next_heartbeat };
        before != held(self)
    }

    async fn rebalance_topic(&mut self, topic: &TopicName) -> Result<(), Error> {
        let mine = self.share_of(topic).await?;
        let stale = self.readers.iter().filter(|(queue, reader)| {
            queue.topic == topic.as_str() && (reader.is_void() || !mine.contains_key(queue))
        });
        for queue in stale.map(|(queue, _)| queue.clone()).collect::<Vec<_>>() {
            // An orderly consumer must finish the message in hand before another may start.
            if self.plan.orderly && self.readers[&queue].is_busy() {
                self.unbalanced = true;
            } else if let Some(reader) = self.readers.remove(&queue) {
                reader.close(&self.plan).await?;
            }
        }
        for (queue, address) in mine {
            let broker = self.connections.to(&address).await?;
            if self.plan.orderly && !Reader::lock(&broker, &queue, &self.plan).await? {
                self.unbalanced = true;
            } else if !self.readers.contains_key(&queue) {
                self.readers.insert(queue.clone(), Reader::open(broker, queue, &self.plan).await?);
            }
        }
        Ok(())
    }

    async fn share_of(&mut self, topic: &TopicName) -> Result<Queues, Error> {
        let queues = self.connections.queues(topic, Use::Read).await?;
        let Some(address) = queues.values().next().filter(|_| !self.plan.broadcast) else {
            return Ok(queues);
        };
        let request = Request::of(ConsumerListRequest { consumer_group: self.plan.group.as_str() });
        let mut members = self
            .connections
            .to(address)
            .await?
            .call(request)
            .await?
            .success()?
            .json::<ConsumerList>()?
            .consumer_id_list;
        members.sort();
        let place = members.iter().position(|member| member == self.plan.client.as_str());
        let share =
            place.map(|place| even_share(queues.len(), members.len(), place)).unwrap_or_default();
        Ok(queues.into_iter().skip(share.start).take(share.len()).collect())
    }
}

/// The official clients' default: runs of queues, with the longer runs going to the first members.
fn even_share(queues: usize, members: usize, place: usize) -> Range<usize> {
    let start = |place: usize| place * (queues / members) + place.min(queues % members);
    start(place)..start(place + 1)
}

/// As in Java, a subscription's version is a time, so the member that spoke last decides its lane's
/// filter. No two are equal, which would leave that to chance.
fn next_version() -> i64 {
    static LAST: AtomicI64 = AtomicI64::new(0);
    LAST.fetch_max(Timestamp::by_system_clock().0, Ordering::Relaxed);
    LAST.fetch_add(1, Ordering::Relaxed)
}

fn heartbeat(plan: &Plan) -> Heartbeat {
    let sub_version = next_version();
    let subscriptions = plan.subscriptions.iter().map(|(topic, filter)| Subscription {
        topic: topic.to_string(),
        sub_string: filter.to_string(),
        expression_type: filter.expression_type().to_owned(),
        sub_version,
        tags_set: filter.tags().map(str::to_owned).collect(),
        code_set: filter.tags().map(|tag| graymq_commitlog::tag_hash(tag).into()).collect(),
        class_filter_mode: false,
    });
    let consumer = ConsumerData {
        group_name: plan.group.to_string(),
        message_model: if plan.broadcast {
            MessageModel::Broadcasting
        } else {
            MessageModel::Clustering
        },
        consume_from_where: ConsumeFromWhere::FirstOffset,
        subscriptions: subscriptions.collect(),
        ..ConsumerData::default()
    };
    Heartbeat {
        client_id: plan.client.to_string(),
        consumers: vec![consumer],
        ..Heartbeat::default()
    }
}

#[cfg(test)]
mod tests {
    use super::even_share;

    #[test]
    fn queues_are_divided_as_the_official_clients_divide_them() {
        assert_eq!([0, 1, 2].map(|place| even_share(8, 3, place)), [0..3, 3..6, 6..8]);
        assert_eq!([0, 1, 2].map(|place| even_share(2, 3, place)), [0..1, 1..2, 2..2]);
    }
}
