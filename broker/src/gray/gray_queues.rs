//! Gray queues, as in vivo's LUBAN scheme: a topic sets its outer queues aside for marked messages.
//!
//! The first gray queue is the topic's last, the second its first, and so on inwards.

use super::PolicyError;
use crate::model::{GrayQueueRouting, QueueId};

/// Which queues of a topic are gray. The default has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct GrayQueues {
    queues: u32,
    size: u32,
    routing: GrayQueueRouting,
}

impl GrayQueues {
    /// `size` gray queues among `queues`, of which one must stay normal.
    pub fn new(queues: u32, size: u32, routing: GrayQueueRouting) -> Result<Self, PolicyError> {
        if size > 0 && size >= queues {
            return Err(PolicyError::NoNormalQueue { queues, size });
        }
        Ok(Self { queues, size, routing })
    }

    fn is_gray(self, queue: QueueId) -> bool {
        queue < self.queues && self.for_unmarked(queue) != queue
    }

    /// Whether being aimed at `queue` marks a message, as it does behind LUBAN's selectors.
    pub(super) fn marks(self, queue: QueueId) -> bool {
        self.routing == GrayQueueRouting::Client && self.is_gray(queue)
    }

    /// Where a marked message that was aimed at `queue` goes.
    pub(super) fn for_marked(self, queue: QueueId) -> QueueId {
        if self.size == 0 || self.is_gray(queue) {
            return queue;
        }
        let nth = queue % self.size;
        if nth.is_multiple_of(2) { self.queues - 1 - nth / 2 } else { nth / 2 }
    }

    /// Where an unmarked message that was aimed at `queue` goes: the nearest normal queue.
    pub fn for_unmarked(self, queue: QueueId) -> QueueId {
        match self.size {
            0 => queue,
            size => queue.clamp(size / 2, self.queues - 1 - size.div_ceil(2)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gray_queues_are_taken_from_the_ends_inwards() {
        for (size, marked, unmarked) in [
            (0, [0, 1, 2, 3, 4], [0, 1, 2, 3, 4]),
            (1, [4, 4, 4, 4, 4], [0, 1, 2, 3, 3]),
            (2, [0, 0, 4, 0, 4], [1, 1, 2, 3, 3]),
            (3, [0, 0, 3, 3, 4], [1, 1, 2, 2, 2]),
            (4, [0, 1, 3, 3, 4], [2, 2, 2, 2, 2]),
        ] {
            let layout = GrayQueues::new(5, size, GrayQueueRouting::Broker).unwrap();
            assert_eq!(
                [0, 1, 2, 3, 4].map(|queue| layout.for_marked(queue)),
                marked,
                "size {size}"
            );
            assert_eq!(
                [0, 1, 2, 3, 4].map(|queue| layout.for_unmarked(queue)),
                unmarked,
                "size {size}"
            );
        }
    }

    #[test]
    fn one_normal_queue_must_remain() {
        assert!(GrayQueues::new(4, 4, GrayQueueRouting::Broker).is_err());
    }
}
