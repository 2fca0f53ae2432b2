//! The broker's topics, and which of their changes each name server has yet to hear of.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use crate::model::TopicName;
use crate::route::TopicQueues;

/// How long a change waits for a name server. One that takes longer is not waited for again until
/// it has caught up.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) type Topics = BTreeMap<TopicName, TopicQueues>;

/// Topics to send, and the number of the last change that they reflect.
pub(super) struct Batch {
    pub topics: Topics,
    pub change: u64,
}

/// What one name server is owed.
#[derive(Default)]
struct PendingTopics {
    unsent: Topics,
    /// The last change that it has acknowledged; absent while it is not worth waiting for.
    acknowledged: Option<u64>,
}

struct State {
    topics: Topics,
    changes: u64,
    debts: Vec<PendingTopics>,
}

pub(super) struct Backlog {
    state: Mutex<State>,
    acknowledged: Condvar,
    changed: Vec<Notify>,
}

impl Backlog {
    pub fn new(name_servers: usize) -> Backlog {
        let debts = (0..name_servers).map(|_| PendingTopics::default()).collect();
        Backlog {
            state: Mutex::new(State { topics: Topics::new(), changes: 0, debts }),
            acknowledged: Condvar::new(),
            changed: (0..name_servers).map(|_| Notify::new()).collect(),
        }
    }

    /// Every topic. Changes that are unsent stay so.
    pub fn all(&self) -> Topics {
        self.state.lock().topics.clone()
    }

    /// Every topic, for a name server that has just been connected to.
    pub fn begin(&self, index: usize) -> Batch {
        let mut state = self.state.lock();
        state.debts[index].unsent.clear();
        Batch { topics: state.topics.clone(), change: state.changes }
    }

    /// Waits for changes, and takes them. Dropping the future loses none.
    pub async fn next(&self, index: usize) -> Batch {
        self.changed[index].notified().await;
        let mut state = self.state.lock();
        Batch { topics: std::mem::take(&mut state.debts[index].unsent), change: state.changes }
    }

    /// Notes how far a name server has come, or with `None` that its connection has ended.
    pub fn acknowledge(&self, index: usize, change: Option<u64>) {
        let mut state = self.state.lock();
        state.debts[index].acknowledged = change;
        self.acknowledged.notify_all();
    }

    fn change(&self, topics: impl Iterator<Item = (TopicName, TopicQueues)>) {
        let mut state = self.state.lock();
        for (topic, queues) in topics {
            state.debts.iter_mut().for_each(|debt| _ = debt.unsent.insert(topic.clone(), queues));
            match queues == TopicQueues::default() {
                true => state.topics.remove(&topic),
                false => state.topics.insert(topic, queues),
            };
        }
        state.changes += 1;
        self.changed.iter().for_each(Notify::notify_one);
    }

    /// Blocks until each name server that keeps up has acknowledged every change so far.
    pub fn wait_until_acknowledged(&self) {
        let mut state = self.state.lock();
        let change = state.changes;
        let is_behind =
            |debt: &PendingTopics| debt.acknowledged.is_some_and(|known| known < change);
        let behind = |state: &mut State| state.debts.iter().any(is_behind);
        self.acknowledged.wait_while_until(&mut state, behind, Instant::now() + PATIENCE);
        for debt in state.debts.iter_mut().filter(|debt| is_behind(debt)) {
            debt.acknowledged = None;
        }
    }

    pub fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        self.change(topics.iter().cloned());
    }

    /// Apache's name server has no request that removes one broker's topic, so this goes out as a
    /// topic without queues. Ours then removes it.
    pub fn withdraw(&self, topic: &TopicName) {
        self.change([(topic.clone(), TopicQueues::default())].into_iter());
    }
}
