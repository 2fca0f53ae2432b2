//! What the queues hold, the broker's own among them.

use graymq_remoting::messages::{
    DelayOffsets, IndexEntry, OffsetId, QueueIndex, QueueIndexRequest, QueueStats,
    ResumeCheckRequest, TopicRequest, TopicStats,
};
use graymq_remoting::{Command, Reply};

use super::connections::described;
use crate::core::{Gauged, Window};
use crate::error::Error;
use crate::front::remoting::answer::{Answer, Handled};
use crate::front::remoting::broker::Link;
use crate::front::remoting::failure::{Failure, unsigned};
use crate::model::{LogPosition, QueueKey, QueueOffset};

impl Link<'_> {
    pub(super) fn topic_stats(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let TopicRequest { topic } = request.header()?;
        let (queues, name) = (self.broker.topic_config(topic)?.queues(), topic.parse()?);
        let stats = |id| {
            let (queue, bounds) =
                (QueueKey::new(&name, id), self.broker.bounds(topic, id.cast_signed()));
            let stats = QueueStats {
                last_update_timestamp: self.store_time_before(&queue, bounds.end)?.unwrap_or(0),
                max_offset: bounds.end.0.cast_signed(),
                min_offset: bounds.start.0.cast_signed(),
            };
            Ok((self.message_queue(&queue), stats))
        };
        answer.send(Reply::success().json(TopicStats {
            offset_table: (0..queues).map(stats).collect::<Result<_, Failure>>()?,
            topic_put_tps:
                self.broker.flow(Gauged::StoredIn { topic }, Window::Minute).messages_per_second(),
        }))
    }

    pub(super) fn queue_index(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let QueueIndexRequest { topic, queue_id, index, count, consumer_group } =
            request.header()?;
        let (first, count) = (QueueOffset(unsigned("index", index)?), unsigned("count", count)?);
        let entries = self.broker.index_entries(topic, queue_id, first, count)?;
        let subscription = consumer_group
            .and_then(|group| self.broker.membership(group).subscriptions.remove(topic));
        let queue_data = entries.iter().map(|entry| IndexEntry {
            eval: subscription
                .as_ref()
                .is_some_and(|wanted| wanted.filter.admits_tag_hash(entry.tag_hash)),
            physic_offset: entry.position.0.cast_signed(),
            physic_size: entry.size.cast_signed(),
            tags_code: entry.tag_hash.into(),
        });
        let bounds = self.broker.bounds(topic, queue_id);
        answer.send(Reply::success().json(QueueIndex {
            max_queue_index: bounds.end.0.cast_signed(),
            min_queue_index: bounds.start.0.cast_signed(),
            queue_data: queue_data.collect(),
            subscription_data:
                subscription.as_ref().map(|subscription| described(topic, subscription)),
        }))
    }

    pub(super) fn delay_offsets(&self, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let offsets = self.broker.delay_offsets()?.into_iter().map(|offset| offset.0.cast_signed());
        answer.send(
            Reply::success().json(DelayOffsets { offset_table: (1..).zip(offsets).collect() }),
        )
    }

    pub(super) fn resume_checks(&self, request: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        let ResumeCheckRequest { msg_id } = request.header()?;
        self.broker.resume_checks(position_of(msg_id)?)?;
        answer.done()
    }

    pub(super) fn apply_retention(&self, _: &Command<'_>, answer: &mut Answer<'_>) -> Handled {
        self.broker.apply_retention()?;
        answer.done()
    }
}

/// Where the record with this offset id starts.
pub(super) fn position_of(id: &str) -> Result<LogPosition, Error> {
    Ok(LogPosition(id.parse::<OffsetId>().map_err(Error::invalid)?.log_position))
}
