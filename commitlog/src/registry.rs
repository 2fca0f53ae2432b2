//! The queues that exist, by name and by serial.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use crate::log::Log;
use crate::manifest::SavedQueue;
use crate::queue::Queue;

pub(crate) struct Registry {
    by_name: HashMap<String, HashMap<u32, Queue>>,
    by_serial: BTreeMap<u64, Queue>,
    next_serial: u64,
}

impl Registry {
    pub fn new(log: &Arc<Log>, queues: Vec<SavedQueue>, next_serial: u64) -> Self {
        let mut registry =
            Self { by_name: HashMap::new(), by_serial: BTreeMap::new(), next_serial };
        for saved in queues {
            registry.insert(Queue::new(log, saved));
        }
        registry
    }

    pub fn get(&self, topic: &str, id: u32) -> Option<&Queue> {
        self.by_name.get(topic)?.get(&id)
    }

    pub fn by_serial(&self, serial: u64) -> Option<&Queue> {
        self.by_serial.get(&serial)
    }

    /// Every queue, oldest first.
    pub fn queues(&self) -> impl Iterator<Item = &Queue> {
        self.by_serial.values()
    }

    pub fn next_serial(&self) -> u64 {
        self.next_serial
    }

    pub fn get_or_create(&mut self, log: &Arc<Log>, topic: &str, id: u32) -> Queue {
        if let Some(queue) = self.get(topic, id) {
            return queue.clone();
        }
        let queue = Queue::new(
            log,
            SavedQueue { serial: self.next_serial, topic: topic.to_owned(), id, bounds: 0..0 },
        );
        self.next_serial += 1;
        self.insert(queue.clone());
        queue
    }

    pub fn delete_topic(&mut self, topic: &str) {
        for queue in self.by_name.remove(topic).unwrap_or_default().into_values() {
            self.by_serial.remove(&queue.serial());
            queue.mark_deleted();
        }
    }

    /// Recovery meets two queues of one name if a crash interrupted a deletion after the topic was
    /// made again. The later replaces the earlier.
    fn insert(&mut self, queue: Queue) {
        let topic = self.by_name.entry(queue.topic().to_owned()).or_default();
        if let Some(earlier) = topic.insert(queue.id(), queue.clone()) {
            self.by_serial.remove(&earlier.serial());
        }
        self.by_serial.insert(queue.serial(), queue);
    }
}
