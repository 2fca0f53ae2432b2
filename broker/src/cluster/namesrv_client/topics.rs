//! The broker's topics, and the changes that have not been sent to each name server yet.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use tokio::sync::Notify;

use crate::model::TopicName;
use crate::route::TopicQueues;

/// How long a change waits for a name server. One that takes longer is not waited for again until
/// it has caught up.
const ACK_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type Topics = BTreeMap<TopicName, TopicQueues>;

/// Topics to send, and the number of the last change that they include.
pub(super) struct Batch {
    pub topics: Topics,
    pub change: u64,
}

/// The changes that one name server does not have yet.
#[derive(Default)]
struct PendingTopics {
    unsent: Topics,
    /// The last change that it has acknowledged. While it is disconnected or too slow, this is
    /// `None`, and nobody waits for it.
    acknowledged: Option<u64>,
}

struct State {
    topics: Topics,
    /// How many changes there have been.
    changes: u64,
    /// One for each name server.
    pending: Vec<PendingTopics>,
}

pub(super) struct PublishedTopics {
    state: Mutex<State>,
    acknowledged: Condvar,
    /// One for each name server.
    changed: Vec<Notify>,
}

impl PublishedTopics {
    pub fn new(name_servers: usize) -> PublishedTopics {
        let pending = (0..name_servers).map(|_| PendingTopics::default()).collect();
        PublishedTopics {
            state: Mutex::new(State { topics: Topics::new(), changes: 0, pending }),
            acknowledged: Condvar::new(),
            changed: (0..name_servers).map(|_| Notify::new()).collect(),
        }
    }

    /// Every topic. This does not mark any change as sent.
    pub fn all(&self) -> Topics {
        self.state.lock().topics.clone()
    }

    /// Every topic, for the first registration on a new connection.
    pub fn take_all(&self, index: usize) -> Batch {
        let mut state = self.state.lock();
        state.pending[index].unsent.clear();
        Batch { topics: state.topics.clone(), change: state.changes }
    }

    /// Waits for changes, and takes them. Dropping the future loses none.
    pub async fn take_changes(&self, index: usize) -> Batch {
        self.changed[index].notified().await;
        let mut state = self.state.lock();
        Batch { topics: std::mem::take(&mut state.pending[index].unsent), change: state.changes }
    }

    /// Notes the last change that a name server has. `None` means that its connection has ended.
    pub fn acknowledge(&self, index: usize, change: Option<u64>) {
        let mut state = self.state.lock();
        state.pending[index].acknowledged = change;
        self.acknowledged.notify_all();
    }

    fn change(&self, topics: impl Iterator<Item = (TopicName, TopicQueues)>) {
        let mut state = self.state.lock();
        for (topic, queues) in topics {
            for pending in &mut state.pending {
                pending.unsent.insert(topic.clone(), queues);
            }
            if queues == TopicQueues::default() {
                state.topics.remove(&topic);
            } else {
                state.topics.insert(topic, queues);
            }
        }
        state.changes += 1;
        self.changed.iter().for_each(Notify::notify_one);
    }

    /// Blocks until every name server has acknowledged all changes so far, or the timeout passes.
    pub fn wait_until_acknowledged(&self) {
        let mut state = self.state.lock();
        let change = state.changes;
        let is_behind =
            |pending: &PendingTopics| pending.acknowledged.is_some_and(|known| known < change);
        let any_is_behind = |state: &mut State| state.pending.iter().any(is_behind);
        self.acknowledged.wait_while_until(&mut state, any_is_behind, Instant::now() + ACK_TIMEOUT);
        for pending in state.pending.iter_mut().filter(|pending| is_behind(pending)) {
            pending.acknowledged = None;
        }
    }

    pub fn publish(&self, topics: &[(TopicName, TopicQueues)]) {
        self.change(topics.iter().cloned());
    }

    /// Apache's protocol has no request that removes a topic of one broker. So the topic is sent
    /// with no queues, and graymq's name server removes such a topic.
    pub fn withdraw(&self, topic: &TopicName) {
        self.change([(topic.clone(), TopicQueues::default())].into_iter());
    }
}
