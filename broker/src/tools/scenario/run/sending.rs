//! The `send` step.

use graymq_commitlog::properties;

use super::error::StepError;
use super::test_server::TestServer;
use crate::model::property;
use crate::tools::client::{OutgoingMessage, Producer};
use crate::tools::scenario::file::{Send, TimeSpan};
use crate::tools::scenario::history::StoredMessages;

pub(super) async fn send(
    server: &TestServer,
    messages: &mut StoredMessages,
    step: &Send,
) -> Result<(), StepError> {
    let Send { name, topic, count, lane, tag, key, body, queue, delay, .. } = step;
    let mut producer = Producer::new(server.name_server(lane), topic.clone());
    let delay = delay.map(|TimeSpan(delay)| delay.as_millis().to_string());
    for number in 1..=*count {
        let fill =
            |template: &dyn ToString| template.to_string().replace("{n}", &number.to_string());
        let id = format!("{:032X}", messages.names_by_unique_key.len());
        let key = key.as_ref().map(|key| fill(key));

        let mut text = String::new();
        for (name, value) in &step.properties {
            properties::push(&mut text, name, &fill(value));
        }
        let system_properties = [
            (property::UNIQUE_KEY, Some(&id)),
            (property::TAGS, tag.as_ref()),
            (property::KEYS, key.as_ref()),
            (property::TIMER_DELAY_MILLIS, delay.as_ref()),
        ];
        for (name, value) in system_properties {
            if let Some(value) = value {
                properties::push(&mut text, name, value);
            }
        }
        let by_key = key.map(|key| graymq_commitlog::tag_hash(&key).unsigned_abs());
        let shard = queue.or(by_key).unwrap_or(number - 1) as usize;
        let body = body.as_ref().map_or_else(|| format!("{name} {number}"), |body| fill(body));

        messages.names_by_unique_key.insert(id, name.clone());
        producer.send(&OutgoingMessage { body: body.as_bytes(), properties: &text, shard }).await?;
    }
    Ok(())
}
