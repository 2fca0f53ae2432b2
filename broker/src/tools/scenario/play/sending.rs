//! The `send` step.

use graymq_remoting::messages::properties;

use super::setback::Setback;
use super::stage::Stage;
use crate::model::property;
use crate::tools::client::{Outgoing, Producer};
use crate::tools::scenario::file::{Send, Span};

impl Stage<'_> {
    pub async fn send(&mut self, send: &Send) -> Result<(), Setback> {
        let Send { name, topic, count, lane, tag, key, body, queue, delay, .. } = send;
        let mut producer = Producer::new(self.venue.name_server(lane), topic.clone());
        for number in 1..=*count {
            let fill =
                |template: &dyn ToString| template.to_string().replace("{n}", &number.to_string());
            let serial = self.journal.catalogue.announced.len();
            let (id, key) = (format!("{serial:032X}"), key.as_ref().map(|key| fill(key)));
            let delay = delay.map(|Span(delay)| delay.as_millis().to_string());

            let mut text = String::new();
            send.properties
                .iter()
                .for_each(|(name, value)| properties::push(&mut text, name, &fill(value)));
            let known = [
                (property::UNIQUE_KEY, Some(&id)),
                (property::TAGS, tag.as_ref()),
                (property::KEYS, key.as_ref()),
                (property::TIMER_DELAY_MILLIS, delay.as_ref()),
            ];
            for (name, value) in known {
                value.into_iter().for_each(|value| properties::push(&mut text, name, value));
            }
            let by_key = key.map(|key| graymq_commitlog::tag_hash(&key).unsigned_abs());
            let shard = queue.or(by_key).unwrap_or(number - 1) as usize;
            let body = body.as_ref().map_or_else(|| format!("{name} {number}"), |body| fill(body));

            self.journal.catalogue.announced.insert(id, name.clone());
            producer.send(&Outgoing { body: body.as_bytes(), properties: &text, shard }).await?;
        }
        Ok(())
    }
}
