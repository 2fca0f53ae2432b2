//! Dividing a topic's queues for consumers that leave that to the broker. Each lane divides all of
//! them among its own members.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::model::{ClientId, QueueId, TopicName};

/// How a group reads a topic. Its JSON form is part of the storage format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ReadMode {
    #[default]
    Pull,
    /// Each member also pops the queues of the next `sharing` members; all queues, if that is 0.
    Pop { sharing: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum AllocateStrategy {
    /// Each member gets a run of neighbouring queues.
    Averagely,
    /// The queues are dealt out one by one.
    ByCircle,
}

/// A queue on any broker. Without an id, it stands for all queues of that broker.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct BrokerQueue {
    pub broker: String,
    pub id: Option<QueueId>,
}

/// A consumer asks which of `queues` are its own.
#[derive(Clone, Debug)]
pub(crate) struct AssignmentRequest {
    pub client: ClientId,
    pub topic: TopicName,
    pub strategy: AllocateStrategy,
    pub queues: BTreeSet<BrokerQueue>,
}

/// The queues of the asking client, as Apache divides them among the sorted `members`. Every member
/// of a POP group gets something to pop.
pub(super) fn divide(
    request: &AssignmentRequest,
    members: &[ClientId],
    mode: ReadMode,
) -> BTreeSet<BrokerQueue> {
    let AssignmentRequest { client, strategy, queues, .. } = request;
    let sharing = match mode {
        ReadMode::Pull => 0,
        ReadMode::Pop { sharing } if sharing > 0 && (sharing as usize) < members.len() - 1 => {
            sharing as usize
        }
        ReadMode::Pop { .. } => {
            return queues.iter().map(|queue| BrokerQueue { id: None, ..queue.clone() }).collect();
        }
    };
    let Some(member) = members.iter().position(|member| member == client) else {
        return BTreeSet::new();
    };
    let is_its_own = |queue: usize| {
        if sharing > 0 && members.len() > queues.len() {
            return queue == member % queues.len();
        }
        let owner = strategy.owner(queue, queues.len(), members.len());
        (owner + members.len() - member) % members.len() <= sharing
    };
    let own = queues.iter().enumerate().filter(|&(index, _)| is_its_own(index));
    own.map(|(_, queue)| queue.clone()).collect()
}

impl AllocateStrategy {
    /// Which of `members` gets the queue with this index.
    fn owner(self, queue: usize, queues: usize, members: usize) -> usize {
        // Each member gets `run` queues, and the first `longer` members get one more.
        let run = queues / members;
        let longer = queues % members;
        match self {
            AllocateStrategy::ByCircle => queue % members,
            AllocateStrategy::Averagely if queue < longer * (run + 1) => queue / (run + 1),
            AllocateStrategy::Averagely => (queue - longer) / run,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queues_are_divided_as_apache_divides_them() {
        let pop = |sharing| ReadMode::Pop { sharing };
        for (queues, members, strategy, mode, expected) in [
            (8, 3, AllocateStrategy::Averagely, ReadMode::Pull, "012 345 67"),
            (8, 3, AllocateStrategy::ByCircle, ReadMode::Pull, "036 147 25"),
            (2, 3, AllocateStrategy::Averagely, ReadMode::Pull, "0 1 "),
            (8, 3, AllocateStrategy::Averagely, pop(0), "* * *"),
            (8, 3, AllocateStrategy::Averagely, pop(2), "* * *"),
            (8, 3, AllocateStrategy::Averagely, pop(1), "012345 34567 01267"),
            (2, 3, AllocateStrategy::Averagely, pop(1), "0 1 0"),
        ] {
            let members: Vec<ClientId> =
                (0..members).map(|member| format!("m{member}").parse().unwrap()).collect();
            let queue = |id| BrokerQueue { broker: "a".into(), id: Some(id) };
            let share = |client: &ClientId| -> String {
                let request = AssignmentRequest {
                    client: client.clone(),
                    topic: "T".parse().unwrap(),
                    strategy,
                    queues: (0..queues).map(queue).collect(),
                };
                let own = divide(&request, &members, mode);
                own.iter().map(|queue| queue.id.map_or("*".into(), |id| id.to_string())).collect()
            };
            assert_eq!(members.iter().map(share).collect::<Vec<_>>().join(" "), expected);
        }
    }
}
