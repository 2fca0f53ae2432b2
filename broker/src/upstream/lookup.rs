//! Finding a message on Apache by its id.

use std::collections::BTreeSet;

use graymq_commitlog::Entry;
use graymq_remoting::messages::OffsetId;

use super::{Marks, UpstreamBroker, split_records};
use crate::error::Error;
use crate::gray::Mark;
use crate::model::{LogPosition, QueueKey, TopicName, property};

pub(crate) struct Found {
    pub queue: QueueKey,
    pub entry: Entry,
    pub mark: Option<Mark>,
}

/// The message and its retries in `topics`, oldest first.
pub(crate) async fn find_message(
    broker: &UpstreamBroker,
    id: &str,
    topics: BTreeSet<TopicName>,
) -> Result<Vec<Found>, Error> {
    let (id, mut found) = (unique_key(broker, id).await, Vec::new());
    for topic in topics {
        let (body, marks) =
            (broker.client.records_with_id(&topic, &id).await?, Marks(&broker.queues.settings));
        for (_, record) in split_records(&body) {
            if record.topic == topic.as_str() && record.property(property::UNIQUE_KEY) == Some(&id)
            {
                let queue = QueueKey::new(&topic, record.queue_id.cast_unsigned());
                found.push(Found {
                    queue,
                    entry: marks.describe(&record).0,
                    mark: marks.read(record.properties),
                });
            }
        }
    }
    found.sort_by_key(|it| it.entry.position);
    Ok(found)
}

/// The id that applications see of the message that `id` names. An offset id can look like one.
async fn unique_key(broker: &UpstreamBroker, id: &str) -> String {
    let by_position = async {
        let offset_id: OffsetId = id.parse().ok()?;
        let body = broker.client.record_at(LogPosition(offset_id.log_position), None).await.ok()?;
        let (_, record) = split_records(&body).find(|(_, it)| it.offset_id() == offset_id)?;
        record.property(property::UNIQUE_KEY).map(str::to_owned)
    };
    by_position.await.unwrap_or_else(|| id.to_owned())
}
