//! How far behind each lane is on each topic, in the figures that monitoring wants.

use crate::group::audience::OPEN_END;
use crate::group::{Context, Group, LogError};
use crate::model::{Lane, LogPosition, QueueKey, TopicName};

#[derive(Clone, Debug)]
pub(crate) struct Lag {
    pub lane: Lane,
    pub topic: TopicName,
    pub owed: u64,
    /// How many of those the lane has been served.
    pub in_flight: u64,
    pub oldest: Option<LogPosition>,
}

impl Group {
    /// None for a broadcasting group, whose members keep their own offsets.
    pub fn lags(&self, cx: &Context<'_>) -> Result<Vec<Lag>, LogError> {
        let lanes = self.reported_lanes(cx).into_iter().filter(|_| !self.ledger.broadcasting);
        let pairs =
            lanes.flat_map(|lane| self.topics_of(lane).into_iter().map(move |topic| (lane, topic)));
        pairs.map(|(lane, topic)| self.lag(lane, topic, cx)).collect()
    }

    fn lag(&self, lane: &Lane, topic: &TopicName, cx: &Context<'_>) -> Result<Lag, LogError> {
        let mut lag =
            Lag { lane: lane.clone(), topic: topic.clone(), owed: 0, in_flight: 0, oldest: None };
        for queue in (0..cx.log.queue_count(topic)).map(|id| QueueKey::new(topic, id)) {
            let reached = self.ledger.track(&queue).and_then(|track| track.cursor(lane)?.reached());
            for entry in self.owed(lane, &queue, OPEN_END, cx) {
                let entry = entry?;
                lag.owed += 1;
                lag.in_flight += u64::from(Some(entry.offset) < reached);
                lag.oldest = Some(lag.oldest.unwrap_or(entry.position).min(entry.position));
            }
        }
        Ok(lag)
    }
}
